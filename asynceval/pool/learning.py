"""Finding an unstated quota from 429s. Pure: every method takes the time.

A limiter is in the same state whenever it begins to accept again. So what it accepted between two such
moments, divided by the time between them, is its rate, be it a bucket or a window.
"""

import math
from collections import deque
from statistics import fmean, pstdev
from typing import NamedTuple

FULL_SPAN = 55.0
"""Seconds over which a measurement covers a whole per-minute window."""
CATCH_UP_SECONDS = 3.0
CATCH_UP_SPEED = 3.0
"""Making up for a short pause keeps 429s that have nothing to do with a quota from dragging the pace down."""
FORGET_AT = 8.0
"""A pace that has grown by this factor without a 429 limits nothing."""
REQUESTS, TOKENS = 0, 1


class Mark(NamedTuple):
    """When a pause ended, and the requests and tokens accepted by then."""

    time: float
    totals: tuple[float, float]


class LearntPace:
    def __init__(self) -> None:
        self._totals = (0.0, 0.0)
        self._marks: deque[Mark] = deque()
        self._history: deque[tuple[float, float]] = deque(maxlen=12)
        self._unit = REQUESTS
        self._rate = math.inf
        self._since = 0.0
        self._span = 0.0
        self._due = self._earliest = -math.inf

    @property
    def active(self) -> bool:
        return bool(self._marks)

    def delay(self, now: float) -> float:
        return max(self._due, self._earliest) - now

    def sent(self, tokens: float, now: float) -> None:
        self._totals = (self._totals[REQUESTS] + 1, self._totals[TOKENS] + tokens)
        if not self._marks:
            return
        growth = self._growth(now)
        if growth > FORGET_AT:
            self._marks.clear()
            self._history.clear()
            self._unit = REQUESTS
            return
        interval = (1, tokens)[self._unit] / (self._rate * growth)
        self._due = max(self._due, now - CATCH_UP_SECONDS) + interval
        self._earliest = max(self._earliest, now - 0.005) + interval / CATCH_UP_SPEED

    def rejected(self, tokens: float, now: float, resume: float, last_minute: tuple[float, float]) -> None:
        """`last_minute` is the count of requests accepted in it, and the time of the first."""
        self._totals = (self._totals[REQUESTS] - 1, self._totals[TOKENS] - tokens)
        marks = self._marks
        if not marks:
            self._since, self._due = now, resume
        else:
            self._due -= (1, tokens)[self._unit] / self._rate
        same_pause = bool(marks) and self._totals[REQUESTS] <= marks[-1].totals[REQUESTS]
        while marks and self._totals[REQUESTS] <= marks[-1].totals[REQUESTS]:
            marks.pop()
        marks.append(Mark(resume, self._totals))
        while len(marks) > 2 and resume - marks[1].time >= FULL_SPAN:
            marks.popleft()
        self._span = min(60.0, max(resume - self._since, 0.25))
        if len(marks) > 1:
            self._measure(marks[0], marks[-1], same_pause)
        else:
            count, first = last_minute
            self._unit = REQUESTS
            self._rate = max(count, 1) / min(60.0, max(resume - first, 0.25))
            self._rate = max(self._rate, 2 / self._span)

    def _measure(self, first: Mark, last: Mark, same_pause: bool) -> None:
        seconds = max(last.time - first.time, 0.25)
        requests, tokens = ((b - a) / seconds for a, b in zip(first.totals, last.totals, strict=True))
        if seconds >= FULL_SPAN and tokens > 0:
            if same_pause and self._history:
                self._history.pop()
            self._history.append((requests, tokens))
        self._unit = self._binding_unit() if tokens > 0 else REQUESTS
        self._rate = (requests, tokens)[self._unit]

    def _binding_unit(self) -> int:
        """The limiter holds steady whichever of the two it counts."""
        if len(self._history) < 3:
            return REQUESTS
        requests, tokens = (pstdev(rates) / fmean(rates) for rates in zip(*self._history, strict=True))
        return TOKENS if tokens < requests else REQUESTS

    def _growth(self, now: float) -> float:
        """Slow near the measured rate, then ever faster; a short measurement is outgrown sooner."""
        spans = max(0.0, now - self._marks[-1].time) / self._span
        return 1 + 0.02 * spans + 0.002 * spans**3
