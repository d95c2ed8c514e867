"""The hard cap. A question's worst case is held before it starts, and what it did not use comes back."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from asynceval.core.errors import VideoError
from asynceval.core.request import Shape
from asynceval.core.text import counted, dollars
from asynceval.engine.plan import Ask, RunPlan, Step
from asynceval.media import MediaLibrary
from asynceval.providers.hosted import HostedModel
from asynceval.store.history import History
from asynceval.store.reading import FolderView

ROUNDING = 1e-11
SILENCE_SECONDS = 60
"""How long runs wait for one that settles no question, before they go on without it."""
_FEWEST_IMAGE_TOKENS = 16
"""A request that was billed less for each image did not arrive whole, and bounds nothing."""


class OutOfBudget(Exception):
    """No refund that could make room is still to come."""


@dataclass(frozen=True, slots=True, eq=False)
class Ticket:
    """One question's claim on the budget: for its next attempt, and for its judging."""

    most_input: int | None = None
    """Replaces the estimate's bound on its input tokens, for the last questions that a budget covers."""


class Budget:
    """`spent` is what the journals count, open attempts included. Tickets hold what is not yet sent."""

    def __init__(self, cap: float | None, spent: float, most_requests: float = math.inf) -> None:
        self.limited = cap is not None
        self.cap = math.inf if cap is None else cap
        self.spent = spent
        self._requests_left = most_requests
        self._held: dict[Ticket, float] = {}
        self._held_in_all = 0.0
        self._working: set[Ticket] = set()
        """Those that can end, and so bring a refund, without more money."""
        self._top_ups: deque[tuple[Ticket, float, asyncio.Future[None]]] = deque()
        self._released: set[Ticket] = set()
        self._changed = asyncio.Event()
        self._billed: dict[object, int] = {}

    def take_request(self) -> None:
        if self._requests_left < 1:
            raise OutOfBudget
        self._requests_left -= 1

    def fits(self, amount: float) -> bool:
        return self.spent + self._held_in_all + amount <= self.cap + ROUNDING

    async def wait_for_room(self, amount: Callable[[], float]) -> bool:
        """Whether the amount fits, now or after refunds. Work that has started is served first."""
        while self._top_ups or not self.fits(amount()):
            if not self._held:
                return False
            self._changed.clear()
            await self._changed.wait()
        return True

    def try_hold(self, ticket: Ticket, amount: float) -> bool:
        if not self.limited:
            return True
        extra = max(0.0, amount - self._held.get(ticket, 0.0))
        if not self.fits(extra):
            return False
        self._move(ticket, extra)
        return True

    async def wait_to_hold(self, ticket: Ticket, amount: float) -> None:
        """Raises OutOfBudget."""
        waiter = asyncio.get_running_loop().create_future()
        self._top_ups.append((ticket, amount, waiter))
        self.set_working(ticket, False)
        await waiter

    def set_working(self, ticket: Ticket, working: bool) -> None:
        if self.limited and working:
            self._working.add(ticket)
        elif self.limited:
            self._working.discard(ticket)
            self.review()

    def count(self, ticket: Ticket, amount: float) -> None:
        """The journal now counts this much more, or less. A rise comes out of what the ticket holds."""
        self.spent += amount
        if self.limited and amount > 0:
            self._move(ticket, -min(amount, self._held.get(ticket, 0.0)))

    def held_by(self, tickets: Iterable[Ticket]) -> float:
        return sum(self._held.get(ticket, 0.0) for ticket in tickets)

    def release(self, tickets: Iterable[Ticket]) -> None:
        """Takes back what they hold. Each must ask again before it sends."""
        for ticket in tickets:
            self._move(ticket, -self._held.get(ticket, 0.0))
            self._released.add(ticket)
        self.review()

    def may_ask_again(self, ticket: Ticket) -> bool:
        """Once, if its money was taken back while its request was queued."""
        released = ticket in self._released
        self._released.discard(ticket)
        return released

    def close(self, ticket: Ticket) -> None:
        if self.limited:
            self._released.discard(ticket)
            self._held_in_all -= self._held.pop(ticket, 0.0)
            self.set_working(ticket, False)

    def review(self) -> None:
        """Call when money may have come back."""
        while self._top_ups:
            ticket, amount, waiter = self._top_ups[0]
            if not waiter.done():
                if self.try_hold(ticket, amount):
                    waiter.set_result(None)
                elif not self._working:
                    waiter.set_exception(OutOfBudget())
                else:
                    break
                self._working.add(ticket)
            self._top_ups.popleft()
        self._changed.set()

    def note_billed(self, model: HostedModel, shape: Shape, tokens: int) -> None:
        pictures = sum(view.count for view in shape.images) + sum(video.duration for video in shape.videos)
        if self.limited and tokens - shape.text_bytes >= _FEWEST_IMAGE_TOKENS * pictures > 0:
            key = _same_media(model, shape)
            self._billed[key] = max(tokens, self._billed.get(key, 0))

    def most_input(self, model: HostedModel, shape: Shape) -> int | None:
        """Such media costs no more than a whole request that had it, and a token is a byte or more."""
        billed = self._billed.get(_same_media(model, shape))
        return billed and billed + shape.text_bytes

    def _move(self, ticket: Ticket, amount: float) -> None:
        self._held[ticket] = self._held.get(ticket, 0.0) + amount
        self._held_in_all += amount


