"""Telling an endpoint that is down from questions that fail. Pure: every method takes the time.

The evidence is a run of failures in the order of sending. The order of ending would mislead, because errors
come back sooner than replies.
"""

import math
import re
from collections.abc import Iterator
from itertools import count, islice, takewhile
from typing import NamedTuple

from asynceval.core.reply import Action, Cause, Failure
from asynceval.pool.retries import Tries, backoff, believable_hint

UNAVAILABLE_STATUSES = frozenset({502, 503, 529})
UNAVAILABLE_RUN = 4
QUESTIONS_RUN = 16
"""A 500, a reset or a time-out can be the question's doing, so it takes this many different questions."""
ALIKE_RUN = 10
LONGEST_SCAN = 256
FIRST_PATIENCE = 5.0
"""An endpoint that has never answered is more likely wrong than down."""
PROBE_SECONDS = 15.0
BILLED_PROBE_SECONDS = 60.0


class Evidence(NamedTuple):
    unavailable: bool = False
    question: Tries | None = None


def unreachable(failure: Failure) -> bool:
    return failure.cause is Cause.NETWORK and failure.status is None and not failure.maybe_billed


def unavailable(failure: Failure) -> bool:
    return unreachable(failure) or failure.status in UNAVAILABLE_STATUSES


class Health:
    def __init__(self, patience: float) -> None:
        self.served = False
        self.down_since: float | None = None
        self.probe_at = -math.inf
        self._patience = patience
        self._serial = self._last_served = self._down_at = self._probes = 0
        self._longest_probe = PROBE_SECONDS
        self._failed: dict[int, Evidence] = {}
        self._first_refusals: dict[int, str] = {}

    @property
    def in_doubt(self) -> bool:
        """Whether anything has failed that was sent after the last request to be answered."""
        return bool(self._failed)

    @property
    def never_worked(self) -> bool:
        """False while one of the first requests is in flight, since replies are slower than errors."""
        return not self.served and all(serial in self._failed for serial in range(1, self._down_at))

    def sent(self, now: float) -> int:
        """Returns the attempt's serial number."""
        self._serial += 1
        if self.down_since is not None:
            self._schedule_probe(now)
        return self._serial

    def succeeded(self, serial: int) -> None:
        self.served = True
        self._last_served = max(self._last_served, serial)
        if self._failed:
            self._failed = {later: seen for later, seen in self._failed.items() if later > serial}
        if self.down_since is not None and serial > self._down_at:
            self.down_since, self.probe_at = None, -math.inf

    def passed_over(self, serial: int) -> None:
        """A 429 neither breaks a run of failures nor adds to it."""
        if serial - 1 in self._failed or not self.served:
            self._failed[serial] = Evidence()

    def failed(self, serial: int, failure: Failure, tries: Tries, now: float) -> bool:
        """Whether the failure is the endpoint's doing."""
        if tries.serials.get(self, math.inf) < self._last_served:
            tries.alone += 1
        tries.serials[self] = serial
        if serial < self._last_served:
            return False
        self._failed[serial] = Evidence(
            unavailable=unreachable(failure) or (unavailable(failure) and tries.alone < 2),
            question=None if tries.alone or tries.failed_before else tries,
        )
        self._longest_probe = BILLED_PROBE_SECONDS if failure.maybe_billed else PROBE_SECONDS
        if self.down_since is None:
            if not self._is_outage(serial):
                return False
            self.down_since, self._down_at, self._probes = now, serial, 0
            self._schedule_probe(now)
        self.probe_at = max(self.probe_at, now + (believable_hint(failure) or 0))
        return True

    def out_of_patience(self, now: float) -> bool:
        return now >= self._deadline

    def refuses_everything(self, serial: int, failure: Failure, tries: Tries) -> bool:
        """Whether the first requests have all been refused, for good and in the same words."""
        if self.served or failure.action is not Action.FAIL:
            return False
        words = re.sub(r"\S*\d\S*", "", failure.message)
        if not tries.failed_before:
            self._first_refusals[serial] = f"{failure.status} {words}"
        self._failed[serial] = Evidence()
        first = takewhile(self._failed.__contains__, range(1, LONGEST_SCAN))
        refusals = [self._first_refusals[each] for each in first if each in self._first_refusals]
        return len(refusals) >= ALIKE_RUN and len(set(refusals)) == 1

    @property
    def _deadline(self) -> float:
        if self.down_since is None:
            return math.inf
        return self.down_since + min(self._patience, FIRST_PATIENCE if self.never_worked else math.inf)

    def _schedule_probe(self, now: float) -> None:
        self._probes += 1
        self.probe_at = now + backoff(self._probes, self._longest_probe)
        if now < self._deadline:
            self.probe_at = min(self.probe_at, self._deadline)

    def _is_outage(self, serial: int) -> bool:
        run = [*self._run(count(serial, -1)), *self._run(count(serial + 1))]
        questions = {seen.question for seen in run if seen.question}
        return sum(seen.unavailable for seen in run) >= UNAVAILABLE_RUN or len(questions) >= QUESTIONS_RUN

    def _run(self, serials: Iterator[int]) -> list[Evidence]:
        failed = takewhile(self._failed.__contains__, islice(serials, LONGEST_SCAN))
        return [self._failed[serial] for serial in failed]
