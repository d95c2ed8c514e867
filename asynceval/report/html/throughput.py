"""Requests and tokens per minute against the quota, read from the journals."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter

from asynceval.report.html.activity import Attempt, Stretch
from asynceval.report.html.axes import Axis, linear_axis
from asynceval.report.html.grouping import Run

_MOST_BINS = 60
_SHORTEST_SECONDS = 0.5
_LEAST_PER_BIN = 8
"""Requests, on average. With fewer, one request more or less would look like a surge."""
_TOKEN_QUOTAS = {"tpm": "input", "output_tpm": "output"}
_TIME = attrgetter("time")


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


def sharing_a_quota(runs: Iterable[Run]) -> list[list[Run]]:
    """The runs of one model at one address draw on one quota, so only their sum can be held to it."""
    sharing: dict[tuple[str, ...], list[Run]] = {}
    for run in {run.data.path: run for run in runs}.values():
        sharing.setdefault((run.card["model"], *run.data.invocation["base_urls"]), []).append(run)
    return list(sharing.values())


def timelines(runs: Iterable[Run]) -> list[Timeline]:
    return [timeline for sharing in sharing_a_quota(runs) if (timeline := _timeline(sharing))]


def _timeline(runs: list[Run]) -> Timeline | None:
    stretches = _merged([stretch for run in runs for stretch in run.files.activity.stretches])
    attempts = [attempt for stretch in stretches for attempt in stretch.attempts]
    seconds = sum(map(_seconds, stretches))
    if seconds < _SHORTEST_SECONDS:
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
                rates = {name: 60 * amount / step for name, amount in amounts(part, quota).items()}
                plot.bins.append(Bin(clock, clock + step, rates, stretch.quota.get(quota)))
            clock += step
    return Timeline(runs, list(plots.values()), _time_axis(clock), starts[1:], amounts(attempts, "rpm"))


def _merged(stretches: list[Stretch]) -> list[Stretch]:
    """Those that overlap become one. The attempts of each are in the order of time."""
    in_order = [Stretch(one.quota, sorted(one.attempts, key=_TIME)) for one in stretches if one.attempts]
    merged: list[Stretch] = []
    for stretch in sorted(in_order, key=lambda stretch: stretch.attempts[0].time):
        if merged and stretch.attempts[0].time <= merged[-1].attempts[-1].time:
            merged[-1].attempts = sorted(merged[-1].attempts + stretch.attempts, key=_TIME)
        else:
            merged.append(stretch)
    return merged


def _seconds(stretch: Stretch) -> float:
    return stretch.attempts[-1].time - stretch.attempts[0].time


def _split(stretch: Stretch, width: float) -> tuple[float, list[list[Attempt]]]:
    """Into equal parts of about `width` seconds, so that no part is half empty."""
    start, seconds = stretch.attempts[0].time, max(_seconds(stretch), width)
    count = round(seconds / width)
    parts: list[list[Attempt]] = [[] for _ in range(count)]
    for attempt in stretch.attempts:
        parts[min(int((attempt.time - start) / seconds * count), count - 1)].append(attempt)
    return seconds / count, parts


def amounts(attempts: list[Attempt], quota: str) -> dict[str, int]:
    if kind := _TOKEN_QUOTAS.get(quota):
        return {"replied": sum(map(attrgetter(kind), attempts))}
    outcomes = [attempt.outcome for attempt in attempts]
    return {outcome: outcomes.count(outcome) for outcome in ("replied", "other", "limited")}


def time_unit(seconds: float) -> tuple[int, str]:
    return (1, "s") if seconds < 180 else (60, "min") if seconds < 3 * 3600 else (3600, "h")


def _time_axis(seconds: float) -> Axis:
    unit, _ = time_unit(seconds)
    ticks = (tick * unit for tick in linear_axis([seconds / unit]).ticks)
    return Axis(0, seconds, tuple(tick for tick in ticks if tick <= seconds))
