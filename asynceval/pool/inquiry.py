"""One request on its way through a pool, and its caller's part in each attempt."""

import math
from dataclasses import dataclass
from typing import Protocol

from asynceval.core.reply import Failure, Reply
from asynceval.core.request import Request
from asynceval.pool.member import Member
from asynceval.pool.retries import Tries
from asynceval.pool.transport import TimeLimit


class Attempts(Protocol):
    """The caller's part in each paid attempt. Whatever these raise passes through `Pool.ask`."""

    async def ready(self) -> None:
        """Before an attempt queues for quota, and not again until that attempt has ended."""

    def begin(self) -> None:
        """Just before bytes are sent. If it raises, nothing is."""

    def begin_probe(self, request: Request) -> None:
        """In place of `begin`, when this tiny request goes instead. It is paid for, and answers nothing."""

    def end(self, result: Reply | Failure, seconds: float) -> None:
        """As soon as a begun attempt or probe ends, unless it was cancelled."""


@dataclass(slots=True)
class Inquiry:
    request: Request
    attempts: Attempts
    priority: int
    tokens: int
    tries: Tries
    limit: TimeLimit
    ends_at: float
    ready: bool = False
    rate_limited: bool = False
    """Whether the last failure was a 429."""
    first_refused: float = math.inf
    """When it met its first."""
    told_to_stream: bool = False
    failed_at: Member | None = None

    def begin(self, probe: Request | None) -> None:
        if probe:
            self.attempts.begin_probe(probe)
        else:
            self.attempts.begin()
        self.ready = False
