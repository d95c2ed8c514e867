"""Finding an unstated quota from 429s. Pure: every method takes the time.

A limiter is in the same state whenever it begins to accept again. So what it accepted between two such
moments, divided by the time between them, is its rate, be it a bucket or a window.
"""

import math
from collections import deque
from statistics import fmean, pstdev
from typing import NamedTuple

from asynceval.pool.pauses import STRAGGLERS, Pause
from asynceval.pool.strays import SPRINT_SPEED, StrayTest

FULL_SPAN = 55.0
"""Seconds over which a measurement covers a whole per-minute window."""
SHORTEST_SPAN = 0.25
PREMIUM = 1.02
"""A measurement takes in times at which the pace was below the limit."""
CROWDED = 15
DISCOUNT = 0.97
"""After two pauses with fewer than CROWDED requests between, a lower pace lets the limiter recover."""
FORGET_AT = 8.0
"""A pace that has grown by this factor without a 429 limits nothing."""
REQUESTS, TOKENS = 0, 1


class Mark(NamedTuple):
    """When a pause ended, and the requests and tokens accepted by then."""

    time: float
    totals: tuple[float, float]


class LearntPace:
    def __init__(self) -> None:
        self.due = -math.inf
        """When the next request may go."""
        self._totals = (0.0, 0.0)
        self._marks: deque[Mark] = deque()
        self._history: deque[tuple[float, float]] = deque(maxlen=12)
        self._unit = REQUESTS
        self._rate: float | None = None
        self._accepted_at_pause = self._first_refusal = self._set_at = self._span = 0.0
        self._crowded = False
        self._least_rate = 0.0
        self._strays = StrayTest()

    @property
    def trusted(self) -> bool:
        """Whether 429s have lately behaved like a quota."""
        return bool(self._marks) and not self._strays.sprint

    def sent(self, tokens: float, now: float) -> None:
        self._totals = (self._totals[REQUESTS] + 1, self._totals[TOKENS] + tokens)
        sprint = self._strays.sprint
        won = self._strays.sent(now)
        if self._rate is None:
            return
        growth = self._growth(now)
        interval = (1, tokens)[self._unit] / (self._rate * growth)
        if sprint:
            interval = min(interval, 1 / (SPRINT_SPEED * sprint.rate))
        self.due = max(self.due, now - 0.02) + interval
        if sprint and won:
            self._start_afresh(SPRINT_SPEED * sprint.rate, now)
        elif growth > FORGET_AT and self._totals[REQUESTS] > self._accepted_at_pause + STRAGGLERS:
            self._start_afresh(None, now)

    def rejected(self, tokens: float, pause: Pause, last_minute: tuple[int, float]) -> None:
        """`last_minute` is the count of requests accepted in it, and the time of the first."""
        self._totals = (self._totals[REQUESTS] - 1, self._totals[TOKENS] - tokens)
        if not self._strays.believes(pause):
            return
        same_pause = self._mark(pause, last_minute[0])
        self._set_at = self.due = pause.end
        self._span = min(60.0, max(pause.end - self._first_refusal, SHORTEST_SPAN))
        rates = self._measure(same_pause) if len(self._marks) > 1 else self._guess(pause.end, *last_minute)
        self._unit = self._binding_unit() if rates[TOKENS] > 0 else REQUESTS
        factor = max(DISCOUNT if self._crowded else PREMIUM, self._least_rate / rates[REQUESTS])
        self._rate = rates[self._unit] * factor
        self._strays.refused(rates[REQUESTS] * factor, pause)

    def _mark(self, pause: Pause, last_minute: int) -> bool:
        """Returns whether this only prolongs the last pause."""
        marks, accepted = self._marks, self._totals[REQUESTS]
        if not marks:
            self._first_refusal, self._crowded = pause.start, False
        elif (gap := accepted - marks[-1].totals[REQUESTS]) > 0:
            self._crowded = gap < CROWDED
        same_pause = bool(marks) and accepted - self._accepted_at_pause < STRAGGLERS
        if same_pause:
            marks.pop()
        else:
            self._accepted_at_pause = accepted
            # A full bucket gives at most twice its rate in a minute. A long climb averages far below its end.
            long_climb = marks and pause.start - marks[-1].time > 2 * FULL_SPAN
            self._least_rate = (0.9 if long_climb else 0.5) * last_minute / 60
        while marks and accepted <= marks[-1].totals[REQUESTS]:
            marks.pop()
        marks.append(Mark(pause.end, self._totals))
        while len(marks) > 2 and pause.end - marks[1].time >= FULL_SPAN:
            marks.popleft()
        return same_pause

    def _start_afresh(self, rate: float | None, now: float) -> None:
        self._rate, self._unit, self._set_at, self._span = rate, REQUESTS, now, max(1.0, self._span / 12)
        self._strays.reset()
        self._marks.clear()
        self._history.clear()

    def _guess(self, resume: float, count: int, first: float) -> tuple[float, float]:
        """From one pause. The floor is for a client that was idle, whose own rate says nothing."""
        seconds = min(60.0, max(resume - first, SHORTEST_SPAN))
        return max(count / seconds, 1 / self._span), 0.0

    def _measure(self, same_pause: bool) -> tuple[float, float]:
        first, last = self._marks[0], self._marks[-1]
        seconds = max(last.time - first.time, SHORTEST_SPAN)
        requests = max(1, last.totals[REQUESTS] - first.totals[REQUESTS]) / seconds
        tokens = (last.totals[TOKENS] - first.totals[TOKENS]) / seconds
        if seconds >= FULL_SPAN and tokens > 0:
            if same_pause and self._history:
                self._history.pop()
            self._history.append((requests, tokens))
        return requests, tokens

    def _binding_unit(self) -> int:
        """The limiter holds steady whichever of the two it counts."""
        if len(self._history) < 3:
            return REQUESTS
        requests, tokens = (pstdev(rates) / fmean(rates) for rates in zip(*self._history, strict=True))
        return TOKENS if tokens < requests else REQUESTS

    def _growth(self, now: float) -> float:
        """Slow near the measured rate, then ever faster; a short measurement is outgrown sooner."""
        spans = max(0.0, now - self._set_at) / self._span
        return 1 + 0.03 * spans + 0.006 * spans**3
