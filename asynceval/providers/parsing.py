"""Reading JSON that a server wrote, in which any field may be missing, null or of the wrong type."""

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import orjson

from asynceval.core.reply import ReplyStatus
from asynceval.providers.bodies import Json

_MOST_TOKENS = 10**12
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?)(ms|[smhd])")


def parse_json(body: bytes) -> Any:
    """Raises ValueError. A reply cut in the middle of a character is kept, since it was paid for."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass
    try:
        lenient = json.loads(body.decode("utf-8-sig", "replace"), strict=False)
        return json.loads(json.dumps(lenient, ensure_ascii=False).encode("utf-8", "replace"))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str | None:
    return value if isinstance(value, str) else None


def number(value: object) -> float | None:
    """A finite number that is not negative, perhaps written as text."""
    if value is None or isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        amount = float(value)
    except (ValueError, OverflowError):
        return None
    return amount if 0 <= amount < math.inf else None


def tokens(value: object) -> int:
    if value is None:
        return 0
    count = value if type(value) is int else int(number(value) or 0)
    return count if 0 <= count < _MOST_TOKENS else 0


def seconds(value: object) -> float | None:
    """From a bare number, or a duration such as `6m0s` or `1500ms`."""
    if not isinstance(value, str) or not value[-1:].isalpha():
        return number(value)
    if _AMOUNT.sub("", value.strip()):
        return None
    return sum(float(amount) * _SECONDS[unit] for amount, unit in _AMOUNT.findall(value))


def unix_time(value: object) -> float | None:
    """From RFC 3339."""
    try:
        moment = datetime.fromisoformat(string(value) or "")
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None


def reply_status(text: str, finish: str | None, endings: Mapping[str, ReplyStatus]) -> ReplyStatus:
    """Providers keep adding reasons to end, so one that is not in `endings` is judged by the text."""
    return endings.get(finish or "") or ("answered" if text and not text.isspace() else "empty")
