"""New runs against a baseline, and the gate that fails when one is worse."""

from collections.abc import Callable, Iterable, Sequence

from asynceval.core.errors import RunStopped, UsageError
from asynceval.core.results import RunResults
from asynceval.scoring.benchmarks import by_benchmark, compare_by_benchmark
from asynceval.scoring.comparison import compare_runs
from asynceval.scoring.pairing import count_missing
from asynceval.scoring.shapes import Comparison, Gate


def comparisons(
    runs: Sequence[RunResults],
    baselines: Sequence[RunResults] | None,
    points: float | None,
    notify: Callable[[str], None],
) -> list[Comparison]:
    """Against the baselines or, without any, of the runs on each benchmark with each other."""
    if points is not None and (baselines is None or not 0 <= points <= 100):
        raise UsageError("--fail-if-worse takes points from 0 to 100, and needs --baseline RUN.")
    if baselines is None:
        return compare_by_benchmark(runs, notify)
    return compare_with_baseline(runs, baselines, points, notify)


def compare_with_baseline(
    runs: Sequence[RunResults],
    baselines: Sequence[RunResults],
    points: float | None,
    notify: Callable[[str], None],
) -> list[Comparison]:
    """One for each baseline that has new runs, with a gate if there are `points`."""
    old = {run.path.resolve() for run in baselines}
    new = [run for run in runs if run.path.resolve() not in old]
    if not new:
        notify("The new runs are the baseline's own, so this cannot fail.")
    comparisons = []
    for members in _matches(new or runs, baselines, notify):
        try:
            comparison = compare_runs(members, baseline=True)
        except UsageError as error:
            if points is not None and any(map(count_missing, members)):
                raise RunStopped(str(error)) from error
            raise
        if points is not None:
            comparison["gate"] = _gate(comparison, points)
        comparisons.append(comparison)
    if not comparisons:
        raise UsageError("The baseline has no run on these benchmarks. Run it on the same data.")
    return comparisons


def _matches(
    runs: Sequence[RunResults], baselines: Sequence[RunResults], notify: Callable[[str], None]
) -> Iterable[list[RunResults]]:
    """Each is a baseline, and then the runs to set against it."""
    if len(baselines) == 1 and len(by_benchmark(runs)) == 1:
        return [[*baselines, *runs]]
    old = set(map(id, baselines))
    matches: dict[int, list[RunResults]] = {}
    for title, members in by_benchmark([*baselines, *runs]).items():
        candidates = [run for run in members if id(run) in old]
        if len(candidates) in (0, len(members)):
            notify(f"{title} is not compared: it has no {'new run' if candidates else 'baseline'}.")
            continue
        for run in members[len(candidates) :]:
            baseline = _baseline_of(run, candidates)
            matches.setdefault(id(baseline), [baseline]).append(run)
    return matches.values()


def _baseline_of(run: RunResults, candidates: list[RunResults]) -> RunResults:
    same_label = [one for one in candidates if one.manifest["label"] == run.manifest["label"]]
    same_model = [one for one in candidates if one.manifest["model"] == run.manifest["model"]]
    for found in (candidates, same_label, same_model):
        if len(found) == 1:
            return found[0]
    raise UsageError(
        f"The baseline has {len(candidates)} runs on {run.manifest['layout']['title']}, and no single one "
        f"is of {run.manifest['label']}. Give --baseline one run's folder."
    )


def _gate(comparison: Comparison, points: float) -> Gate:
    """A run fails if the whole 95% interval of its difference lies more than `points` below the baseline."""
    differences = {pair["first"]: pair["difference"] for pair in comparison["pairs"]}
    worse = [label for label, gap in differences.items() if gap["high"] is not None and gap["high"] < -points]
    known = all(run["complete"] for run in comparison["runs"]) and all(
        gap["n"] for gap in differences.values()
    )
    return {
        "points": points,
        "verdict": "incomplete" if not known else "failed" if worse else "passed",
        "worse": worse,
    }
