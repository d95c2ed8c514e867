"""Several runs, ranked on the questions that they share."""

from collections.abc import Iterator
from string import ascii_uppercase

from rich.console import Group, RenderableType

from asynceval.core.text import counted
from asynceval.report.terminal.parts import (
    MAX_ROWS,
    MISSING,
    Cell,
    EstimateColumns,
    caveats_by_run,
    difference_cells,
    excerpt,
    heading,
    p_value,
    percent,
    price,
    remarks,
    table,
    text,
    view,
    with_rest,
)
from asynceval.scoring.shapes import Comparison, Pair, RankedRun


def comparison_view(comparison: Comparison) -> RenderableType:
    runs = comparison["runs"]
    # Model names are too long to repeat in every table, so each run gets a letter.
    keys = {run["label"]: ascii_uppercase[at % 26] * (at // 26 + 1) for at, run in enumerate(runs)}
    shared = f"Ranked on the {counted(comparison['questions'], 'question')} that every run scored"
    if "baseline" in comparison:
        shared += f"; {keys[comparison['baseline']]} is the baseline"
    return view(
        heading(f"{comparison['title']}: {counted(len(runs), 'run')}", shared, simulated=False),
        _runs(runs, keys),
        _scores(comparison, keys),
        caveats_by_run((keys[run["label"]], run["caveats"]) for run in runs),
        _pairs(comparison, keys),
        *(_flipped(pair, keys) for pair in comparison["pairs"]),
        _settings(comparison, keys),
        remarks(comparison["notes"]),
        _gate(comparison),
    )


def _flipped(pair: Pair, keys: dict[str, str]) -> RenderableType | None:
    if not (flipped := pair.get("flipped")):
        return None
    rows = (
        [excerpt(flip["id"]), excerpt(flip["text"], 90), _worth(flip["baseline"]), _worth(flip["new"])]
        for flip in flipped[:MAX_ROWS]
    )
    return with_rest(
        table(["Flipped", "Question", "Baseline", keys[pair["first"]]], rows, left=2), len(flipped)
    )


def _worth(score: float) -> str:
    return {0.0: "wrong", 100.0: "right"}.get(score, percent(score))


def _gate(comparison: Comparison) -> RenderableType | None:
    if not (gate := comparison.get("gate")):
        return None
    claim = f"worse than the baseline by more than {gate['points']:g} points, with 95% confidence."
    return {
        "passed": text(f"PASSED: no run is shown to be {claim}", "bold green"),
        "failed": text(f"FAILED: {', '.join(gate['worse'])} is {claim}", "bold red"),
        "incomplete": text("NOT DECIDED: a run is incomplete. Finish it, then compare again.", "bold yellow"),
    }[gate["verdict"]]


def _runs(runs: list[RankedRun], keys: dict[str, str]) -> RenderableType:
    rows = []
    for run in runs:
        marks = [
            mark
            for mark, holds in (("SIMULATED", run["simulated"]), ("INCOMPLETE", not run["complete"]))
            if holds
        ]
        name = text(run["label"])
        if marks:
            name.append(f" ({', '.join(marks)})", "bold yellow")
        latency = f"{run['latency']['median']:.1f} s" if run["latency"] else MISSING
        cost = price(run["cost_per_1000_questions"])
        rows.append(
            [text(keys[run["label"]], "bold"), name, text(latency), text(cost), text(f"{run['left_out']:,}")]
        )
    return table(["Run", "Model", "Median\nlatency", "Per 1,000\nquestions", "Not\nshared"], rows, left=2)


def _scores(comparison: Comparison, keys: dict[str, str]) -> RenderableType:
    runs, headline, titles = comparison["runs"], comparison["headline"], comparison["titles"]
    columns = EstimateColumns(run["metrics"][key] for run in runs for key in titles)
    ranking = (
        [
            text(keys[run["label"]], "bold"),
            ", ".join(keys[label] for label in run["tied_with"]) or "none",
            str(run["rank"]),
            *columns.cells(run["metrics"][headline]),
        ]
        for run in runs
    )
    others = (
        table(
            [title, *columns.headers],
            ([text(keys[run["label"]], "bold"), *columns.cells(run["metrics"][key])] for run in runs),
        )
        for key, title in titles.items()
        if key != headline
    )
    tables = view(table([titles[headline], "Tied with", "Rank", *columns.headers], ranking, left=2), *others)
    return Group(tables, columns.legend())


def _pairs(comparison: Comparison, keys: dict[str, str]) -> RenderableType | None:
    if not comparison["pairs"]:
        return None
    uneven = len({pair["difference"]["n"] for pair in comparison["pairs"]}) > 1
    rows: Iterator[list[Cell]] = (
        [
            f"{keys[pair['first']]} - {keys[pair['second']]}",
            *([f"{pair['difference']['n']:,}"] if uneven else []),
            *difference_cells(pair["difference"]),
            f"{pair['only_first']:,}/{pair['only_second']:,}",
            p_value(pair["difference"]["p_value"]),
            p_value(pair["p_adjusted"]),
            text("differ", "bold green") if pair["distinguishable"] else "cannot tell",
        ]
        for pair in comparison["pairs"]
    )
    legend = (
        f"Paired by question, in {'at least ' * uneven}{counted(comparison['clusters'], 'cluster')} of "
        "shared videos. Holm p is corrected for the number of pairs, and two runs differ where it is "
        "under 0.05."
    )
    headers = [
        "Pair",
        *(["Shared"] if uneven else []),
        "Points",
        "95% interval",
        "Won/lost",
        "p",
        "Holm p",
        "Verdict",
    ]
    return Group(table(headers, rows), text(legend, "dim"))


def _settings(comparison: Comparison, keys: dict[str, str]) -> RenderableType | None:
    rows = []
    for setting in comparison["differing_settings"]:
        holders: dict[str, list[str]] = {}
        for label, key in keys.items():
            value = setting["values"].get(label)
            holders.setdefault("not set" if value is None else str(value), []).append(key)
        rows += [
            ["" if at else setting["name"], ", ".join(holding), excerpt(value)]
            for at, (value, holding) in enumerate(holders.items())
        ]
    return table(["Setting that differs", "Run", "Value"], rows, left=3) if rows else None
