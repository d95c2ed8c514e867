"""Results go to standard output, and everything else to standard error."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NoReturn, TypeVar

import click
import orjson
from rich.console import Console, RenderableType
from rich.text import Text

from asynceval.cli.status import COMPLETE, INCOMPLETE, INTERRUPTED
from asynceval.core.results import MISSING, RunResults
from asynceval.core.text import counted, printable

T = TypeVar("T")


class _Messages(Console):
    """Falls silent if its pipe, terminal or disk fails. Paid replies must not be lost over a message."""

    def _write_buffer(self) -> None:
        try:
            super()._write_buffer()
        except OSError:
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        self.quiet = True
        with suppress(OSError):  # Or Python would report the failed flush as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


@cache
def messages() -> Console:
    return _Messages(stderr=True, highlight=False)


def notify(message: str) -> None:
    messages().print(Text(printable(message)), soft_wrap=True)


def show(result: T, view: Callable[[T], RenderableType], *, as_json: bool = False) -> None:
    if as_json:
        click.echo(orjson.dumps(result, option=orjson.OPT_INDENT_2))
        return
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 100)
    console.print(view(result))
    console.print()


def conclude(runs: Sequence[RunResults], *, interrupted: bool = False) -> NoReturn:
    """Says last why a run is not complete, and exits with the status for it."""
    reasons: dict[str, list[RunResults]] = {}
    for run in runs:
        if reason := _why_incomplete(run):
            reasons.setdefault(reason, []).append(run)
    for reason, alike in reasons.items():
        notify(reason if len(alike) == len(runs) else f"{_named(alike, runs)}: {reason}")
    raise click.exceptions.Exit(INTERRUPTED if interrupted else INCOMPLETE if reasons else COMPLETE)


def _named(some: Sequence[RunResults], runs: Sequence[RunResults]) -> str:
    """A model's name alone stands for all its runs."""
    theirs, uses = (Counter(run.manifest["label"] for run in group) for group in (some, runs))
    names = (
        label if theirs[label] == uses[label] else f"{label} on {run.manifest['layout']['title']}"
        for run in some
        for label in [run.manifest["label"]]
    )
    return ", ".join(dict.fromkeys(names))


def _why_incomplete(run: RunResults) -> str | None:
    from asynceval.scoring.failures import failures

    if run.stop and run.stop["reason"] in ("budget", "error", "interrupted"):
        return run.stop["message"]
    if not (missing := sum(result.outcome in MISSING for result in run.results)):
        return None
    fixes = [one["fix"] for one in failures(run.results)] or [None]
    advice = " ".join(dict.fromkeys(fix or "The same command asks again." for fix in fixes))
    return f"No score yet for {counted(missing, 'question')}. {advice}"
