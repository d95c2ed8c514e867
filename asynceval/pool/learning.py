"""Finding an unstated quota from 429s. Pure: every method takes the time.

A quota that has just run out allows about what it accepted in the last minute. The pace starts a little
under that, and rises ever faster until the quota runs out again, so that a quota that has grown is found.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

MINUTE = 60.0
SHORTEST_SPAN = 0.25
DISCOUNT = 0.94
DOUBLING = 1.5
"""The pace doubles in this many times the span of its measurement."""
STEEPNESS = 7
FEWEST_REQUESTS = 30
"""The least that a span covers: running out costs a few 429s, so a small quota is tried less often."""
DEEPEST_CUT = 0.85
"""A minute that was mostly spent waiting says little, so the pace falls by steps."""
SPRINT = 3
"""After a 429 that may be a stray, so many requests go so many times as fast: a spent quota refuses them."""


class LearntPace:
    def __init__(self) -> None:
        self.due = -math.inf
        """When the next request may go."""
        self._rate = self._least_rate = self._span = self._reopened = 0.0
        self._first_refusal = self._closed_since = math.inf
        self._sprint = 0

    def sent(self, now: float) -> None:
        if self._rate:
            self._sprint -= 1
            growth = 1 + (max(0.0, now - self._reopened) / self._span / DOUBLING) ** STEEPNESS
            pace = self._rate * DISCOUNT * growth * (SPRINT if self._sprint > 0 else 1)
            self.due = max(self.due, now - 0.02) + 1 / pace

    def doubted(self, now: float) -> None:
        self._sprint, self.due = SPRINT, min(self.due, now)

    def ran_out(self, accepted: Sequence[float], closed_since: float, reopens: float) -> None:
        """`accepted` holds the times of the last minute's requests, in order."""
        if closed_since != self._closed_since:
            self._least_rate = max(self._rate, len(accepted) / MINUTE) * DEEPEST_CUT
            self._closed_since = closed_since
        self._first_refusal = min(self._first_refusal, closed_since)
        # The time before the first refusal may have been idle, or have drawn on what a bucket had saved.
        start = max(self._first_refusal, accepted[0] if accepted else closed_since)
        span = min(MINUTE, max(SHORTEST_SPAN, reopens - start))
        since = len(accepted) - bisect_left(accepted, start)
        self._rate = max(self._least_rate, len(accepted) / MINUTE, max(since, 1) / span)
        self._span = span * max(1, FEWEST_REQUESTS / MINUTE / self._rate)
        if not accepted:  # Nothing was measured, so the guess is outgrown at once.
            self._rate, self._span = max(self._rate, 1.0), SHORTEST_SPAN
        self._sprint, self._reopened, self.due = 0, reopens, reopens
