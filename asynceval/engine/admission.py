"""Lets units into the budget in sample order, for all runs at once, so that they stop at the same place."""

import asyncio
from collections.abc import Sequence

from asynceval.engine.budget import Budget, OutOfBudget, Ticket
from asynceval.engine.costing import with_margins, worst_cases
from asynceval.engine.run import Job, Run


class Admission:
    def __init__(self, runs: Sequence[Run], budget: Budget) -> None:
        self.budget = budget
        self.refused: float | None = None
        """The worst case of the unit that did not fit."""
        self._runs = runs
        self._admitted = 0
        self._nobody_admitting = asyncio.Event()
        self._nobody_admitting.set()
        self._granted: list[dict[int, list[tuple[Job, Ticket]]]] = [{} for _ in runs]
        self._left: dict[int, bool] = {}

    async def take(self, lane: int, index: int) -> list[tuple[Job, Ticket]]:
        """The work that is left in one run's unit, with its money. Raises OutOfBudget."""
        if not self.budget.limited:
            return [(job, Ticket(self.budget)) for job in self._work(lane, index)]
        while index >= self._admitted:
            # Not a lock: a run must collect its unit at once, since the next may wait for its refunds.
            if not self._nobody_admitting.is_set():
                await self._nobody_admitting.wait()
                continue
            self._nobody_admitting.clear()
            try:
                await self._admit_next()
            finally:
                self._nobody_admitting.set()
        return self._granted[lane].pop(index, [])

    def leave(self, lane: int, *, keep_share: bool) -> None:
        self._left[lane] = keep_share
        for granted in self._granted[lane].values():
            for _, ticket in granted:
                ticket.close(keep_share=keep_share)
        self._granted[lane].clear()

    def _work(self, lane: int, index: int) -> list[Job]:
        run = self._runs[lane]
        return [job for job in run.jobs(run.units[index]) if run.needs_work(job)]

    async def _admit_next(self) -> None:
        if self.refused is not None:
            raise OutOfBudget
        index = self._admitted
        work = [
            (lane, job, await worst_cases(run, job))
            for lane, run in enumerate(self._runs)
            if self._left.get(lane, True)
            for job in self._work(lane, index)
        ]

        def price() -> list[float]:
            return [with_margins(self._runs[lane].folder.history, *worst) for lane, _, worst in work]

        try:
            tickets = await self.budget.admit(price) if work else []
        except OutOfBudget:
            self.refused = sum(price())
            raise
        for (lane, job, _), ticket in zip(work, tickets, strict=True):
            if lane in self._left:
                ticket.close(keep_share=self._left[lane])
            else:
                self._granted[lane].setdefault(index, []).append((job, ticket))
        self._admitted += 1
