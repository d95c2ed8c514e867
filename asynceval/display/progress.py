"""Shows a run's progress: live bars in a terminal or a notebook, and plain lines elsewhere."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from asynceval.core.text import counted, dollars, duration, printable
from asynceval.display.notebook import LiveOutput, in_notebook
from asynceval.engine.progress import Progress

REFRESH_SECONDS = 0.25
LINE_SECONDS = 10
RATE_SECONDS = 120
"""The rate is an average over this long, so that a quota's pauses do not swing the time left."""

Snapshot = Callable[[], Sequence[Progress]]
_terminal = threading.Lock()
"""Calls can run side by side in Python, and two sets of bars would draw over each other."""


class _Pace:
    def __init__(self, started: float, done: int) -> None:
        self._points = deque([(started, done)])

    def per_second(self, now: float, done: int) -> float:
        if done < self._points[-1][1]:  # The line has passed to another run, as between a check's stages.
            self._points.clear()
        self._points.append((now, done))
        while len(self._points) > 2 and now - self._points[1][0] > RATE_SECONDS:
            self._points.popleft()
        then, before = self._points[0]
        return (done - before) / (now - then) if now > then else 0.0


def describe(progress: Progress, per_second: float) -> str:
    facts = [f"{progress.done:,}/{progress.total:,} done", f"{60 * per_second:,.0f}/min"]
    if progress.scored:
        facts.append(f"score {100 * progress.worth / progress.scored:.1f}%")
    if progress.failed:
        facts.append(f"{progress.failed:,} failed")
    limited = f" ({progress.rate_limited:,} rate-limited)" if progress.rate_limited else ""
    facts.append(counted(progress.sent, "request") + limited)
    if progress.spent:
        facts.append(dollars(progress.spent))
    if progress.waiting_for == "budget":  # Money is not out: it is reserved for the requests under way.
        facts.append("paced by the budget")
    elif progress.waiting_for:
        facts.append(f"waiting for {progress.waiting_for}")
    if per_second and progress.done < progress.total:
        facts.append(f"{duration((progress.total - progress.done) / per_second)} left")
    return "  ".join(facts)


def by_model(runs: Sequence[Progress]) -> Sequence[Progress]:
    """A suite gets a line for each model. It has no score, which would mix the benchmarks."""
    if len({run.benchmark for run in runs}) < 2:
        return runs
    lines: dict[str, Progress] = {}
    for run in runs:
        line = lines.setdefault(run.model, Progress(run.model, 0))
        for name in ("total", "done", "done_before", "failed", "sent", "rate_limited", "spent"):
            setattr(line, name, getattr(line, name) + getattr(run, name))
        line.waiting_for = line.waiting_for or run.waiting_for
    return list(lines.values())


async def display(snapshot: Snapshot, console: Console, notify: Callable[[str], None]) -> None:
    """Runs until it is cancelled, as `bars` does."""
    await bars(snapshot, console)
    rows, next_line = _rows(snapshot), time.monotonic() + LINE_SECONDS / 5
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        described = rows()
        if time.monotonic() >= next_line:
            next_line = time.monotonic() + LINE_SECONDS
            for progress, facts in described:
                notify(f"{progress.label}: {facts}")


async def bars(snapshot: Snapshot, console: Console | None = None) -> None:
    """Returns at once where there is nothing to draw on."""
    rows, console = _rows(snapshot), console or Console(stderr=True, highlight=False)
    if in_notebook():
        with closing(LiveOutput()) as output:
            while True:
                await asyncio.sleep(2 * REFRESH_SECONDS)
                output.update(_table(rows()))
    if console.is_terminal and not console.is_dumb_terminal and _terminal.acquire(blocking=False):
        try:
            with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
                while True:
                    live.update(_table(rows()), refresh=True)
                    await asyncio.sleep(REFRESH_SECONDS)
        finally:
            _terminal.release()


def _rows(snapshot: Snapshot) -> Callable[[], list[tuple[Progress, str]]]:
    paces: dict[int, _Pace] = {}

    def rows() -> list[tuple[Progress, str]]:
        now, described = time.monotonic(), []
        for number, progress in enumerate(by_model(snapshot())):
            pace = paces.setdefault(number, _Pace(now - REFRESH_SECONDS, progress.done_before))
            described.append((progress, describe(progress, pace.per_second(now, progress.done))))
        return described

    return rows


def _table(rows: Sequence[tuple[Progress, str]]) -> Table:
    table = Table.grid()
    for progress, facts in rows:
        line = Table.grid(padding=(0, 2))
        line.add_row(ProgressBar(progress.total, progress.done, width=14), Text(facts))
        table.add_row(Text(printable(progress.label), style="bold", no_wrap=True))
        table.add_row(line)
    return table
