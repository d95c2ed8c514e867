"""The Python API. `asynceval` exports these names; docs/python.md describes them."""

import asyncio
import logging
import os
import threading
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from asynceval.core.errors import UsageError
from asynceval.core.results import PassMark, RunResults
from asynceval.scoring.shapes import Scorecard

_log = logging.getLogger("asynceval")


class Run:
    """A run folder, as it stood when it was loaded."""

    def __init__(self, results: RunResults) -> None:
        self._results = results

    @property
    def path(self) -> Path:
        return self._results.path

    def score(self, *, pass_mark: str | None = None) -> Scorecard:
        """What `asynceval score --json` prints. `pass_mark`, such as ">=3", replaces the run's own."""
        from asynceval.scoring.scorecard import score_run

        return score_run(
            self._results, None if pass_mark is None else PassMark.of(self._results.grading, str(pass_mark))
        )

    def rows(self) -> list[dict[str, Any]]:
        """One for each question and trial, ready for `pandas.DataFrame`."""
        from asynceval.report.rows import result_rows

        return result_rows(self._results)

    def __repr__(self) -> str:
        return f"<Run {self._results.manifest['label']!r} in {str(self.path)!r}>"


def load_run(path: str | os.PathLike[str]) -> Run:
    """Opens a finished, interrupted or running folder. Needs no network, dataset or video."""
    from asynceval.store import read_run

    return Run(read_run(Path(path)))


async def run_async(
    task: str | None = None, *, config: str | os.PathLike[str] | None = None, **options: Any
) -> Run:
    """Evaluates one model, or continues its run. `options` are a config file's keys, and win over `config`.

    Bad input raises UsageError before anything is spent. A run that stops early still returns: see
    `score()["complete"]` and `score()["stop"]`. Notices go to the `asynceval` logger.
    """
    from asynceval.engine.configuration import build_config
    from asynceval.engine.planning import make_plans
    from asynceval.engine.runner import Runner

    settings = build_config(None if config is None else Path(config), {"task": task, **options})
    if len(settings.models) > 1:
        raise UsageError(
            "These settings list several models. Pick one with model=..., or use `asynceval run`."
        )
    plans = await asyncio.to_thread(make_plans, [settings], _warn)
    [results] = await Runner(_warn).run(plans, settings)
    if results.stop and results.stop["reason"] in ("budget", "error"):
        _warn(results.stop["message"])
    return Run(results)


def run(task: str | None = None, *, config: str | os.PathLike[str] | None = None, **options: Any) -> Run:
    """`run_async`, blocking. It has an event loop of its own, so it works in a notebook too.

    KeyboardInterrupt stops the run at once and leaves it resumable.
    """
    loop = asyncio.new_event_loop()
    work = loop.create_task(run_async(task, config=config, **options))
    ended: Future[None] = Future()

    def drive() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([work]))
        finally:
            ended.set_result(None)

    threading.Thread(target=drive, name="asynceval").start()
    try:
        while not ended.done():
            wait([ended], timeout=0.2)  # On Windows an endless wait cannot be interrupted.
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(work.cancel)
        ended.result()
        raise
    return work.result()


def _warn(message: str) -> None:
    from asynceval.core.text import printable

    _log.warning("%s", printable(message))
