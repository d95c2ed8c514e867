"""Several runs, ranked on the questions that they share."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from asynceval.core.text import counted
from asynceval.report.terminal.parts import (
    CI,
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
    details = [f"Ranked on the {counted(comparison['questions'], 'question')} that every run scored"]
    if "baseline" in comparison:
        details.append(f"The baseline is {comparison['baseline']}")
    simulated = [run["label"] for run in runs if run["simulated"]]
    if 0 < len(simulated) < len(runs):
        details.append(f"SIMULATED: {', '.join(simulated)}")
    title = f"{comparison['title']}: {counted(len(runs), 'run')}"
    return view(
        heading(title, *details, simulated=len(simulated) == len(runs)),
        _scores(comparison),
        caveats_by_run((run["label"], run["caveats"]) for run in runs),
        _pairs(comparison),
        *map(_flipped, comparison["pairs"]),
        _costs(runs),
        _settings(comparison),
        remarks(comparison["notes"]),
        _gate(comparison),
    )


def _flipped(pair: Pair) -> RenderableType | None:
    if not (flipped := pair.get("flipped")):
        return None
    rows = (
        [excerpt(flip["id"]), excerpt(flip["text"], 90), _worth(flip["baseline"]), _worth(flip["new"])]
        for flip in flipped[:MAX_ROWS]
    )
    return Group(
        text(f"Flipped between the baseline and {pair['first']}:", "bold"),
        with_rest(table(["Id", "Question", "Baseline", "This run"], rows, left=2), len(flipped)),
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


def _scores(comparison: Comparison) -> RenderableType:
    runs, headline, titles = comparison["runs"], comparison["headline"], comparison["titles"]
    columns = EstimateColumns(run["metrics"][key] for run in runs for key in titles)
    ranking = ([str(run["rank"]), _name(run), *columns.cells(run["metrics"][headline])] for run in runs)
    others = (
        table(
            [title, *columns.headers], ([run["label"], *columns.cells(run["metrics"][key])] for run in runs)
        )
        for key, title in titles.items()
        if key != headline
    )
    tables = view(table(["#", titles[headline], *columns.headers], ranking, left=2), *others)
    return Group(tables, columns.legend())


def _name(run: RankedRun) -> Text:
    return text(run["label"]).append("" if run["complete"] else " (INCOMPLETE)", "bold yellow")


def _pairs(comparison: Comparison) -> RenderableType | None:
    if not (pairs := comparison["pairs"]):
        return None
    uneven = len({pair["difference"]["n"] for pair in pairs}) > 1
    rows: Iterator[list[Cell]] = (
        [
            Text("\n").join([text(pair["first"]), text(f"vs {pair['second']}", "dim")]),
            *[f"{pair['difference']['n']:,}"] * uneven,
            *difference_cells(pair["difference"]),
            f"{pair['only_first']:,}/{pair['only_second']:,}",
            p_value(pair["p_adjusted"]),
            text("yes", "bold green") if pair["distinguishable"] else "unclear",
        ]
        for pair in pairs
    )
    headers = ["Difference", *["n"] * uneven, "Points", CI, "Won/\nlost", "p", "More than\nchance"]
    corrected = f", with Holm's correction for {len(pairs):,} pairs" if len(pairs) > 1 else ""
    legend = (
        "Won/lost: the questions on which the first run did better/worse.",
        f"More than chance: p is under 0.05{corrected}. The test is paired by question, and questions that "
        f"share a video count together, which leaves {'at least ' * uneven}"
        f"{counted(comparison['clusters'], 'independent set')}.",
    )
    return Group(table(headers, rows), *(text(line, "dim") for line in legend))


def _costs(runs: list[RankedRun]) -> RenderableType:
    rows = (
        [
            run["label"],
            price(run["cost_per_1000_questions"]),
            f"{run['latency']['median']:.1f} s" if run["latency"] else MISSING,
        ]
        for run in runs
    )
    return table(["Run", "Cost per 1,000 questions", "Median latency"], rows)


def _settings(comparison: Comparison) -> RenderableType | None:
    rows = []
    for setting in comparison["differing_settings"]:
        holders: dict[str, list[str]] = {}
        for run in comparison["runs"]:
            value = setting["values"].get(run["label"])
            holders.setdefault("not set" if value is None else str(value), []).append(run["label"])
        rows += [
            ["" if at else setting["name"], excerpt(value), ", ".join(holding)]
            for at, (value, holding) in enumerate(holders.items())
        ]
    return table(["Setting that differs", "Value", "Run"], rows, left=3) if rows else None
