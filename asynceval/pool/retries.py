"""Whether a failed request is tried again, and after how long."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_result

from asynceval.core.reply import Failure

LONGEST_HINT = 300.0
"""A longer Retry-After is not believed: the endpoint is probed instead, for as long as `patience` allows."""
LONGEST_BACKOFF = 4.0
T = TypeVar("T")
Sleep = Callable[[float], Awaitable[None]]
"""Raises as soon as the pool is halted or stopped."""


def believable_hint(failure: Failure) -> float | None:
    hint = failure.retry_after
    return hint if hint is not None and 0 <= hint <= LONGEST_HINT else None


def backoff(failures: int, longest: float = LONGEST_BACKOFF) -> float:
    return min(longest, 0.25 * 2.0 ** min(failures, 16)) * random.uniform(0.5, 1)


@dataclass(slots=True, eq=False)
class Tries:
    """One request's failures so far."""

    allowed: int
    failed_before: bool = False
    """In an earlier invocation, so failing again says nothing about the endpoint."""
    strikes: int = 0
    faults: int = 0
    """Failures other than 429s, excused or not."""
    excused: int = 0
    """Failures that were the endpoint's doing, and use no attempt."""
    refusals: int = 0
    """429s met while the endpoint was accepting other requests."""
    wait: float = 0.0
    first_fault: int = 0
    last_fault: int = 0
    """These two are numbers in the pool's order of sending."""
    unwitnessed: int = 0
    """Faults in a row with no other request answered in between."""
    costly: bool = False
    """Whether the last fault may have been billed."""
    limited: int = 0
    """Failures that set a lower limit on attempts."""

    def strike(self, failure: Failure) -> None:
        self.strikes += 1
        self.wait = (believable_hint(failure) or 0) + backoff(self.strikes)

    def spare(self) -> None:
        """The last strike may not be the request's own doing, so it is not the final one."""
        self.strikes = min(self.strikes, self.allowed - 1)

    def limit(self, failure: Failure) -> None:
        self.limited += failure.most_attempts is not None
        if failure.most_attempts and self.limited >= failure.most_attempts:
            self.give_up()

    def give_up(self) -> None:
        self.strikes = self.allowed

    def excuse(self, wait: float) -> None:
        self.excused += 1
        self.wait = wait


async def retry(
    first: Failure,
    attempt: Callable[[], Awaitable[T | Failure]],
    tries: Tries,
    sleep: Sleep,
) -> T | Failure:
    """Takes over after a first failure, so that a request that succeeds at once pays nothing for tenacity."""
    made = [first]

    async def next_result() -> T | Failure:
        return made.pop() if made else await attempt()

    def last_result(state: RetryCallState) -> object:
        return state.outcome and state.outcome.result()

    retrying = AsyncRetrying(
        sleep=sleep,
        retry=retry_if_result(lambda result: isinstance(result, Failure)),
        stop=lambda _: tries.strikes >= tries.allowed,
        wait=lambda _: tries.wait,
        retry_error_callback=last_result,
    )
    return await retrying(next_result)
