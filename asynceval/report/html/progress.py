"""How far each run has come, what it waits for, and how much of its quota and its budget it uses."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from asynceval.core.text import dollars, duration
from asynceval.report.html.facts import cost
from asynceval.report.html.grouping import Run
from asynceval.report.html.throughput import amounts, sharing_a_quota
from asynceval.store.manifest import EXPERIMENT

_MINUTE = 60
_QUIET_SECONDS = 120
_UNITS = {"rpm": "requests", "tpm": "input tokens", "output_tpm": "output tokens"}


@dataclass(frozen=True)
class State:
    word: str
    detail: str = ""


@dataclass(frozen=True)
class Meter:
    name: str
    text: str
    share: float | None
    """In percent of the limit, if there is one."""


@dataclass(frozen=True)
class Progress:
    everything: list[Run]
    """Of all benchmarks, since they share quotas and budgets."""
    now: float
    shown: Callable[[str], str] = str
    """Makes a message fit for the page."""

    def state(self, run: Run) -> State:
        activity, stop = run.files.activity, run.card["stop"]
        if stop:
            ended = stop["reason"] in ("finished", "precision") and run.card["complete"]
            return State("finished") if ended else State("stopped", stop["message"])
        if run.card["complete"]:
            return State("finished")
        quiet = self.now - activity.last_time
        if activity.waiting:
            since = f" No news for {duration(quiet)}." if quiet > _QUIET_SECONDS else ""
            return State("waiting", f"for {self.shown(activity.waiting)}.{since}")
        if quiet > _QUIET_SECONDS:
            return State("quiet", f"No news for {duration(quiet)}: it is waiting, or was killed.")
        return State("running")

    def meters(self, runs: list[Run]) -> list[Meter]:
        """The limits that any of `runs` is under."""
        folders: dict[Path, list[Run]] = {}
        for run in self.everything:
            path = run.data.path.resolve()
            folders.setdefault(path.parent if (path.parent / EXPERIMENT).exists() else path, []).append(run)
        budgets: dict[tuple[Path, float | None], list[Run]] = {}
        for folder, sharing in folders.items():  # The latest command's budget covers its whole folder.
            budget = max((run.data.invocation for run in sharing), key=lambda one: one["time"])["budget"]
            budgets.setdefault((Path() if budget is None else folder, budget), []).extend(sharing)
        meters = [
            _spend(folder, budget, sharing, alone=len(budgets) == 1)
            for (folder, budget), sharing in budgets.items()
            if set(sharing) & set(runs)
        ]
        for sharing in sharing_a_quota(self.everything):
            going = [run for run in sharing if self.state(run).word in ("running", "waiting")]
            if set(going) & set(runs):
                meters += self._rates(sharing, going[-1].data.invocation["quota"])
        return meters

    def _rates(self, runs: list[Run], quota: dict[str, float]) -> list[Meter]:
        recent = [
            attempt
            for run in runs
            for stretch in run.files.activity.stretches
            for attempt in takewhile(lambda one: one.time > self.now - _MINUTE, reversed(stretch.attempts))
        ]
        meters = []
        for name, unit in _UNITS.items():
            used, limit = sum(amounts(recent, name).values()), quota.get(name)
            if limit or name == "rpm":
                text = f"{used:,}{f' of {limit:,.0f}' if limit else ''} {unit} in the last minute"
                meters.append(Meter(runs[0].card["model"], text, 100 * used / limit if limit else None))
        return meters


def _spend(folder: Path, budget: float | None, runs: list[Run], *, alone: bool) -> Meter:
    spent = cost([run.card for run in runs])
    if budget is None:
        return Meter("Spending" if alone else "Spending without a budget", spent, None)
    share = 100 * sum(run.card["cost_usd"] for run in runs) / budget if budget else 100
    name = "Spending" if alone else f"Spending in {folder.name}"
    return Meter(name, f"{spent} of the {dollars(budget)} budget", share)
