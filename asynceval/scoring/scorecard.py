"""One run's scores, with all that a reader needs in order to trust them."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from asynceval.core.results import UNUSABLE, PassMark, Result, RunResults
from asynceval.core.text import counted
from asynceval.scoring import metrics
from asynceval.scoring.shapes import Counts, GradingSummary, Possible, Reading, Scorecard, SpendSummary
from asynceval.scoring.table import Table, settled_prefix

FEW_CLUSTERS = 10


def score_run(
    run: RunResults, pass_mark: PassMark | None = None, *, without: Collection[str] = ()
) -> Scorecard:
    """`without` holds ids of questions to leave out, as if the benchmark did not have them."""
    pass_mark = pass_mark or own_pass_mark(run)
    manifest, invocation, layout = run.manifest, run.invocation, run.manifest["layout"]
    results = run.results
    table = Table(settled_prefix(results), pass_mark, invocation["population"]["units"])
    if left_out := set(without):
        results = [result for result in results if result.question.id not in left_out]
        table.drop(left_out)
    outcomes = Counter(result.outcome for result in results)
    counts = _counts(results, pass_mark)
    complete = counts["scored"] == counts["selected"]
    usable = np.array([result.outcome == "answered" for result in table.results], bool)
    card: Scorecard = {
        "label": manifest["label"],
        "model": manifest["model"],
        "task": manifest["task"],
        "title": layout["title"],
        "path": str(run.path),
        "simulated": manifest["simulated"],
        "complete": complete,
        "cost_usd": run.spend.total,
        "counts": counts,
        "metrics": metrics.headline(table, layout),
        "sample": {
            "questions": len({question.id for question in table.questions}),
            "units": len(np.unique(table.units)),
            "clusters": table.cluster_count,
            "population": invocation["population"]["questions"],
            "trials": invocation["trials"],
            "seed": invocation["seed"],
            "strata": invocation["population"]["strata"],
        },
        "other_reading": _other_reading(table, run, pass_mark),
        "possible": None if complete else _possible(counts),
        "unusable": {kind: outcomes[kind] for kind in UNUSABLE if outcomes[kind]},
        "usable_accuracy": None if usable.all() else table.estimate(table.right[usable], usable),
        "funnel": metrics.funnel(table, layout),
        "breakdowns": metrics.breakdowns(table, layout),
        "distractors": metrics.distractors(table),
        "grading": _grading(run, results, pass_mark),
        "settings": manifest["settings"],
        "dataset": manifest["dataset"],
        "served_by": run.served_by,
        "spend": _spend(table, run),
        "latency": metrics.latency(table),
        "stop": {"reason": run.stop["reason"], "message": run.stop["message"]} if run.stop else None,
        "deviations": invocation["deviations"],
        "notes": list(invocation["notes"]),
        "warnings": list(run.warnings),
        "published": layout.get("published", []),
        "published_source": layout.get("source"),
    }
    card["notes"] += _notes(card, run)
    card["warnings"] += _warnings(card)
    return card


def own_pass_mark(run: RunResults) -> PassMark:
    return PassMark.of(run.grading)


def few_clusters_note(clusters: int) -> str:
    return (
        f"The questions fall into only {counted(clusters, 'independent set')} (those that share a video or "
        "a group count as one), so little can be said about new videos."
    )


def _counts(results: list[Result], pass_mark: PassMark) -> Counts:
    outcomes = Counter(result.outcome for result in results)
    return {
        "selected": len(results),
        "scored": outcomes["answered"] + sum(outcomes[kind] for kind in UNUSABLE),
        "correct": sum(1 for result in results if result.correct(pass_mark)),
        "failed": outcomes["failed"],
        "unjudged": outcomes["unjudged"],
        "pending": outcomes["pending"],
    }


def _possible(counts: Counts) -> Possible:
    wrong = counts["scored"] - counts["correct"]
    return {
        "lowest": 100 * counts["correct"] / counts["selected"],
        "highest": 100 * (counts["selected"] - wrong) / counts["selected"],
    }


def _other_reading(table: Table, run: RunResults, pass_mark: PassMark) -> Reading | None:
    if all(result.score is None for result in table.results):
        return None
    other = PassMark(pass_mark.score, not pass_mark.inclusive)
    read = metrics.headline(table, run.manifest["layout"], table.right_at(other))
    return {"pass_mark": str(other), "metrics": read}


def _grading(run: RunResults, results: list[Result], pass_mark: PassMark) -> GradingSummary:
    graders = Counter(result.graded_by for result in results)
    return {
        "judge": run.grading["judge"],
        "grader": run.grading["grader"],
        "extraction": run.grading["extraction"],
        "pass_mark": str(pass_mark),
        "by_rules": graders["rules"],
        "by_judge": graders["judge"],
    }


def _spend(table: Table, run: RunResults) -> SpendSummary:
    spend = run.spend
    return {
        "model": spend.model,
        "judge": spend.judge,
        "unsettled": spend.unsettled,
        "unpriced": spend.unpriced,
        "overruns": spend.overruns,
        "requests": spend.requests,
        "rate_limited": spend.rate_limited,
        "tokens": spend.tokens,
        "budget": run.invocation["budget"],
        "per_1000_questions": metrics.cost_per_1000(table, run),
    }


def _notes(card: Scorecard, run: RunResults) -> Iterator[str]:
    counts, used = card["counts"], card["metrics"]["accuracy"]["n"]
    if used < counts["scored"]:
        yield (
            f"The scores use {used:,} of the {counted(counts['scored'], 'scored result')}: those before the "
            "first unanswered question in the sample order. The rest would favour quick replies, and join "
            "in when the gap is filled."
        )
    if left_out := len(run.results) - counts["selected"]:
        yield f"Left out on request: {counted(left_out, 'result')}."
    pass_mark, own = card["grading"]["pass_mark"], str(own_pass_mark(run))
    if card["other_reading"] and pass_mark != own:
        yield f"Scored at the pass mark {pass_mark}; the run's own is {own}."
    robustness = card["metrics"].get("robustness")
    if used and robustness and not robustness["n"]:
        cause = "its primary question right" if card["funnel"] else "every variant scored"
        yield f"Robustness is undefined: no group has {cause}."
    if 0 < card["sample"]["clusters"] < min(FEW_CLUSTERS, card["sample"]["questions"]):
        yield few_clusters_note(card["sample"]["clusters"])


def _warnings(card: Scorecard) -> Iterator[str]:
    if truncated := card["unusable"].get("truncated"):
        yield (
            f"The output cap cut off {counted(truncated, 'reply', 'replies')}, counted as wrong. Run again "
            "with a higher --max-output-tokens to ask only those again."
        )
    if len(card["served_by"]) > 1:
        names = ", ".join(f"{name} ({count:,})" for name, count in card["served_by"].items())
        yield f"The replies name more than one model, so the score mixes them: {names}."
