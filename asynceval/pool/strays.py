"""Telling stray 429s from a spent quota. Pure: every method takes the time.

Busy hosts refuse requests at random, and slowing down for that would never end. So the first 429, and a later
one now and then, starts a sprint. A quota holds the sprint to the rate already measured; strays do not.
"""

import math
from dataclasses import dataclass

SPRINT_SPEED = 6.0
BAR = 1.3
"""A sprint's lead is counted over a client this much faster than the measured rate."""
WINNING_LEAD, LOSING_LEAD = 12, -3
MOST_PAUSES = 12
PAUSES_BETWEEN_SPRINTS = 10
LONG_PAUSE = 4.0
"""Only a real quota closes for this many seconds."""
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
        self._pauses_until_sprint = 0
        self._disbelieve_until = -math.inf
        self._refused_share = 0.0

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

    def believes(self, now: float, resume: float) -> bool:
        """Whether to take this 429 for a quota's."""
        self._refused_share += 0.05
        if resume - now > LONG_PAUSE or self._refused_share > CONVINCING_SHARE:
            self._disbelieve_until = -math.inf
        return now > self._disbelieve_until

    def refused(self, rate: float, now: float, resume: float, *, new_pause: bool) -> None:
        self._pauses_until_sprint -= new_pause
        if sprint := self.sprint:
            sprint.accepted -= 1
            sprint.pauses += new_pause
            if sprint.pauses > MOST_PAUSES or (sprint.pauses and sprint.lead(now) < LOSING_LEAD):
                self.sprint = None
        elif self._pauses_until_sprint <= 0:
            self.sprint = Sprint(rate, now)
        if sprint or resume - now > LONG_PAUSE:
            self._pauses_until_sprint = PAUSES_BETWEEN_SPRINTS
        if resume - now > LONG_PAUSE:
            self.sprint = None

    def reset(self) -> None:
        self.sprint, self._pauses_until_sprint = None, 0
