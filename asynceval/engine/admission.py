"""Lets units into the budget in sample order, for all runs at once, so that they stop at the same place."""

import asyncio
from collections.abc import Sequence

from asynceval.engine.budget import Budget, OutOfBudget, Ticket
from asynceval.engine.costing import typical_worst_case, with_margins, worst_cases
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
        self._left: set[int] = set()
        self._stalled: set[int] = set()
        self._weights: list[float] = []

    @property
    def set_aside(self) -> float:
        """What stalled runs have left of their shares, which go by what a question can cost each run."""
        total = sum(self._weights)
        shares = ((lane, self.budget.cap * self._weights[lane] / total) for lane in self._stalled if total)
        return sum(max(0.0, share - self._runs[lane].folder.history.spend.total) for lane, share in shares)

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

    def stall(self, lane: int) -> None:
        self._stalled.add(lane)

    def leave(self, lane: int) -> None:
        self._left.add(lane)
        for granted in self._granted[lane].values():
            for _, ticket in granted:
                ticket.close()
        self._granted[lane].clear()

    def _work(self, lane: int, index: int) -> list[Job]:
        run = self._runs[lane]
        return [job for job in run.jobs(run.units[index]) if run.needs_work(job)]

    async def _admit_next(self) -> None:
        if self.refused is not None:
            raise OutOfBudget
        index = self._admitted
        jobs = [(lane, job) for lane in range(len(self._runs)) for job in self._work(lane, index)]
        if jobs and not self._weights and len(self._runs) > 1:
            self._weights = [await typical_worst_case(run) for run in self._runs]
        work = [(lane, job, await worst_cases(self._runs[lane], job)) for lane, job in jobs]

        def price() -> list[float]:
            return [
                0.0 if lane in self._left else with_margins(self._runs[lane].folder.history, *worst)
                for lane, _, worst in work
            ]

        if any(lane not in self._left for lane, _ in jobs):
            try:
                tickets = await self.budget.admit(price, lambda: self.set_aside)
            except OutOfBudget:
                self.refused = sum(price())
                raise
            for (lane, job), ticket in zip(jobs, tickets, strict=True):
                if lane in self._left:
                    ticket.close()
                else:
                    self._granted[lane].setdefault(index, []).append((job, ticket))
        self._admitted += 1
