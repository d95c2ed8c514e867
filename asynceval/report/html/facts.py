"""What a reader must know beside the scores, in words: caveats, and the settings behind each run."""

from dataclasses import dataclass
from pathlib import PurePath

import orjson

from asynceval.core.text import counted, dollars
from asynceval.report.html.grouping import Benchmark, Run
from asynceval.scoring.shapes import Estimate, Scorecard

NOT_SET = "–"
_KINDS = ("Caveat", "Incomplete", "Warning", "Deviation", "Unusable", "Cost", "Note")


@dataclass(frozen=True)
class Caveat:
    kind: str
    text: str
    runs: list[Run]


def points(value: float | None) -> str:
    return NOT_SET if value is None else f"{round(value, 1) + 0.0:.1f}".replace("-", "−")


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def cost(cards: list[Scorecard]) -> str:
    """An unknown price is never shown as zero."""
    total = sum(card["cost_usd"] for card in cards)
    if not any(card["spend"]["unpriced"] for card in cards):
        return dollars(total)
    return f"≥ {dollars(total)}" if total else "unknown"


def caveats(benchmark: Benchmark) -> list[Caveat]:
    """The gravest first. One that holds for several runs is given once."""
    found: dict[tuple[str, str], list[Run]] = {}
    for run in benchmark.runs:
        for caveat in dict.fromkeys(_caveats(run.card)):
            found.setdefault(caveat, []).append(run)
    merged = [Caveat(kind, text, runs) for (kind, text), runs in found.items()]
    return sorted(merged, key=lambda caveat: _KINDS.index(caveat.kind))


def settings(benchmark: Benchmark) -> dict[str, list[str]]:
    """Each setting's value in each run."""
    columns = [_settings(run) for run in benchmark.runs]
    names = dict.fromkeys(name for column in columns for name in column)
    table = {name: [_written(column.get(name)) for column in columns] for name in names}
    return {name: values for name, values in table.items() if set(values) != {NOT_SET}}


def _caveats(card: Scorecard) -> list[tuple[str, str]]:
    doubts = [caveat["message"] for caveat in card["caveats"]]
    found = [("Caveat", doubt) for doubt in doubts]
    if not card["complete"]:
        counts = card["counts"]
        missing = {kind: counts[kind] for kind in ("failed", "unjudged", "pending")}
        text = f"Left out of the score: {_listed(missing)}. "
        if possible := card["possible"]:
            if counts["scored"] and card["metrics"]["accuracy"]["correct"] is not None:
                text += f"{counts['correct']:,} of all {counts['selected']:,} are right so far. "
            lowest, highest = points(possible["lowest"]), points(possible["highest"])
            text += f"The mean of all results can end anywhere from {lowest}% to {highest}%. "
        stop = card["stop"]["message"] if card["stop"] else "The run is still going, or was killed."
        found.append(("Incomplete", (text + stop).strip()))
    if usable := card["usable_accuracy"]:
        text = f"Counted wrong: {_listed(card['unusable'])}. Without them, accuracy is {_percent(usable)}."
        found.append(("Unusable", text))
    if unsettled := card["spend"]["unsettled"]:
        text = f"Includes {dollars(unsettled)}, the worst case of requests whose bill is unknown."
        found.append(("Cost", text))
    for kind, texts in (
        ("Warning", card["warnings"]),
        ("Deviation", card["deviations"]),
        ("Note", card["notes"]),
    ):
        found += [(kind, text) for text in texts if text not in doubts]
    return found


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items() if count)


def _percent(estimate: Estimate) -> str:
    return "undefined" if estimate["value"] is None else f"{points(estimate['value'])}%"


def _settings(run: Run) -> dict[str, object]:
    """Reports get shared, so they name folders without their paths and leave addresses out."""
    card, invocation = run.card, run.data.invocation
    sample, grading, spend, latency = card["sample"], card["grading"], card["spend"], card["latency"]
    return {
        "model": card["model"],
        "served by": ", ".join(card["served_by"]) or None,
        **{name.replace("_", " "): value for name, value in card["settings"].items() if name != "model"},
        "max output tokens": invocation["max_output_tokens"],
        "judge": grading["judge"],
        "extraction": grading["extraction"],
        "pass mark": grading["pass_mark"] if card["other_reading"] else None,
        "graded": _listed({"by rules": grading["by_rules"], "by the judge": grading["by_judge"]}) or None,
        "dataset": PurePath(card["dataset"]["path"]).name,
        "dataset revision": card["dataset"]["revision"],
        "dataset fingerprint": card["dataset"]["fingerprint"],
        "sample": f"{sample['questions']:,} of {counted(sample['population'], 'question')}",
        "trials": sample["trials"],
        "seed": sample["seed"],
        "strata": ", ".join(sample["strata"]) or None,
        "budget": None if spend["budget"] is None else dollars(spend["budget"]),
        "requests": f"{spend['requests']:,} ({spend['rate_limited']:,} rate-limited)",
        **{f"{role} tokens": _listed(tokens) or None for role, tokens in spend["tokens"].items()},
        "latency": latency and f"{latency['median']:.2f} s median, {latency['p95']:.2f} s p95",
        "folder": run.data.path.resolve().name,
        "asynceval": invocation["version"],
    }


def _written(value: object) -> str:
    if value is None or value == {} or value == []:
        return NOT_SET
    return value if isinstance(value, str) else orjson.dumps(value).decode()
