"""How long a 429 closes an endpoint. Pure: every method takes the time."""

import math
import random
from typing import NamedTuple

STRAGGLERS = 4
"""A spent token quota still lets the odd small request through, which does not mean that it has reopened."""
FIRST_GUESS = (0.25, 2.0)
"""Bounds on the pause after a 429 that gives no hint. It doubles while 429s go on."""
LONGEST_GUESS = 12.0
LONG_HINT = 4.0
LONG_SERIES = 4
IDLE_SECONDS = 60.0


class Pause(NamedTuple):
    start: float
    end: float
    closed_since: float
    """Nothing has been accepted since then."""
    new: bool
    """False for a request that was already on its way when the pause began."""
    long: bool
    """Only a real quota closes for so long."""


class Pauses:
    def __init__(self) -> None:
        self.end = -math.inf
        self._start = self._closed_since = -math.inf
        self._accepted = self._series = 0
        self._guess = 0.0

    def sent(self) -> None:
        """Replies can be slow, so a request counts as accepted until it is refused."""
        self._accepted += 1

    def refused(self, sent_at: float, hint: float | None, spacing: float, now: float) -> Pause:
        """`spacing` is the time between requests that the quota seems to allow, or 0."""
        if new := sent_at > self._start:
            accepted = math.inf if sent_at > self.end + IDLE_SECONDS else self._accepted - 1
            if accepted > 0:
                first_guess = min(max(2 * spacing, FIRST_GUESS[0]), FIRST_GUESS[1])
                self._guess = first_guess if accepted >= STRAGGLERS else max(first_guess, self._guess / 2)
                self._closed_since, self._series = now, 0
            else:
                self._guess = min(2 * self._guess, LONGEST_GUESS)
                self._series += 1
            self._start, self._accepted = now, 0
        seconds = self._guess if hint is None else max(hint, self._guess / 16)
        self.end = max(self.end, now + seconds + random.uniform(0.005, 0.03))
        long = (hint or 0) > LONG_HINT or self._series >= LONG_SERIES
        return Pause(now, self.end, self._closed_since, new, long)
