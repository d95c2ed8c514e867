"""Per-minute limits, as response headers report them."""

from collections.abc import Mapping
from typing import NamedTuple

from asynceval.providers.base import Dimension, QuotaReading
from asynceval.providers.parsing import number, seconds, unix_time


class QuotaHeader(NamedTuple):
    dimension: Dimension
    limit: str
    remaining: str
    reset: str


def quota_headers(pattern: str, kinds: Mapping[str, Dimension]) -> tuple[QuotaHeader, ...]:
    """`pattern` names a header by `{kind}` and `{field}`."""
    return tuple(
        QuotaHeader(dimension, *(pattern.format(kind=kind, field=field) for field in QuotaHeader._fields[1:]))
        for kind, dimension in kinds.items()
    )


OPENAI_STYLE = quota_headers(
    "x-ratelimit-{field}-{kind}",
    {"requests": "requests", "tokens": "input_tokens", "project-tokens": "input_tokens"},
)


def reset_in(written: str | None, now: float) -> float | None:
    """From a duration, an RFC 3339 time, or Unix time in seconds or milliseconds, told apart by size."""
    if written is None:
        return None
    moment = seconds(written)
    if moment is None:
        moment = unix_time(written)
    elif moment < 1e9:
        return moment
    elif moment > 1e12:
        moment /= 1000
    return None if moment is None else max(0.0, moment - now)


def read_quota(known: tuple[QuotaHeader, ...], headers: Mapping[str, str], now: float) -> list[QuotaReading]:
    """One reading for each dimension: where two limits apply, the lower."""
    readings: dict[Dimension, QuotaReading] = {}
    for dimension, limit_name, remaining_name, reset_name in known:
        limit = number(headers.get(limit_name))
        if limit and (dimension not in readings or limit < readings[dimension].limit):
            remaining, reset = number(headers.get(remaining_name)), reset_in(headers.get(reset_name), now)
            readings[dimension] = QuotaReading(dimension, limit, remaining, reset)
    return list(readings.values())
