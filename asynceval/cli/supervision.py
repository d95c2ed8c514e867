"""Runs the engine under a progress display, and turns signals into an orderly stop."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from asynceval.cli.output import messages, notify
from asynceval.cli.status import INTERRUPTED
from asynceval.core.results import RunResults
from asynceval.core.settings import Invocation
from asynceval.core.text import counted, dollars
from asynceval.display.progress import display
from asynceval.engine.plan import RunPlan
from asynceval.engine.progress import Progress
from asynceval.engine.runner import Runner, spent_by_other_runs

T = TypeVar("T")

_RUNS_NAMED = 8
TERMINATION_GRACE = 20
"""Seconds for requests in flight after SIGTERM, since a scheduler's SIGKILL tends to follow at 30."""


def run_plans(plans: Sequence[RunPlan], invocation: Invocation) -> tuple[list[RunResults], bool]:
    """The results, and whether the user interrupted."""
    announce(plans)

    async def work(runner: Runner) -> list[RunResults]:
        runs = await runner.run(plans, invocation)
        report_spending(plans, runner.progress, runs, invocation)
        return runs

    return asyncio.run(supervise(work))


def announce(plans: Sequence[RunPlan], qualifier: str = "") -> None:
    for plan in plans[:_RUNS_NAMED]:
        name = f"{plan.manifest['label']} on {plan.manifest['layout']['title']}"
        size = sum(not entry.question.rotation_of for entry in plan.entries)
        orders = f" in {len(plan.entries):,} orders of their options" * (size < len(plan.entries))
        notify(f"{name}: {qualifier}{counted(size, 'question')}{orders}, saved in {plan.path}")
    if plans[_RUNS_NAMED:]:
        notify(f"And {counted(len(plans) - _RUNS_NAMED, 'more run')}, in {plans[-1].path.parent}")


def report_spending(
    plans: Sequence[RunPlan], progress: Sequence[Progress], runs: Sequence[RunResults], invocation: Invocation
) -> None:
    """The total is the one that the budget goes by."""
    sent, now = sum(one.sent for one in progress), sum(one.spent for one in progress)
    total = sum(run.spend.total for run in runs) + spent_by_other_runs(plans, invocation)
    words = f"Sent {counted(sent, 'request')}" + (f" for {dollars(now)}" if now else "")
    if dollars(total) != dollars(now):
        words += f". Spent in all: {dollars(total)}"
    words += (
        "." if invocation.budget is None or not total else f", of a budget of {dollars(invocation.budget)}."
    )
    if unsettled := sum(run.spend.unsettled for run in runs):
        words += f" That includes {dollars(unsettled)}, the worst case of requests whose bill is unknown."
    notify(words)


async def supervise(
    job: Callable[[Runner], Awaitable[T]], to_continue: str = "the same command continues the run"
) -> tuple[T, bool]:
    runner = Runner(notify)
    work = asyncio.ensure_future(job(runner))
    progress = asyncio.create_task(display(lambda: runner.progress, messages(), notify))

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
        notify(f"Stopped. Every reply that arrived is kept, and {to_continue}.")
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