def _same_media(model: HostedModel, shape: Shape) -> object:
    return (
        model,
        *shape.images,
        *((video.width, video.height, math.ceil(video.duration)) for video in shape.videos),
    )


@dataclass(eq=False)
class _Line:
    """One run's steps, waiting to be admitted."""

    folder: FolderView
    steps: Iterator[Step]
    upcoming: Step | None
    admitted: deque[tuple[Step, Ticket]] = field(default_factory=deque)
    started: set[Ticket] = field(default_factory=set)
    silent_since: float = 0.0
    behind: bool = False
    """The others have gone on without it. It holds no money ahead, and its share is set aside."""
    stalled: bool = False
    whole_worst_case: float = 0.0


class Admission:
    """Starts the next questions when the budget covers their highest possible cost.

    All runs advance by the same fraction of their selections, and take each question together.
    """

    def __init__(self, budget: Budget, media: MediaLibrary) -> None:
        self._budget, self._media = budget, media
        self._lines: dict[RunPlan, _Line] = {}
        self._refused: float | None = None
        self._nobody_admitting = asyncio.Event()
        self._nobody_admitting.set()

    async def join(self, plan: RunPlan, folder: FolderView) -> None:
        steps = plan.todo(folder.history)
        self._lines[plan] = line = _Line(folder, steps, next(steps, None))
        for ask in plan.asks(History()) if self._budget.limited else ():
            if worst := (await self._pricing(plan, ask))(False)[0]:
                line.whole_worst_case = worst * len(plan.entries) * plan.invocation["trials"]
                break

    def upcoming(self, plan: RunPlan) -> Step | None:
        line = self._lines[plan]
        return line.admitted[0][0] if line.admitted else line.upcoming

    async def take(self, plan: RunPlan) -> tuple[Step, Ticket]:
        """The run's upcoming step, with its money. Raises OutOfBudget."""
        line = self._lines[plan]
        if line.upcoming and not self._budget.limited:
            step, line.upcoming = line.upcoming, next(line.steps, None)
            return step, _FREE
        while not line.admitted:
            # Not a lock: a run must collect its step at once, since the next may wait for its refunds.
            if not self._nobody_admitting.is_set():
                await self._nobody_admitting.wait()
                continue
            self._nobody_admitting.clear()
            try:
                await self._admit_next()
            finally:
                self._nobody_admitting.set()
        step, ticket = line.admitted.popleft()
        if not line.started:
            line.silent_since = time.monotonic()
        line.started.add(ticket)
        return step, ticket

    def finish(self, plan: RunPlan, ticket: Ticket) -> None:
        line = self._lines[plan]
        line.started.discard(ticket)
        line.silent_since, line.behind = time.monotonic(), line.behind and bool(line.admitted)
        self._budget.close(ticket)

    def pass_silent_runs(self) -> Iterator[RunPlan]:
        """Those whose reservations keep another run idle. A batch is silent for hours, and is waited for."""
        lines = self._lines.values()
        if not any(line.upcoming and not line.started for line in lines):
            return
        for plan, line in self._lines.items():
            silent = line.started and time.monotonic() - line.silent_since > SILENCE_SECONDS
            if silent and not line.behind and not any(model.batch for model in plan.models):
                line.behind = True
                self._budget.release([*line.started, *(ticket for _, ticket in line.admitted)])
                yield plan

    def leave(self, plan: RunPlan, *, stalled: bool) -> None:
        line = self._lines[plan]
        line.upcoming, line.stalled = None, line.stalled or stalled
        while line.admitted:
            self._budget.close(line.admitted.popleft()[1])

    def stop_message(self) -> str:
        budget, aside = self._budget, self._set_aside()
        kept = f", {dollars(aside)} is kept for a run that stalled" if aside else ""
        needs = f"could cost {dollars(self._refused)} at worst" if self._refused else "might not fit"
        message = (
            f"Stopped to stay within the budget of {dollars(budget.cap)}: {dollars(budget.spent)} is spent"
            f"{kept}, and the next question {needs}. Raise --budget to continue."
        )
        if unknown := sum(line.folder.history.without_usage for line in self._lines.values()):
            message += f" {without_usage(unknown)}"
        return message

    async def _admit_next(self) -> None:
        if self._refused is not None:
            raise OutOfBudget
        heads = {plan: line.upcoming for plan, line in self._lines.items() if line.upcoming}
        turns = {plan: plan.turn(step) for plan, step in heads.items()}
        first = min(turns.values())
        pricings = {
            plan: await self._pricing(plan, heads[plan]) for plan, turn in turns.items() if turn == first
        }

        def prices(tight: bool) -> dict[RunPlan, tuple[float, int | None]]:
            return {
                plan: (0.0, None) if line.behind else price(tight)
                for plan, price in pricings.items()
                if (line := self._lines[plan]).upcoming
            }

        def total(tight: bool = False) -> float:
            return sum(amount for amount, _ in prices(tight).values()) + self._set_aside()

        tight = not await self._budget.wait_for_room(total)
        if tight and not self._budget.fits(total(tight)):
            self._refused = total(tight) - self._set_aside()
            raise OutOfBudget
        for plan, (amount, most_input) in prices(tight).items():
            line, ticket = self._lines[plan], Ticket(most_input)
            self._budget.try_hold(ticket, amount)
            line.admitted.append((heads[plan], ticket))
            line.upcoming = next(line.steps, None)

    async def _pricing(self, plan: RunPlan, step: Step) -> Callable[[bool], tuple[float, int | None]]:
        """The worst that the step can cost at any later moment, and if `tight` the bound on its input."""
        folder = self._lines[plan].folder
        overrun = folder.history.overrun
        if not isinstance(step, Ask):
            size = len(folder.at(step.reply.offset)["text"].encode())
            judging = plan.graders.worst_case(step.entry.question, size)
            return lambda tight: (judging * overrun["judge"], None)
        try:
            shape = await step.prompter.shape(step.entry.question, self._media)
        except VideoError:
            return lambda tight: (0.0, None)
        model, judging = step.prompter.model, plan.judging_worst_case(step)
        usual = model.worst_case(shape) or 0.0

        def price(tight: bool) -> tuple[float, int | None]:
            most_input = self._budget.most_input(model, shape) if tight else None
            asking = (model.worst_case(shape, most_input) or 0.0) if most_input else usual
            return asking * overrun["model"] + judging * overrun["judge"], most_input

        return price

    def _set_aside(self) -> float:
        """What stalled runs have left of their shares, which go by what each run could cost."""
        stalled = [
            one for one in self._lines.values() if (one.stalled or one.behind) and one.whole_worst_case
        ]
        if not stalled:
            return 0.0
        covered = min(1.0, self._budget.cap / sum(line.whole_worst_case for line in self._lines.values()))
        taken = (line.folder.history.spend.total + self._budget.held_by(line.started) for line in stalled)
        shares = (covered * line.whole_worst_case for line in stalled)
        return sum(max(0.0, share - used) for share, used in zip(shares, taken, strict=True))


_FREE = Ticket()


def without_usage(replies: int) -> str:
    return (
        f"{counted(replies, 'reply', 'replies')} came without token usage, so each counts at its worst case, "
        "far above what it is likely to cost. Have the host report usage, or start a new run with a lower "
        "--max-output-tokens."
    )
