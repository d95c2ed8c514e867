"""Feeds one run's questions to its model and judge, in sample order, as fast as they take them."""

import asyncio
from collections.abc import Callable
from functools import partial

from asynceval.core.errors import Halted, RunStopped
from asynceval.core.records import Role
from asynceval.core.settings import Config
from asynceval.engine.admission import Admission
from asynceval.engine.budget import OutOfBudget
from asynceval.engine.errand import Desk, Errand
from asynceval.engine.priming import shared_prefixes
from asynceval.engine.run import Run
from asynceval.engine.watch import Watch

LOOKAHEAD_PER_DECODER = 8
"""Questions that are prepared or queued beyond those in flight, so that no decoder or pool sits idle."""
JUDGE_BACKLOG = 256
"""Replies that may wait for the judge, beyond those it is reading, before the model is held back."""


class Lane:
    def __init__(
        self, number: int, run: Run, admission: Admission, config: Config, notify: Callable[[str], None]
    ) -> None:
        self.run = run
        self.watch = Watch(run, config, notify)
        self.desk = Desk(run, admission.budget, self._wake_feeder, self.watch.replied)
        self.desk.prefixes = shared_prefixes(run, config)
        self.error: RunStopped | None = None
        self.out_of_budget = False
        self._number, self._admission = number, admission
        self._lookahead = LOOKAHEAD_PER_DECODER * max(2, run.composer.media.workers if run.composer else 0)
        self._errands: dict[asyncio.Task[None], Errand] = {}
        self._feeder: asyncio.Task[None] | None = None
        self._room = asyncio.Event()
        self._crash: BaseException | None = None

    async def work(self, limit: int | None = None) -> None:
        """Returns when nothing is left that can be done. `limit` bounds the questions started."""
        try:
            if self.watch.precise_at is None and not self.desk.closed:
                self._feeder = asyncio.create_task(self._feed(limit))
                await asyncio.wait([self._feeder])
                if not self._feeder.cancelled():
                    self._feeder.result()
            self._admission.leave(self._number)
            while self._errands:
                await asyncio.wait(list(self._errands))
        finally:
            tasks = [*self._errands, *([self._feeder] if self._feeder else [])]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if self._crash:
            raise self._crash

    def close(self, *roles: Role) -> None:
        """Sends nothing more to these. Requests in flight finish; a batch is left to be collected later."""
        if self.desk.closed.issuperset(roles):
            return
        self.desk.closed.update(roles)
        if self._feeder:
            self._feeder.cancel()
        for task, errand in self._errands.items():
            exchange = errand.exchange
            if ("judge" if errand.stage == "judging" else "model") not in roles:
                continue
            if exchange:
                exchange.halted = True
            if not (exchange and exchange.attempt) or "batch" in exchange.attempt:
                task.cancel()

    def stall(self, error: RunStopped, role: Role) -> None:
        """Answers that were bought are still judged if only the model has stopped."""
        self.error = self.error or error
        self._admission.stall(self._number)
        self.close("model", role)

    async def _feed(self, limit: int | None) -> None:
        started = 0
        for index in range(len(self.run.units)):
            while not (self._has_room() and self.watch.may_start(index)):
                self._room.clear()
                await self._room.wait()
            try:
                work = await self._admission.take(self._number, index)
            except OutOfBudget:
                self.out_of_budget = True
                return
            for job, ticket in work:
                if started == limit:
                    ticket.close()
                    continue
                errand = Errand(self.desk, job, ticket, index)
                task = asyncio.create_task(errand.run())
                self._errands[task] = errand
                task.add_done_callback(partial(self._finish, index))
                started += 1
            if started == limit:
                return

    def _has_room(self) -> bool:
        desk, at_stage = self.desk, self.desk.at_stage
        if desk.judge and at_stage["judging"] >= desk.judge.capacity + JUDGE_BACKLOG:
            return False
        return (
            at_stage["preparing"] + at_stage["asking"]
            < (desk.model.capacity if desk.model else 0) + self._lookahead
        )

    def _wake_feeder(self) -> None:
        self._room.set()

    def _finish(self, index: int, task: asyncio.Task[None]) -> None:
        errand = self._errands.pop(task)
        errand.leave()
        error = Halted() if task.cancelled() else task.exception()
        if error is None:
            try:
                self.watch.settled(index, errand.job)
            except RunStopped as stop:
                self.stall(stop, "judge")
            if self.watch.precise_at is not None:
                self.close("model", "judge")
        elif isinstance(error, RunStopped):
            self.stall(error, "judge" if errand.stage == "judging" else "model")
        elif isinstance(error, OutOfBudget):
            self.out_of_budget = True
            if self._feeder:
                self._feeder.cancel()
        elif not isinstance(error, Halted):
            self._crash = self._crash or error
            self.close("model", "judge")
        errand.ticket.close()
        self._room.set()
