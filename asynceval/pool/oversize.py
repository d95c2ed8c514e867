"""Telling a request that no minute's quota can hold from one that must only wait. Pure.

Most hosts send both the same 429. Left in the queue, the first kind keeps the endpoint closed to all.
"""

import math
from dataclasses import replace

from asynceval.core.reply import Action, Cause, Failure
from asynceval.pool.quota import WINDOW

CLEARLY_LARGER = 1.1
MINUTES_IN_DOUBT = 4
"""For a request that is hardly larger than one that was answered: a host may refuse all for a while."""


def too_large(failure: Failure) -> Failure:
    message = f"The request seems larger than a minute's token quota. {failure.message}"
    return replace(failure, action=Action.FAIL, cause=Cause.TOO_LARGE, message=message)


class Oversize:
    """Sizes are estimated input tokens."""

    def __init__(self) -> None:
        self._largest_answered = 0
        self._least_refused = math.inf

    def answered(self, tokens: int) -> None:
        self._largest_answered = max(self._largest_answered, tokens)

    def known(self, tokens: int) -> bool:
        return tokens >= self._least_refused > self._largest_answered

    def refused_alone(self, tokens: int, refused_for: float, *, suspected: bool) -> None:
        """After a 429 in a minute that held nothing else of ours.

        Unless the request is `suspected` for another reason, a smaller one must have been answered.
        """
        largest = self._largest_answered
        minutes = 1 if tokens > CLEARLY_LARGER * largest else MINUTES_IN_DOUBT
        if refused_for > minutes * WINDOW and tokens > largest and (largest or suspected):
            self._least_refused = self._least_refused if self.known(tokens) else tokens
