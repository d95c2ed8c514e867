"""All that the simulator can be told. Every field is a scalar, so that it can be a flag."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Self, get_args

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.simulator.limiters import LIMITERS

FAULTS = (
    "rate-limit", "absurd-delay", "server-error", "overloaded", "html", "reset",
    "hang", "drip", "cut", "malformed",
)  # fmt: skip
QUICK_FAULTS = "rate-limit,server-error,overloaded,html,reset,cut,malformed"
"""The faults that never make a client wait long."""
RARE_FAULTS = ("bad-key", "bad-finish", "no-answer", "late-error")
"""Met only when they are named."""
OUTPUT_CAPS = ("kept", "unreported", "answer-only", "ignored")
STREAMS = ("optional", "required", "unasked", "refused")
TIER_PRICES = {"flex": 0.5, "priority": 2.0}

_SHARES = (
    "fault_rate", "control_fault_rate", "jitter", "refusal_rate", "block_rate", "file_failure_rate",
    "batch_expiry_rate", "broken_rate",
)  # fmt: skip
_ABOVE_ZERO = ("rpm", "tpm", "output_tpm", "window", "day_seconds", "outage_every")


def _option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


def listed(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


@dataclass(frozen=True, kw_only=True)
class SimulatorSettings:
    rpm: float | None = _option(None, "Requests per minute, for each key and model.")
    tpm: float | None = _option(None, "Input tokens per minute.")
    output_tpm: float | None = _option(None, "Output tokens per minute.")
    rpd: int | None = _option(None, "Requests per day.")
    limiter: str = _option("token-bucket", f"How quotas are enforced: {', '.join(LIMITERS)}.")
    window: float = _option(60.0, "Seconds over which a per-minute quota is judged, in proportion.")
    day_seconds: float = _option(86_400.0, "Seconds until the daily quota resets.")
    shared_quota: bool = _option(False, "All keys draw on one account's quota and prompt cache.")
    quota_taken: float = _option(0.0, "Share of each per-minute quota that another program uses.")
    cap_counts: bool = _option(True, "OpenAI's protocols count the output cap if it exceeds the input.")
    rejections_count: bool = _option(False, "A request refused with 429 still uses up a request.")
    rate_headers: bool = _option(True, "Send rate-limit headers, where the protocol has them.")
    retry_hints: bool = _option(True, "Say in a 429 how long to wait.")

    keys: str = _option("", "Valid keys, separated by commas. If empty, any key or none will do.")
    models: str = _option("", "Known models, separated by commas. If empty, every name answers.")
    credit: float | None = _option(None, "Dollars in the account.")
    input_price: float = _option(1.0, "Dollars per million input tokens.")
    output_price: float = _option(4.0, "Dollars per million output tokens.")
    cached_price: float | None = _option(None, "The same for cache reads; by default 0.1 of input.")
    cache_write_price: float | None = _option(None, "The same for cache writes; by default 1.25 of input.")
    tier: str | None = _option(None, "The service tier that serves: flex (half price) or priority (double).")
    report_usage: bool = _option(True, "Say in a reply how many tokens were billed.")

    max_images: int | None = _option(None, "Images per request; by default the provider's limit.")
    max_request_mb: float | None = _option(None, "Size of a request; by default the provider's limit.")
    context_tokens: int = _option(1_000_000, "The longest input.")
    cut_context: bool = _option(False, "Drop the start of a longer input in silence, and answer.")
    kept_frames: int | None = _option(None, "Keep only this many frames, in silence. 0 drops all media.")
    output_cap: str = _option("kept", f"What becomes of a request's output cap: {', '.join(OUTPUT_CAPS)}.")
    streams: str = _option("optional", f"Streamed replies are: {', '.join(STREAMS)}.")
    prompt_cache: bool = _option(True, "Cache prompt prefixes by each protocol's rules.")
    cache_min_tokens: int = _option(1024, "The shortest prefix that is cached.")
    cache_seconds: float = _option(300.0, "How long an unused prefix stays cached.")

    latency: float = _option(0.0, "Mean seconds until a reply.")
    jitter: float = _option(0.5, "Latency varies evenly by this share either way.")
    reply: str | None = _option(None, "Give this text as every reply.")
    served_by: str | None = _option(None, "The model that replies name, if not the one asked for.")
    reasoning_tokens: int = _option(0, "Hidden tokens spent before each answer.")
    refusal_rate: float = _option(0.0, "Share of prompts that the model refuses.")
    block_rate: float = _option(0.0, "Share of prompts that the content filter blocks.")

    seed: int = _option(0, "Seeds faults and latencies.")
    fault_rate: float = _option(0.0, "Share of model requests that meet a fault.")
    faults: str = _option(
        ",".join(FAULTS), f"The kinds, separated by commas. Also: {', '.join(RARE_FAULTS)}."
    )
    retry_after: float = _option(0.2, "The wait that the fault rate-limit asks for, in seconds.")
    broken_rate: float = _option(0.0, "Share of prompts that get the gateway's error page every time.")
    gateway_seconds: float | None = _option(None, "A gateway gives up after this silence. The model bills.")
    gateway_status: int = _option(502, "The HTTP status of the gateway's error page.")
    control_fault_rate: float = _option(0.0, "Share of file and batch calls that fail or lose their reply.")
    hang_seconds: float = _option(30.0, "How long a hang or a drip lasts before the connection drops.")
    down: bool = _option(False, "Answer every request with 503.")
    outage_start: float = _option(0.0, "Seconds from start-up until an outage.")
    outage_seconds: float = _option(0.0, "How long that outage lasts.")
    outage_every: float | None = _option(None, "The outage comes back at this interval, in seconds.")

    file_processing_seconds: float = _option(0.0, "How long an uploaded video stays PROCESSING.")
    file_lifetime: float = _option(172_800.0, "Seconds until an uploaded video is deleted.")
    file_failure_rate: float = _option(0.0, "Share of uploaded videos that end as FAILED.")
    file_store_mb: float | None = _option(None, "Room for each key's files in Gemini's Files API.")
    batch_queue: int | None = _option(None, "Requests that a key's unfinished batches may hold together.")
    batch_late_polls: int = _option(0, "Polls that find a batch ended before its output appears.")
    batch_seconds: float = _option(0.0, "How long a batch takes.")
    batch_expiry_rate: float = _option(0.0, "Share of batch requests (Gemini: of batches) that expire.")
    max_batch_mb: float | None = _option(None, "Size of a batch; by default the provider's limit.")

    def __post_init__(self) -> None:
        for option in dataclasses.fields(self):
            _check(option.name, getattr(self, option.name), get_args(option.type) or (option.type,))
        _check_names("limiter", [self.limiter], tuple(LIMITERS))
        _check_names("fault", listed(self.faults) or [""], FAULTS + RARE_FAULTS)
        _check_names("output_cap", [self.output_cap], OUTPUT_CAPS)
        _check_names("streams value", [self.streams], STREAMS)
        _check_names("tier", [] if self.tier is None else [self.tier], tuple(TIER_PRICES))

    def replace(self, **changes: Any) -> Self:
        _check_names("setting", list(changes), tuple(option.name for option in dataclasses.fields(self)))
        return dataclasses.replace(self, **changes)


def _check(name: str, value: Any, types: tuple[Any, ...]) -> None:
    if type(value) not in types and not (type(value) is int and float in types):
        wanted = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}[types[0]]
    elif type(value) not in (int, float) or name == "seed":
        return
    elif name in _SHARES and not 0 <= value <= 1:
        wanted = "between 0 and 1"
    elif name == "quota_taken" and not 0 <= value < 1:
        wanted = "at least 0 and below 1"
    elif name == "gateway_status" and not 400 <= value <= 599:
        wanted = "from 400 to 599"
    elif name in _ABOVE_ZERO and not value > 0:
        wanted = "above 0"
    elif not 0 <= value < math.inf:
        wanted = "a finite number, 0 or more"
    else:
        return
    raise UsageError(f"The simulator's {name} must be {wanted}, not {value!r}.")


def _check_names(noun: str, names: list[str], known: tuple[str, ...]) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" Choose from: {', '.join(known)}."
            raise UsageError(f"The simulator has no {noun} {name!r}.{hint}")
