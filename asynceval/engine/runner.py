"""The one runner: takes plans of any benchmarks and lengths, and works until each can go no further."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any

from asynceval.core.collector import collector_paused, collector_relaxed
from asynceval.core.errors import Halted, RunStopped
from asynceval.core.paths import cache_root
from asynceval.core.question import Question
from asynceval.core.records import StopRecord
from asynceval.core.reply import Failure
from asynceval.core.request import Text
from asynceval.core.results import RunResults
from asynceval.core.settings import Invocation
from asynceval.engine.batching import Batchers
from asynceval.engine.budget import SILENCE_SECONDS, Admission, Budget, OutOfBudget, Ticket
from asynceval.engine.plan import RunPlan
from asynceval.engine.planning import media_library
from asynceval.engine.progress import Progress, opening_notices
from asynceval.engine.reuse import Reuse, reusing
from asynceval.engine.run import Execution, Shared, take_free_steps
from asynceval.media import MediaLibrary
from asynceval.pool import Pools
from asynceval.providers.base import Dimension
from asynceval.providers.hosted import HostedModel
from asynceval.store.history import History
from asynceval.store.journal import RESERVE_BYTES
from asynceval.store.manifest import add_to_experiment, read_experiment
from asynceval.store.placing import check_continues
from asynceval.store.questions import Entry, to_row
from asynceval.store.reading import assemble, read_run
from asynceval.store.writing import RunFolder, locked, open_folder, writable

JUDGE_TRIAL_SECONDS = 60


class Runner:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self.notify = notify
        self.started = False
        self.interrupted = False
        self._executions: list[Execution] = []
        self._pools: Pools | None = None
        self._asides: list[asyncio.Task[object]] = []

    @property
    def progress(self) -> list[Progress]:
        return [execution.tracker.progress for execution in self._executions]

    def reported_limits(self, model: HostedModel) -> Mapping[Dimension, float]:
        """The quota that the model's replies named in the latest `run`."""
        return self._pools.pool(model.provider).reported_limits if self._pools else {}

    def wind_down(self) -> None:
        """Sends nothing more, and lets the requests in flight finish. Cancel `run` to stop at once."""
        self.interrupted = True
        for execution in self._executions:
            execution.close("model", "judge")
        if self._pools:
            self._pools.halt()
        for aside in self._asides:
            aside.cancel()

    async def run(
        self,
        plans: Sequence[RunPlan],
        invocation: Invocation,
        most_requests: float = math.inf,
        pools: Pools | None = None,
    ) -> list[RunResults]:
        """A caller that gives `pools` keeps their quotas and uploads from one call to the next."""
        keeps_uploads = pools is not None
        self._executions = []
        async with AsyncExitStack() as stack:
            media = await stack.enter_async_context(media_library(invocation, self.notify))
            folders, reuse = await self._open(plans, invocation, media, stack)
            alone = len(plans) == 1
            ours = {plan for plan, folder in folders.items() if self._enter(plan, folder, alone=alone)}
            self.started = True
            stack.enter_context(collector_relaxed())
            self._pools = pools = pools or await stack.enter_async_context(self.pools_for(plans, invocation))
            batchers = await stack.enter_async_context(aclosing(Batchers(pools, invocation, self.notify)))
            collecting = (batchers.collect_earlier(folder, plan.models) for plan, folder in folders.items())
            uncollected = await self._aside(*collecting)
            spent = sum(folder.history.spend.total - plan.uncounted for plan, folder in folders.items())
            budget = Budget(invocation.budget, spent + spent_by_other_runs(plans, invocation), most_requests)
            shared = Shared(media, pools, batchers, budget, Admission(budget, media), reuse, self.notify)
            for (plan, folder), error in zip(folders.items(), uncollected, strict=True):
                take_free_steps(plan, folder, reuse)
                await shared.admission.join(plan, folder)
                self._executions.append(execution := Execution(plan, folder, shared))
                if isinstance(error, RunStopped):
                    execution.stall(error)
            stops = await self._work(shared, ours)
            done = all(one.tracker.finished and one.plan.purpose == "run" for one in self._executions)
            if done and not (self.interrupted or keeps_uploads):
                await self.delete_uploads(plans, pools)
            with collector_paused():
                return [_results(plan, folder, stops[plan]) for plan, folder in folders.items()]

    def pools_for(self, plans: Sequence[RunPlan], invocation: Invocation) -> Pools:
        owner = " ".join(sorted({str((plan.experiment or plan.path).resolve()) for plan in plans}))
        return Pools(cache_root(invocation.cache_dir), self.notify, owner=owner)

    async def delete_uploads(self, plans: Sequence[RunPlan], pools: Pools) -> None:
        """They are kept for as long as a run may be resumed."""
        prompters = filter(None, (plan.prompter for plan in plans))
        senders = {prompter.model for prompter in prompters if prompter.viewing.input == "video"}
        await self._aside(*(pools.pool(model.provider).delete_uploads() for model in senders))

    async def _open(
        self, plans: Sequence[RunPlan], invocation: Invocation, media: MediaLibrary, stack: AsyncExitStack
    ) -> tuple[dict[RunPlan, RunFolder], Reuse]:
        """Takes the locks, and makes the last checks that can refuse the command."""
        experiments = {plan.experiment for plan in plans if plan.experiment}
        for experiment in experiments if invocation.budget is not None else ():
            stack.enter_context(locked(experiment))  # Two processes could each spend the whole budget.
        reserve = max(RESERVE_BYTES // len(plans), 1 << 20)
        folders = {plan: stack.enter_context(open_folder(plan.path, reserve)) for plan in plans}
        reuse = stack.enter_context(reusing(folders, invocation.reuse, self.notify))
        for plan, folder in folders.items():
            check_continues(plan.manifest, plan.path)  # Again, now that no other process can change it.
            await plan.check_limits(folder.history, media)
        for experiment in experiments:
            with writable(experiment):
                add_to_experiment(experiment, [plan.path for plan in plans if plan.experiment == experiment])
        return folders, reuse

    def _enter(self, plan: RunPlan, folder: RunFolder, *, alone: bool) -> bool:
        """Writes the plan into its folder. Returns whether the folder's score now goes by it."""
        if plan.purpose == "audit":
            folder.record({"type": "audit", "time": time.time(), "grading": plan.graders.record})
        if plan.purpose != "run" and folder.history.invocation:
            return False
        for notice in opening_notices(plan, folder, alone=alone):
            self.notify(notice)
        folder.describe(plan.manifest, (_row(plan, entry) for entry in plan.entries))
        folder.record(plan.invocation | {"time": time.time()})
        return True

    async def _work(self, shared: Shared, ours: set[RunPlan]) -> dict[RunPlan, StopRecord]:
        executions, pools, budget = self._executions, shared.pools, shared.budget
        watching = asyncio.create_task(self._watch(shared.admission))
        try:
            if self.interrupted:
                self.wind_down()
            judges = dict.fromkeys(
                (one.plan.graders.judge, one.plan.graders.record["grader"]) for one in executions
            )
            await self._aside(
                *(self._try_judge(judge, name, pools, budget) for judge, name in judges if judge)
            )
            # One run's crash must not cancel another's paid requests, nor reach the user wrapped in a group.
            for ending in await asyncio.gather(*(one.work() for one in executions), return_exceptions=True):
                if ending is not None:
                    raise ending
        except asyncio.CancelledError:
            self.interrupted = True
            raise
        finally:
            watching.cancel()
            stops = {one.plan: one.stop_record(interrupted=self.interrupted) for one in executions}
            for one in executions:
                if one.plan in ours:
                    one.folder.record(stops[one.plan])
        return stops

    async def _watch(self, admission: Admission) -> None:
        while True:
            await asyncio.sleep(1)
            for plan in admission.pass_silent_runs():
                self.notify(
                    f"{plan.manifest['label']} on {plan.manifest['layout']['title']} has finished no "
                    f"question for {SILENCE_SECONDS} s. Its share of the budget is kept; the others go on."
                )
            trying_judges = not all(aside.done() for aside in self._asides)
            for execution in self._executions:
                execution.tracker.note_wait("the judge's trial" if trying_judges else execution.waiting_for)

    async def _aside(self, *steps: Coroutine[Any, Any, object]) -> Sequence[object]:
        """Steps outside the questions, which winding down may cut short."""
        self._asides = [asyncio.create_task(step) for step in steps]
        endings = await asyncio.gather(*self._asides, return_exceptions=True)
        for ending in endings:
            if isinstance(ending, Exception) and not isinstance(ending, RunStopped):
                raise ending
        return endings

    async def _try_judge(self, judge: HostedModel, name: str | None, pools: Pools, budget: Budget) -> None:
        """One small request, so that a judge that cannot work is found before any answer is paid for."""
        users = [
            one
            for one in self._executions
            if (one.plan.graders.judge, one.plan.graders.record["grader"]) == (judge, name)
        ]
        if any(
            one.plan.purpose != "probe" and one.plan.graders.judge_ids & one.folder.history.working_graders
            for one in users
        ):
            return
        trials = (
            (one, ask.entry.question, *found)
            for one in users
            if one.is_open and one.plan.graders.judge_ids
            for ask in replace(one.plan, purpose="run").asks(one.folder.history)
            for found in one.plan.graders.judge_requests(ask.entry.question, ask.entry.question.answer)
        )
        if (trial := next(trials, None)) is None:
            return
        execution, question, grader_id, request = trial
        budget.set_working(ticket := Ticket(), True)
        paid = execution.judging(question, f"0:{grader_id}:check", grader_id, request, ticket)
        try:
            deadline = min(JUDGE_TRIAL_SECONDS, judge.settings.patience)
            result = await pools.pool(judge.provider).ask(request, paid, deadline=deadline)
            if isinstance(result, Failure):
                raise RunStopped(f"It failed a trial request: {result.message.rstrip('.')}.")
            if result.status == "truncated":
                raise RunStopped("Its verdict was cut off: raise --judge-max-output-tokens.")
        except RunStopped as error:
            for one in users:
                if one.plan.graders.judge_ids:
                    one.stall(RunStopped(f"The judge cannot be used, so the model was not asked. {error}"))
        except (OutOfBudget, Halted):
            pass
        finally:
            paid.abandon()
            budget.close(ticket)


def spent_by_other_runs(plans: Sequence[RunPlan], invocation: Invocation) -> float:
    """A budget covers the whole of an experiment folder, whichever of its runs this command continues."""
    if invocation.budget is None:
        return 0.0
    listed = {
        path
        for experiment in {plan.experiment for plan in plans}
        if experiment
        for path in read_experiment(experiment)
    }
    return sum(History.read(path).spend.total for path in listed - {plan.path for plan in plans})


def _row(plan: RunPlan, entry: Entry) -> dict[str, Any]:
    question = entry.question
    before = (
        plan.prompter.preamble(question)
        if plan.prompter and (question.examples or question.subtitles)
        else ()
    )
    text = "\n\n".join(part.text for part in before if isinstance(part, Text))
    return to_row(entry, plan.task.prompt(question), entry.digests, text)


def _results(plan: RunPlan, folder: RunFolder, stop: StopRecord) -> RunResults:
    if plan.purpose != "run":
        return replace(
            read_run(plan.path, plan.graders.record if plan.purpose == "audit" else None), stop=stop
        )
    unselected = {
        name: Entry(Question(id=name, text="", answer=""), request, "")
        for name, request in plan.earlier_requests.items()
    }
    entries = unselected | {entry.question.id: entry for entry in plan.entries}
    return assemble(plan.path, plan.manifest, folder.history, entries, None)
