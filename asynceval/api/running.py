"""The calls that make run folders, or quote them."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from asynceval.api.results import AnyPath, Experiment, Run
from asynceval.api.showing import shown, warn
from asynceval.core.blocking import run_blocking
from asynceval.core.errors import UsageError

if TYPE_CHECKING:
    from asynceval.core.results import RunResults
    from asynceval.core.settings import Config
    from asynceval.engine.plan import RunPlan
    from asynceval.engine.runner import Runner
    from asynceval.quotes.quote import Quote
    from asynceval.scoring.race import RaceResult

T = TypeVar("T")
Task: TypeAlias = AnyPath | Mapping[str, Any]
Tasks: TypeAlias = Task | Sequence[Task] | None
Notify: TypeAlias = Callable[[str], None]
Planned: TypeAlias = "tuple[list[RunPlan], Config]"


def run(task: str | None = None, *, config: AnyPath | None = None, **options: Any) -> Run:
    """Evaluates one model, or continues its run. `options` are a config file's keys, and win over `config`.

    Bad input raises UsageError before anything is spent. A run that stops early still returns: see
    `score()["complete"]` and `score()["stop"]`. Notices go to the `asynceval` logger. It works in a
    notebook too. KeyboardInterrupt stops the run at once and leaves it resumable.
    """
    return run_blocking(_carry_out(*_plan_one(task, config, options, warn)))[0]


async def run_async(task: str | None = None, *, config: AnyPath | None = None, **options: Any) -> Run:
    """`run`, on the caller's event loop. Cancel it to stop."""
    return (await _carry_out(*await _off_the_loop(partial(_plan_one, task, config, options))))[0]


def run_suite(
    tasks: Tasks = None,
    *,
    config: AnyPath | None = None,
    ablate: bool | Sequence[str] = False,
    sweep: Sequence[int] = (),
    **options: Any,
) -> Experiment:
    """`run`, for any number of tasks and models under one budget. A task is a name, or a `[[tasks]]` table.

    `ablate` adds all ablations, or the named ones, to a baseline. `sweep` runs at each of these frame counts.
    """
    return run_blocking(_carry_out(*_plan_suite(tasks, config, ablate, sweep, options, warn)))


async def run_suite_async(
    tasks: Tasks = None,
    *,
    config: AnyPath | None = None,
    ablate: bool | Sequence[str] = False,
    sweep: Sequence[int] = (),
    **options: Any,
) -> Experiment:
    """`run_suite`, on the caller's event loop. Cancel it to stop."""
    return await _carry_out(*await _off_the_loop(partial(_plan_suite, tasks, config, ablate, sweep, options)))


def run_race(task: str | None = None, *, config: AnyPath | None = None, **options: Any) -> "RaceResult":
    """What `asynceval race --json` prints: the best of the models in `model`. The same call continues it."""
    from asynceval import race
    from asynceval.report.terminal.race import race_view
    from asynceval.scoring.race import race_result

    suite = _suite(task, config, options, warn)
    job = partial(race.run_race, race.race_plans(suite, warn), suite[0], progress=[])
    standings, runs = run_blocking(_with_progress(job))
    _warn_of_stops(runs)
    return shown(race_result(standings, runs), race_view)


def plan(
    tasks: Tasks = None,
    *,
    config: AnyPath | None = None,
    ablate: bool | Sequence[str] = False,
    sweep: Sequence[int] = (),
    probe: bool = False,
    **options: Any,
) -> "Quote":
    """What `asynceval plan --json` prints for the same `run_suite`. It sends nothing unless `probe`."""
    from asynceval.display.quote import quote_view
    from asynceval.quotes import quote

    plans, settings = _plan_suite(tasks, config, ablate, sweep, options, warn)
    if probe:
        run_blocking(_with_progress(partial(quote.probe, plans, settings)))
    return shown(run_blocking(quote.quote(plans, settings, warn)), quote_view)


def resume(folder: AnyPath, **options: Any) -> Experiment:
    """Continues a run, an experiment or a race from the settings that it stores, which `options` replace."""
    from asynceval import race
    from asynceval.api.questions import refuse_questions
    from asynceval.config.stored import stored_suite
    from asynceval.engine.planning import resume_plans

    refuse_questions(options)
    if isinstance(options.get("task"), str | Path):
        options["task"] = [options["task"]]
    configs = stored_suite(Path(folder), options, warn)
    if stored := race.stored_race(Path(folder)):
        configs = race.entrants(stored, configs, options.get("sample"))
    plans, settings = resume_plans(configs, warn), next(iter(configs.values()))
    if not stored:
        return run_blocking(_carry_out(plans, settings))
    return _experiment(run_blocking(_with_progress(partial(race.run_race, plans, settings, progress=[])))[1])


def _suite(tasks: Tasks, config: AnyPath | None, options: dict[str, Any], notify: Notify) -> list["Config"]:
    from asynceval.api.questions import with_questions_saved
    from asynceval.config.building import build_suite

    notes = list[str]()
    given = with_questions_saved(options | ({} if tasks is None else {"task": tasks}))
    suite = build_suite(None if config is None else Path(config), given, notes=notes)
    for note in notes:
        notify(note)
    return suite


def _plan_one(task: str | None, config: AnyPath | None, options: dict[str, Any], notify: Notify) -> Planned:
    from asynceval.engine.planning import make_plans

    first, *others = _suite(task, config, options, notify)
    if others:
        raise UsageError("These settings list several tasks. Name one, or use `run_suite`.")
    if len(first.models) > 1:
        raise UsageError("These settings list several models. Pick one with model=..., or use `run_suite`.")
    return make_plans([first], notify), first


def _plan_suite(
    tasks: Tasks,
    config: AnyPath | None,
    ablate: bool | Sequence[str],
    sweep: Sequence[int],
    options: dict[str, Any],
    notify: Notify,
) -> Planned:
    from asynceval.engine.planning import ablations, frame_counts, make_plans

    if ablate and sweep:
        raise UsageError("Give `ablate` or `sweep`, not both. Two calls can share one `out` folder.")
    only = () if isinstance(ablate, bool) else [ablate] if isinstance(ablate, str) else ablate
    variations = ablations(only) if ablate else frame_counts(sweep) if sweep else [{}]
    suite = _suite(tasks, config, options, notify)
    return make_plans(suite, notify, variations), suite[0]


async def _off_the_loop(planning: Callable[[Notify], Planned]) -> Planned:
    """A thread cannot be cancelled, but hashing and downloads give notices, and it ends at the next."""
    abandoned = threading.Event()

    def notify(message: str) -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError
        warn(message)

    try:
        return await asyncio.to_thread(planning, notify)
    finally:
        abandoned.set()


async def _carry_out(plans: list["RunPlan"], settings: "Config") -> Experiment:
    return _experiment(await _with_progress(lambda runner: runner.run(plans, settings)))


def _experiment(runs: Sequence["RunResults"]) -> Experiment:
    _warn_of_stops(runs)
    return Experiment(map(Run, runs))


def _warn_of_stops(runs: Sequence["RunResults"]) -> None:
    stops = (run.stop for run in runs if run.stop and run.stop["reason"] in ("budget", "error"))
    for message in dict.fromkeys(stop["message"] for stop in stops):
        warn(message)


async def _with_progress(job: Callable[["Runner"], Awaitable[T]]) -> T:
    from asynceval.display.progress import bars
    from asynceval.engine.runner import Runner

    runner = Runner(warn)
    showing = asyncio.create_task(bars(lambda: runner.progress))
    try:
        return await job(runner)
    finally:
        showing.cancel()
        await asyncio.wait([showing])
