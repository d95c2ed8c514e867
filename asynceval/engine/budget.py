"""The hard cap. Money is held before a request is sent, and what it did not use comes back."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence

_ROUNDING = 1e-12


class OutOfBudget(Exception):
    """No refund that could make room is still to come."""


class Budget:
    """`spent` is what the journals count, open attempts included; `held` is promised but not yet sent."""

    def __init__(self, cap: float | None, spent: Callable[[], float]) -> None:
        self.cap = math.inf if cap is None else cap
        self.spent = spent
        self.held = 0.0
        self._open = 0
        """Tickets that will still end, and so may bring a refund."""
        self._working = 0
        """Started tickets that are not themselves waiting for money."""
        self._top_ups: deque[tuple[Ticket, float, asyncio.Future[None]]] = deque()
        self._changed = asyncio.Event()

    @property
    def limited(self) -> bool:
        return self.cap != math.inf

    def fits(self, amount: float) -> bool:
        return not self.limited or self.spent() + self.held + amount <= self.cap + _ROUNDING

    async def admit(
        self, price: Callable[[], Sequence[float]], set_aside: Callable[[], float]
    ) -> list["Ticket"]:
        """A ticket for each amount, all or none. Work already admitted is served first."""
        while self._top_ups or not self.fits(sum(price()) + set_aside()):
            if not self._open:
                raise OutOfBudget
            self._changed.clear()
            await self._changed.wait()
        return [Ticket(self, amount) for amount in price()]

    def review(self) -> None:
        """Call when money may have come back."""
        while self._top_ups:
            ticket, amount, waiter = self._top_ups[0]
            if not waiter.done():
                if ticket.try_hold(amount):
                    waiter.set_result(None)
                elif not self._working:
                    waiter.set_exception(OutOfBudget())
                else:
                    break
                ticket.resume()
            self._top_ups.popleft()
        self._changed.set()


class Ticket:
    """The money held for one question: its next attempt, and its judging."""

    __slots__ = ("_budget", "_open", "_working", "held")

    def __init__(self, budget: Budget, amount: float = 0.0) -> None:
        self._budget, self.held = budget, amount
        self._open, self._working = True, False
        budget.held += amount
        budget._open += 1

    def resume(self) -> None:
        self._set_working(True)

    def try_hold(self, amount: float) -> bool:
        extra = max(0.0, amount - self.held)
        if not self._budget.fits(extra):
            return False
        self._move(extra)
        return True

    async def wait_to_hold(self, amount: float) -> None:
        """Raises OutOfBudget."""
        waiter = asyncio.get_running_loop().create_future()
        self._budget._top_ups.append((self, amount, waiter))
        self._set_working(False)
        self._budget.review()
        await waiter

    def hand_over(self, amount: float) -> None:
        """The journal now counts this much of what was held."""
        self._move(-min(amount, self.held))

    def close(self) -> None:
        if self._open:
            self._open = False
            self._budget._open -= 1
            self._set_working(False)
            self._move(-self.held)
            self._budget.review()

    def _move(self, amount: float) -> None:
        self.held += amount
        self._budget.held += amount

    def _set_working(self, working: bool) -> None:
        self._budget._working += working - self._working
        self._working = working
