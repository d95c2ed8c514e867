"""Who is ahead on a benchmark, by how much, and whether that is more than chance."""

from dataclasses import dataclass

from asynceval.core.errors import UsageError
from asynceval.report.html.grouping import Benchmark, Run
from asynceval.scoring.comparison import compare_runs
from asynceval.scoring.leaderboard import Leaderboard, leaderboard
from asynceval.scoring.pairing import unique_labels
from asynceval.scoring.shapes import Difference, Pair

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Gap:
    """`ahead` minus `behind`, which is never negative."""

    ahead: Run
    behind: Run
    difference: Difference
    p: float
    real: bool

    @property
    def tied(self) -> bool:
        return (self.difference["value"] or 0) < _ROUNDING


@dataclass(frozen=True)
class Standings:
    ranked: list[Run]
    """The best first."""
    early: list[Run]
    """Unfinished runs with too few results to be ranked beside those."""
    gaps: list[Gap]
    notes: list[str]

    @property
    def lead(self) -> Gap | None:
        """Between the first two."""
        return next((gap for gap in self.gaps if {gap.ahead, gap.behind} == set(self.ranked[:2])), None)

    @property
    def also_close(self) -> list[Run]:
        """Later runs that the data cannot tell from the first."""
        unclear = [{gap.ahead, gap.behind} for gap in self.gaps if not gap.real]
        return [run for run in self.ranked[2:] if {self.ranked[0], run} in unclear]


def of(benchmark: Benchmark) -> Standings:
    scored = [run for run in benchmark.unablated or benchmark.runs if run.headline["value"] is not None]
    most = max((run.headline["n"] for run in scored), default=0)
    ranked = [run for run in scored if run.card["complete"] or 2 * run.headline["n"] >= most]
    early = [run for run in scored if run not in ranked]
    gaps, notes = _gaps(scored)

    def strength(run: Run) -> tuple[int, float]:
        """Runs may have scored different questions, so pairs count before their own scores."""
        wins = sum(gap.ahead is run and gap.behind in ranked and not gap.tied for gap in gaps)
        return wins, run.headline["value"] or 0

    return Standings(sorted(ranked, key=strength, reverse=True), early, gaps, notes)


def table(runs: list[Run]) -> Leaderboard:
    return leaderboard([run.data for run in runs], [run.card for run in runs])


def _gaps(runs: list[Run]) -> tuple[list[Gap], list[str]]:
    if len(runs) < 2:
        return [], []
    try:
        comparison = compare_runs([run.data for run in runs])
    except UsageError as error:
        return [], [str(error)]
    by_label = dict(zip(unique_labels([run.data for run in runs]), runs, strict=True))
    gaps = [_gap(pair, by_label[pair["first"]], by_label[pair["second"]]) for pair in comparison["pairs"]]
    return gaps, comparison["notes"]


def _gap(pair: Pair, first: Run, second: Run) -> Gap:
    difference = pair["difference"].copy()
    if (value := difference["value"] or 0) < 0:
        first, second = second, first
        low, high = difference["low"] or 0, difference["high"] or 0
        difference["value"], difference["low"], difference["high"] = -value, -high, -low
    return Gap(first, second, difference, pair["p_adjusted"], pair["distinguishable"])
