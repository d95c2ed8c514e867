"""Requests and tokens per minute against the quota, read from the journals."""

import math
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from asynceval.report.html.axes import Axis, linear_axis
from asynceval.report.html.grouping import Benchmark, Run
from asynceval.store import read_records

_MOST_BINS = 60
_LEAST_PER_BIN = 8
"""Requests, on average. With fewer, one request more or less would look like a surge."""
_TOKEN_QUOTAS = {"tpm": "input", "output_tpm": "output"}


@dataclass(slots=True)
class Attempt:
    time: float
    outcome: str = "other"
    usage: dict[str, int] = field(default_factory=dict)


@dataclass
class Stretch:
    """A time in which requests were going out, under one quota."""

    quota: dict[str, float]
    attempts: list[Attempt] = field(default_factory=list)
    start: float = math.inf
    end: float = -math.inf

    def add(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        self.start, self.end = min(self.start, attempt.time), max(self.end, attempt.time)


@dataclass(frozen=True)
class Bin:
    start: float
    end: float
    """Seconds of sending, without the pauses between stretches."""
    rates: dict[str, float]
    """Per minute, by series, in the order they are stacked."""
    quota: float | None

    @property
    def layers(self) -> list[tuple[str, float, float]]:
        """Each series with its bottom and top."""
        tops = list(accumulate(self.rates.values()))
        return [layer for layer in zip(self.rates, [0, *tops], tops, strict=False) if layer[2] > layer[1]]


@dataclass(frozen=True)
class Plot:
    title: str
    bins: list[Bin]

    @property
    def axis(self) -> Axis:
        return linear_axis(1.05 * max(sum(bin.rates.values()), bin.quota or 0) for bin in self.bins)

    @property
    def quotas(self) -> list[float]:
        return list(dict.fromkeys(bin.quota for bin in self.bins if bin.quota))


@dataclass(frozen=True)
class Timeline:
    runs: list[Run]
    plots: list[Plot]
    time_axis: Axis
    restarts: list[float]
    outcomes: dict[str, int]


def timelines(benchmark: Benchmark) -> list[Timeline]:
    """One for each model and address: its runs draw on one quota, so only their sum can be held to it."""
    sharing: dict[tuple[str, ...], list[Run]] = {}
    for run in benchmark.runs:
        sharing.setdefault((run.card["model"], *run.data.invocation["base_urls"]), []).append(run)
    return [timeline for runs in sharing.values() if (timeline := _timeline(runs))]


def _timeline(runs: list[Run]) -> Timeline | None:
    folders = {run.data.path: run for run in runs}
    stretches = _merged([stretch for run in folders.values() for stretch in _read_stretches(run)])
    attempts = [attempt for stretch in stretches for attempt in stretch.attempts]
    seconds = sum(stretch.end - stretch.start for stretch in stretches)
    if seconds <= 0:
        return None
    width = seconds / min(_MOST_BINS, max(1, len(attempts) // _LEAST_PER_BIN))
    plots = {"rpm": Plot("Requests per minute", [])} | {
        quota: Plot(f"{kind.capitalize()} tokens per minute", [])
        for quota, kind in _TOKEN_QUOTAS.items()
        if any(quota in stretch.quota for stretch in stretches)
    }
    clock, starts = 0.0, []
    for stretch in stretches:
        starts.append(clock)
        step, parts = _split(stretch, width)
        for part in parts:
            for quota, plot in plots.items():
                rates = {name: 60 * amount / step for name, amount in _amounts(part, quota).items()}
                plot.bins.append(Bin(clock, clock + step, rates, stretch.quota.get(quota)))
            clock += step
    return Timeline(runs, list(plots.values()), _time_axis(clock), starts[1:], _amounts(attempts, "rpm"))


def _read_stretches(run: Run) -> list[Stretch]:
    """One for each invocation. The judge has its own quota, and batches are under none."""
    stretches = [Stretch({})]
    unsettled: dict[int, Attempt] = {}
    record: Any
    for record in read_records(run.data.path):
        if record["type"] == "invocation":
            stretches.append(Stretch(record["quota"]))
        elif record["type"] == "attempt":
            if record["role"] == "model" and "batch" not in record:
                unsettled[record["attempt"]] = sent = Attempt(record["time"])
                stretches[-1].add(sent)
        elif attempt := unsettled.pop(record.get("attempt"), None):
            attempt.usage = record.get("usage", {})
            if record["type"] == "reply":
                attempt.outcome = "replied"
            elif record.get("cause") == "rate_limit":
                attempt.outcome = "limited"
    return [stretch for stretch in stretches if stretch.attempts]


def _merged(stretches: list[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for stretch in sorted(stretches, key=lambda stretch: stretch.start):
        if merged and stretch.start <= merged[-1].end:
            for attempt in stretch.attempts:
                merged[-1].add(attempt)
        else:
            merged.append(stretch)
    return merged


def _split(stretch: Stretch, width: float) -> tuple[float, list[list[Attempt]]]:
    """Into equal parts of about `width` seconds, so that no part is half empty."""
    seconds = max(stretch.end - stretch.start, width)
    count = round(seconds / width)
    parts: list[list[Attempt]] = [[] for _ in range(count)]
    for attempt in stretch.attempts:
        parts[min(int((attempt.time - stretch.start) / seconds * count), count - 1)].append(attempt)
    return seconds / count, parts


def _amounts(attempts: list[Attempt], quota: str) -> dict[str, int]:
    if kind := _TOKEN_QUOTAS.get(quota):
        return {"replied": sum(attempt.usage.get(kind, 0) for attempt in attempts)}
    outcomes = [attempt.outcome for attempt in attempts]
    return {outcome: outcomes.count(outcome) for outcome in ("replied", "other", "limited")}


def time_unit(seconds: float) -> tuple[int, str]:
    return (1, "s") if seconds < 180 else (60, "min") if seconds < 3 * 3600 else (3600, "h")


def _time_axis(seconds: float) -> Axis:
    unit, _ = time_unit(seconds)
    ticks = (tick * unit for tick in linear_axis([seconds / unit]).ticks)
    return Axis(0, seconds, tuple(tick for tick in ticks if tick <= seconds))
