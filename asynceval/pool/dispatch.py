"""The queue in front of a pool's members: who sends next, where and when."""

import asyncio
import heapq
import itertools
import math
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from asynceval.core.errors import Halted, RunStopped
from asynceval.core.request import Request
from asynceval.pool.member import Member, Slot
from asynceval.pool.quota import Cost

TIMER_SLACK = 0.001


@dataclass(slots=True)
class Demand:
    cost: Callable[[], Cost]
    """Asked afresh, since replies correct the estimates while a request waits."""
    size: int
    member: Member | None = None


Waiter = tuple[tuple[int, int, int], Demand, "asyncio.Future[Slot | None]"]


class Alarm:
    """A sleep that can be cut short."""

    def __init__(self) -> None:
        self._ringing: asyncio.Future[None] | None = None

    def ring(self) -> None:
        if self._ringing and not self._ringing.done():
            self._ringing.set_result(None)

    async def sleep(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._ringing = loop.create_future()
        timer = loop.call_later(seconds, self.ring) if seconds < math.inf else None
        try:
            await self._ringing
        finally:
            if timer:
                timer.cancel()


class Dispatcher:
    """Each member has a task that takes the first request in the queue whenever it may send one."""

    def __init__(self, members: Sequence[Member], notify: Callable[[str], None]) -> None:
        self._members = members
        self._notify = notify
        self._loop = asyncio.get_running_loop()
        self._queues: dict[Member | None, list[Waiter]] = {member: [] for member in (None, *members)}
        self._alarms = {member: Alarm() for member in members}
        self._arrivals = itertools.count()
        self._deferring = False
        self._set_aside: set[Member] = set()
        self._ending: tuple[type[Exception], str] | None = None
        self._ended = asyncio.Event()
        self._tasks = [asyncio.create_task(self._serve(member)) for member in members]

    async def close(self) -> None:
        self.halt()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def queued(self) -> int:
        return sum(not granted.done() for queue in self._queues.values() for _, _, granted in queue)

    def halt(self) -> None:
        self._end(Halted, "The run is winding down.")

    def raise_if_ended(self) -> None:
        if self._ending:
            raise self._ending[0](self._ending[1])

    async def sleep(self, seconds: float) -> None:
        """Raises as soon as the pool is halted or stopped."""
        if seconds > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._ended.wait()
        self.raise_if_ended()

    async def acquire(self, demand: Demand, rank: int, priority: int) -> Slot | None:
        """None if the member that the demand names is out of service, so that another should be chosen.

        `rank` comes before `priority`, but only until the next reply.
        """
        self.raise_if_ended()
        if demand.member and demand.member.retired:
            return None
        if len(self._members) == 1 and (slot := self._admit_at_once(self._members[0], demand)):
            return slot
        self.raise_if_ended()
        self._deferring = self._deferring or rank > 0
        granted: asyncio.Future[Slot | None] = self._loop.create_future()
        heapq.heappush(self._queues[demand.member], ((rank, priority, next(self._arrivals)), demand, granted))
        for alarm in self._alarms.values():
            alarm.ring()
        try:
            await granted
            self.raise_if_ended()
        except BaseException:
            if granted.done() and not granted.cancelled() and (slot := granted.result()):
                self.release(slot)
            raise
        return granted.result()

    def sent(self, slot: Slot) -> None:
        slot.member.sending_bytes -= slot.unsent_bytes
        slot.unsent_bytes, slot.sent_at = 0, self._loop.time()
        self._alarms[slot.member].ring()

    def release(self, slot: Slot) -> None:
        slot.member.in_flight -= 1
        slot.member.account.wake_waiter()
        self.sent(slot)

    def answered(self) -> None:
        if self._deferring:
            self._deferring = False
            for queue in self._queues.values():
                queue[:] = sorted(
                    ((0, order[1], order[2]), demand, granted) for order, demand, granted in queue
                )

    def review(self, member: Member) -> None:
        """Move work away from a member that has just failed, and stop if none is left."""
        if all(each.retired for each in self._members):
            self._end(RunStopped, "\n".join(dict.fromkeys(str(each.retired) for each in self._members)))
        elif member.retired and member not in self._set_aside:
            self._set_aside.add(member)
            self._notify(f"Set aside, and its work goes to the other endpoints. {member.retired}")
        if len(self._members) > 1 and member.opens_at() > self._loop.time():
            self._dismiss(self._queues[member])

    def other_member(self, failed_at: Member) -> Member | None:
        """A broken member fails fast and so is always free: left to itself it would take every retry."""
        now = self._loop.time()
        others = [
            member
            for member in self._members
            if member is not failed_at and max(member.opens_at(), member.quota.refusals.closed_until) <= now
        ]
        return random.choice(others) if others else None

    def member_for_files(self, request: Request, failed_at: Member | None) -> Member:
        """An upload belongs to one key, so a video's questions go where it already is."""
        now = self._loop.time()
        return min(
            self._members,
            key=lambda member: (
                max(now, member.opens_at()),
                member is failed_at,
                not member.uploads.holds(request),
                member.pinned + member.in_flight,
            ),
        )

    def _admit_at_once(self, member: Member, demand: Demand) -> Slot | None:
        if self._first_queue(member) or member.account.turn.locked() or member.quota.rpm:
            return None
        now, cost = self._loop.time(), demand.cost()
        if member.opens_at() > now or not member.has_room(demand.size) or member.quota.delay(cost, now) > 0:
            return None
        return self._admit(member, cost, demand.size, now)

    def _admit(self, member: Member, cost: Cost, size: int, now: float) -> Slot | None:
        slot = member.admit(cost, size, now)
        if slot is None:
            self.review(member)
        return slot

    async def _serve(self, member: Member) -> None:
        alarm = self._alarms[member]
        try:
            while True:
                if self._next(member):
                    async with member.account.turn:
                        await self._take_turn(member, alarm)
                else:
                    closed_for = member.opens_at() - self._loop.time()
                    await alarm.sleep(closed_for if closed_for > 0 else math.inf)
        except RunStopped as error:
            self._end(RunStopped, str(error))
        except Exception as error:
            self._end(RunStopped, f"The pool failed unexpectedly ({error!r}). Please report this.")

    async def _take_turn(self, member: Member, alarm: Alarm) -> None:
        member.account.wake_waiter = alarm.ring
        throttled = False
        while queue := self._next(member):
            _, demand, granted = queue[0]
            now, cost = self._loop.time(), demand.cost()
            if (delay := member.quota.delay(cost, now)) > TIMER_SLACK:
                await alarm.sleep(delay)
            elif not throttled:
                await member.account.throttle()
                throttled = True
            elif slot := self._admit(member, cost, demand.size, now):
                heapq.heappop(queue)
                granted.set_result(slot)
                break
        if len(self._members) > 1:
            await asyncio.sleep(0)  # The others get their share of the queue.

    def _next(self, member: Member) -> list[Waiter] | None:
        """The queue whose first request the member could send now, quota apart."""
        queue = self._first_queue(member)
        if queue and member.opens_at() <= self._loop.time() + TIMER_SLACK:
            return queue if member.has_room(queue[0][1].size) else None
        return None

    def _first_queue(self, member: Member) -> list[Waiter]:
        shared, own = self._queues[None], self._queues[member]
        for queue in (shared, own):
            while queue and queue[0][2].done():
                heapq.heappop(queue)
        return own if own and (not shared or own[0] < shared[0]) else shared

    def _end(self, kind: type[Exception], message: str) -> None:
        self._ending = self._ending or (kind, message)
        self._ended.set()
        for queue in self._queues.values():
            self._dismiss(queue)
        for alarm in self._alarms.values():
            alarm.ring()

    def _dismiss(self, queue: list[Waiter]) -> None:
        for _, _, granted in queue:
            if not granted.done():
                granted.set_result(None)
        queue.clear()
