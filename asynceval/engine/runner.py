"""The one runner: takes open runs that share pools and a budget, and works until each can go no further."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any

from asynceval.core.collector import collector_relaxed
from asynceval.core.errors import Halted, RunStopped
from asynceval.core.paths import cache_root
from asynceval.core.records import StopRecord
from asynceval.core.reply import Failure
from asynceval.core.settings import Config
from asynceval.core.text import dollars
from asynceval.engine.admission import Admission
from asynceval.engine.batching import Batcher, open_batches
from asynceval.engine.budget import Budget, OutOfBudget, Ticket
from asynceval.engine.errand import Dispatcher, judge_exchange
from asynceval.engine.lane import Lane
from asynceval.engine.party import Party
from asynceval.engine.run import Run
from asynceval.engine.watch import Progress
from asynceval.pool import Pools


class Runner:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self.notify = notify
        self.started = False
        self.interrupted = False
        self.stops: list[StopRecord] = []
        """How each run of the latest `work` ended."""
        self._lanes: list[Lane] = []
        self._pools: Pools | None = None
        self._asides: list[asyncio.Task[None]] = []

    @property
    def progress(self) -> list[Progress]:
        return [lane.watch.progress for lane in self._lanes]

    def wind_down(self) -> None:
        """Sends nothing more, and lets the requests in flight finish. Cancel `work` to stop at once."""
        self.interrupted = True
        for lane in self._lanes:
            lane.close("model", "judge")
        if self._pools:
            self._pools.halt()
        for aside in self._asides:
            aside.cancel()

    async def work(
        self,
        runs: Sequence[Run],
        config: Config,
        *,
        spent: Callable[[], float] | None = None,
        limit: int | None = None,
        record_stop: bool = True,
    ) -> None:
        budget = Budget(config.budget, spent or (lambda: sum(run.folder.history.spend.total for run in runs)))
        admission = Admission(runs, budget)
        self.started = True
        async with AsyncExitStack() as stack:
            stack.enter_context(collector_relaxed())
            self._pools = pools = await stack.enter_async_context(
                Pools(cache_root(config.cache_dir), self.notify)
            )
            try:
                stalled = await self._collect_batches(runs, pools, config)
                self._lanes = [Lane(n, run, admission, config, self.notify) for n, run in enumerate(runs)]
                for lane in self._lanes:
                    self._connect(lane, pools, config, stack)
                    if stalled:
                        lane.stall(stalled, "judge")
                if self.interrupted:
                    self.wind_down()
                await self._aside(self._try_judge(pools, budget, always=limit is not None))
                async with asyncio.TaskGroup() as group:
                    for lane in self._lanes:
                        group.create_task(lane.work(limit))
                if limit is None and not self.interrupted:
                    await self._aside(self._delete_uploads(pools))
            except asyncio.CancelledError:
                self.interrupted = True
                raise
            finally:
                self.stops = [self._stop(lane, admission) for lane in self._lanes]
                for lane, stop in zip(self._lanes, self.stops, strict=True):
                    if record_stop:
                        lane.run.folder.record(stop)

    async def _aside(self, step: Coroutine[Any, Any, None]) -> None:
        """A step outside the lanes, which winding down may cut short."""
        self._asides = [task := asyncio.create_task(step)]
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        if not task.cancelled():
            task.result()

    async def _collect_batches(self, runs: Sequence[Run], pools: Pools, config: Config) -> RunStopped | None:
        """With or without --batch now: what an earlier batch bought must not be bought again."""

        async def collect() -> None:
            for run in runs:
                for party in (run.composer and run.composer.party, run.judging.judge):
                    if party and party.provider.batches and open_batches(run.folder):
                        batcher = self._batcher(run, party, pools, config, lambda: False)
                        await batcher.collect_earlier(abandon=config.abandon_batches)
                for name in {attempts[0]["sent_to"] for attempts in open_batches(run.folder).values()}:
                    self.notify(
                        f"A batch sent to {name} stays open, counted as spent. A run with it collects it."
                    )

        try:
            await self._aside(collect())
        except RunStopped as error:
            return error
        return None

    def _batcher(
        self, run: Run, party: Party, pools: Pools, config: Config, more_coming: Callable[[], bool]
    ) -> Batcher:
        return Batcher(
            run.folder,
            party,
            pools.pool(party.provider),
            poll=config.batch_poll,
            more_coming=more_coming,
            notify=self.notify,
        )

    def _connect(self, lane: Lane, pools: Pools, config: Config, stack: AsyncExitStack) -> None:
        def dispatcher(party: Party) -> Dispatcher:
            if not party.batch:
                return pools.pool(party.provider)
            batcher = self._batcher(
                lane.run, party, pools, config, lambda: lane.desk.at_stage["preparing"] > 0
            )
            stack.push_async_callback(batcher.close)
            return batcher

        if lane.run.composer:
            lane.desk.model = dispatcher(lane.run.composer.party)
        if lane.run.judging.judge:
            lane.desk.judge = dispatcher(lane.run.judging.judge)

    async def _try_judge(self, pools: Pools, budget: Budget, *, always: bool) -> None:
        """One small request, so that a judge that cannot work is found before any answer is paid for."""
        for lane in self._lanes:
            run, judging = lane.run, lane.run.judging
            grader = judging.grading["grader"]
            if lane.desk.closed or not judging.judge:
                continue
            if not always and any(
                grader in other.run.folder.history.working_graders for other in self._lanes
            ):
                return
            if question := next(filter(judging.may_ask_judge, run.unanswered()), None):
                break
        else:
            return
        assert judging.judge
        ticket = Ticket(budget)
        ticket.resume()
        request, exchange = judge_exchange(
            run, budget, ticket, question, question.answer, f"0:{grader}:check"
        )
        try:
            result = await pools.pool(judging.judge.provider).ask(request, exchange)
            if isinstance(result, Failure):
                self.notify(
                    f"The judge failed a trial request: {result.message.rstrip('.')}. "
                    "Replies can be judged later."
                )
            elif result.status == "truncated":
                raise RunStopped("Its verdict was cut off: raise --judge-max-output-tokens.")
        except RunStopped as error:
            why = judging.judge.with_flags(str(error))
            for lane in self._lanes:
                lane.stall(
                    RunStopped(f"The judge cannot be used, so the model was not asked. {why}"), "judge"
                )
        except (OutOfBudget, Halted):
            pass
        finally:
            exchange.abandon()
            ticket.close()

    async def _delete_uploads(self, pools: Pools) -> None:
        """Uploads are kept for as long as a run may be resumed."""
        if all(lane.watch.finished for lane in self._lanes):
            for composer in (lane.run.composer for lane in self._lanes):
                if composer and composer.viewing.input == "video":
                    await pools.pool(composer.party.provider).delete_uploads()

    def _stop(self, lane: Lane, admission: Admission) -> StopRecord:
        stop: StopRecord = {"type": "stop", "time": time.time(), "reason": "finished", "message": ""}
        try:
            lane.run.folder.check_writable()
        except RunStopped as error:
            stop["reason"], stop["message"] = "error", str(error)  # Even if all was asked: not all was kept.
            return stop
        if (units := lane.watch.precise_at) is not None:
            stop["questions"] = sum(map(len, lane.run.units[:units]))
            stop["reason"] = "precision"
            stop["message"] = (
                f"The score reached the precision asked for after {stop['questions']:,} questions."
            )
        elif lane.watch.finished:
            pass
        elif self.interrupted:
            stop["reason"], stop["message"] = (
                "interrupted",
                "Interrupted. The same command continues the run.",
            )
        elif lane.error:
            stop["reason"], stop["message"] = "error", str(lane.error)
        elif lane.out_of_budget:
            stop["reason"], stop["message"] = "budget", _budget_message(admission)
        else:
            stop["reason"], stop["message"] = "interrupted", "Stopped early. `asynceval run` continues it."
        return stop


def _budget_message(admission: Admission) -> str:
    budget = admission.budget
    kept = f", {dollars(aside)} is kept for a model that stalled" if (aside := admission.set_aside) else ""
    needs = f"could cost up to {dollars(admission.refused)}" if admission.refused else "might not fit"
    return (
        f"The budget of {dollars(budget.cap)} is reached: {dollars(budget.spent())} is spent{kept}, "
        f"and the next step {needs}. Raise --budget to continue."
    )
