"""Telling stray 429s from a spent quota. Pure: every method takes the time.

Busy hosts refuse requests at random, and slowing down for that would never end. So the first 429, and a later
one now and then, starts a sprint. A quota holds the sprint to the rate already measured; strays do not.
"""

import math
from dataclasses import dataclass

from asynceval.pool.pauses import Pause

SPRINT_SPEED = 6.0
BAR = 1.3
"""A sprint's lead is counted over a client this much faster than the measured rate."""
WINNING_LEAD, LOSING_LEAD = 12, -3
MOST_PAUSES = 12
PAUSES_BETWEEN_SPRINTS = (8, 16, 24)
"""After one lost sprint, two, and more: each costs a few 429s."""
SLIDE = 0.6
"""A rate that has fallen to this share since the last sprint calls for another at once."""
DISBELIEF_SECONDS = 120.0
CONVINCING_SHARE = 0.6


@dataclass(slots=True)
class Sprint:
    rate: float
    began: float
    accepted: int = 0
    pauses: int = 0

    def lead(self, now: float) -> float:
        return self.accepted - BAR * self.rate * (now - self.began)


class StrayTest:
    def __init__(self) -> None:
        self.sprint: Sprint | None = None
        self._pauses_until_sprint = self._lost = 0
        self._disbelieve_until = -math.inf
        self._refused_share = self._last_rate = 0.0

    def sent(self, now: float) -> bool:
        """Whether this request wins a sprint."""
        self._refused_share *= 0.95
        if self.sprint is None:
            return False
        self.sprint.accepted += 1
        if self.sprint.lead(now) < WINNING_LEAD + self.sprint.rate / 2:
            return False
        self.reset()
        self._disbelieve_until = now + DISBELIEF_SECONDS
        return True

    def believes(self, pause: Pause) -> bool:
        """Whether to take this 429 for a quota's."""
        self._refused_share += 0.05
        if pause.long or self._refused_share > CONVINCING_SHARE:
            self._disbelieve_until = -math.inf
        return pause.start > self._disbelieve_until

    def refused(self, rate: float, pause: Pause) -> None:
        self._pauses_until_sprint -= pause.new
        if pause.long:
            self._lose()
            self._last_rate = rate
        elif sprint := self.sprint:
            sprint.accepted -= 1
            sprint.pauses += pause.new
            if sprint.pauses > MOST_PAUSES or (sprint.pauses and sprint.lead(pause.start) < LOSING_LEAD):
                self._lose()
        elif self._pauses_until_sprint <= 0 or (
            pause.closed_since == pause.start and rate < SLIDE * self._last_rate
        ):
            self.sprint, self._last_rate = Sprint(rate, pause.start), rate

    def reset(self) -> None:
        self.sprint, self._pauses_until_sprint, self._lost = None, 0, 0

    def _lose(self) -> None:
        self._pauses_until_sprint = PAUSES_BETWEEN_SPRINTS[self._lost]
        self._lost = min(self._lost + bool(self.sprint), len(PAUSES_BETWEEN_SPRINTS) - 1)
        self.sprint = None
