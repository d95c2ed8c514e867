"""Runs the engine under a progress display, and turns signals into an orderly stop."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from asynceval.cli.output import notify
from asynceval.cli.progress import display
from asynceval.cli.status import INTERRUPTED
from asynceval.core.results import RunResults
from asynceval.core.settings import Config
from asynceval.core.text import counted
from asynceval.engine.evaluate import evaluate
from asynceval.engine.runner import Runner
from asynceval.engine.study import Variation, prepare

T = TypeVar("T")

TERMINATION_GRACE = 20
"""Seconds for requests in flight after SIGTERM, since a scheduler's SIGKILL tends to follow at 30."""


def run_study(config: Config, variations: Sequence[Variation] = ({},)) -> tuple[list[RunResults], bool]:
    """The results, and whether the user interrupted."""
    study = prepare(config, notify, variations)
    questions = counted(sum(map(len, study.selection.units)), "question")
    for spec in study.specs:
        notify(f"{spec.identity.label}: {questions}, in {spec.path}")
    return asyncio.run(supervise(lambda runner: evaluate(study, runner)))


async def supervise(job: Callable[[Runner], Awaitable[T]]) -> tuple[T, bool]:
    runner = Runner(notify)
    work = asyncio.ensure_future(job(runner))
    progress = asyncio.create_task(display(lambda: runner.progress))

    def stop(number: int) -> None:
        if runner.interrupted and number == getattr(signal, "SIGHUP", None):
            return  # A closing terminal sends it twice.
        if runner.interrupted or not runner.started:
            work.cancel()
            return
        runner.wind_down()
        notify("Stopping once the requests in flight finish. Press Ctrl-C again to stop at once.")
        if number != signal.SIGINT:
            asyncio.get_running_loop().call_later(TERMINATION_GRACE, work.cancel)

    with _signals(stop):
        try:
            await asyncio.wait([work])
        finally:
            progress.cancel()
            await asyncio.wait([progress])
    if work.cancelled():
        notify("Stopped. Every reply that arrived is kept, and the same command continues the run.")
        raise click.exceptions.Exit(INTERRUPTED)
    return work.result(), runner.interrupted


@contextmanager
def _signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Not loop.add_signal_handler, which Windows lacks."""
    loop = asyncio.get_running_loop()

    def on_signal(number: int, _: Any) -> None:
        loop.call_soon_threadsafe(handler, number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Not under nohup.
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
