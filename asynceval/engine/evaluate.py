"""Carries out a study: opens its folders, keys its questions, and hands the runs to the runner."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack

from asynceval.core.collector import collector_paused
from asynceval.core.paths import cache_root
from asynceval.core.question import Source
from asynceval.core.records import Record
from asynceval.core.results import RunResults
from asynceval.core.settings import Config
from asynceval.engine.composer import Composer
from asynceval.engine.run import Enrolment, Run
from asynceval.engine.runner import Runner
from asynceval.engine.study import Study
from asynceval.media import MediaLibrary
from asynceval.store.history import History
from asynceval.store.manifest import add_to_experiment
from asynceval.store.writing import open_folder, writable

_HASHING = "Reading the videos to fingerprint them. This happens once for each file."


def media_library(config: Config, notify: Callable[[str], None] | None = None) -> MediaLibrary:
    return MediaLibrary(
        cache_root(config.cache_dir),
        limit_bytes=int(config.cache_gb * 1e9),
        workers=config.workers,
        ray=config.ray,
        notify=notify,
    )


async def evaluate(study: Study, runner: Runner, *, limit: int | None = None) -> list[RunResults]:
    """With a `limit` on the questions asked, a folder that had a selection keeps it for its score."""
    config = study.config
    async with AsyncExitStack() as stack:
        media = await stack.enter_async_context(media_library(config, runner.notify))
        folders = [stack.enter_context(open_folder(spec.path)) for spec in study.specs]
        before = [_standing(folder.history) for folder in folders]
        digests: dict[Source, str] = {}
        if not all(spec.viewing.blind for spec in study.specs):
            slow = asyncio.get_running_loop().call_later(3, runner.notify, _HASHING)
            try:
                found = await media.digests(study.selection.sources)
            finally:
                slow.cancel()
            digests = {source: value for source, value in found.items() if isinstance(value, str)}
        runs, enrolments = [], []
        for spec, folder in zip(study.specs, folders, strict=True):
            with collector_paused():
                seen = {} if spec.viewing.blind else digests
                enrolment = Enrolment(folder, spec.identity, study.selection, study.judging, seen)
            composer = Composer(study.task, spec.viewing, spec.party, media)
            run = Run(folder, enrolment.manifest, enrolment.units, spec.trials, study.judging, composer)
            unanswered = list(run.unanswered())
            await composer.check_limits(unanswered)
            composer.announce(unanswered)
            runs.append(run)
            enrolments.append(enrolment)
        for spec, run in zip(study.specs, runs, strict=True):
            enrolments.pop(0).commit(run, config, spec.deviations, runner.notify)
        elsewhere = _join_experiment(study)

        def spent() -> float:
            return elsewhere + sum(run.folder.history.spend.total for run in runs)

        await runner.work(runs, config, spent=spent, limit=limit)
        for folder, records in zip(folders, before if limit else (), strict=False):
            for record in records:
                folder.record(record)
        with collector_paused():
            return [run.results() for run in runs]


def _standing(history: History) -> list[Record]:
    return [record for record in (history.invocation, history.stop) if record]


def _join_experiment(study: Study) -> float:
    """Lists the runs in their experiment folder, if they have one. Returns what its other runs have cost."""
    out, ours = study.config.out, [spec.path for spec in study.specs]
    if out is None or out in ours:
        return 0.0
    with writable(out):
        add_to_experiment(out, ours)
    return study.spent_by_other_runs()
