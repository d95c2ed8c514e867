"""What one attempt at a request ends in: a reply or a failure."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

ReplyStatus = Literal["answered", "refused", "blocked", "truncated", "empty"]


@dataclass(frozen=True, slots=True)
class Usage:
    """Billed tokens, counted the same way for every provider."""

    input: int = 0
    """The whole input: `cached`, `cache_write` and `audio` are parts of it."""
    output: int = 0
    """The whole billed output: `reasoning` is a part of it."""
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    audio: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """The model, or its filter, responded. Asking again would buy the same thing twice."""

    text: str
    """The answer alone, without any reasoning."""
    reasoning: str = ""
    """What the model thought first, where the host returns it. It is kept, and never graded."""
    status: ReplyStatus = "answered"
    finish: str | None = None
    """The provider's own word for why it ended or was blocked."""
    usage: Usage | None = None
    cost: float | None = None
    """Dollars, if the provider reports them (0 for a block that it does not bill)."""
    model: str | None = None
    request_id: str | None = None


class Action(StrEnum):
    RETRY = "retry"
    FAIL = "fail"
    """Give up on this question only."""
    STOP = "stop"
    """No request can succeed at this endpoint until the user acts."""


class Cause(StrEnum):
    RATE_LIMIT = "rate_limit"
    SERVER = "server"
    NETWORK = "network"
    TIMEOUT = "timeout"
    MALFORMED = "malformed"
    REQUEST = "request"
    TOO_LARGE = "too_large"
    AUTH = "auth"
    BILLING = "billing"
    DAILY_QUOTA = "daily_quota"
    MODEL = "model"
    FILE_NOT_READY = "file_not_ready"
    FILE_GONE = "file_gone"
    EXPIRED = "expired"
    VIDEO = "video"
    BUDGET = "budget"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """No reply. It is never graded."""

    action: Action
    cause: Cause
    message: str
    status: int | None = None
    retry_after: float | None = None
    maybe_billed: bool = False
    """The request may have been served (a time-out, a cut-off body), so a budget counts its worst case."""
    usage: Usage | None = None
    """Set when the provider billed a request that failed."""
    cost: float | None = None
