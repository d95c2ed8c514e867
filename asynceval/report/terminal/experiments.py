"""Ablations, frame sweeps and the blind check: one model under several conditions."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from asynceval.core.text import counted
from asynceval.report.terminal.parts import (
    CI,
    MAX_ROWS,
    MISSING,
    Cell,
    EstimateColumns,
    caveats,
    caveats_by_run,
    difference_cells,
    estimates_table,
    excerpt,
    facts,
    heading,
    p_value,
    percent,
    points,
    price,
    remarks,
    table,
    text,
    view,
    with_rest,
)
from asynceval.report.terminal.scorecard import other_warnings, what_is_missing
from asynceval.scoring.blind import BlindCheck
from asynceval.scoring.shapes import AblationCell, AblationRow, AblationTable, Scorecard


def ablation_view(ablations: AblationTable) -> RenderableType:
    rows = ablations["rows"]
    names = _conditions(rows)
    detail = f"{counted(ablations['questions'], 'question')} that every run scored"
    if (title := ablations["titles"][ablations["headline"]]) != "Accuracy":
        detail = f"{title} on {detail}"
    if ablations["chance"] is not None:
        detail += f"; guessing would score {percent(ablations['chance'])}"
    drops = [
        [name, *difference_cells(drop, plus=""), p_value(drop["p_value"])]
        for name, row in zip(names, rows, strict=True)
        if (drop := row["overall"]["drop"])
    ]
    scores = [(name, row["overall"]["accuracy"]) for name, row in zip(names, rows, strict=True)]
    return view(
        heading(
            f"{ablations['title']}: ablations of {rows[0]['label']}", detail, simulated=ablations["simulated"]
        ),
        estimates_table("Condition", scores),
        caveats_by_run((name, row["caveats"]) for name, row in zip(names, rows, strict=True)),
        table(["Drop from baseline", "Points", CI, "p"], drops) if drops else None,
        _drops_by_value(ablations, names),
        remarks(ablations["notes"]),
    )


def _conditions(rows: list[AblationRow]) -> list[str]:
    names = ["baseline", *(row["ablation"] or row["label"] for row in rows[1:])]
    return names if len(set(names)) == len(names) else [row["label"] for row in rows]


def _drops_by_value(ablations: AblationTable, names: list[str]) -> RenderableType | None:
    """Conditions go across, since there are at most four of them and may be many values."""
    values = ablations["columns"]
    if not values:
        return None
    rows = [
        [value, *(_drop(row["cells"][at]) for row in ablations["rows"])]
        for at, value in enumerate(values[:MAX_ROWS])
    ]
    headers = [ablations["breakdown"] or "", *(excerpt(name, 16) for name in names)]
    legend = "In brackets, the drop in points; * where its 95% CI excludes zero."
    return Group(with_rest(table(headers, rows), len(values)), text(legend, "dim"))


def _drop(cell: AblationCell) -> Cell:
    score, drop = percent(cell["accuracy"]["value"]), cell["drop"]
    if drop is None or drop["value"] is None:
        return score
    clear = (drop["low"] or 0) > 0 or (drop["high"] or 0) < 0
    return text(f"{score} ({points(drop['value'], plus='')}{'*' if clear else ''})", "bold" if clear else "")


def sweep_view(cards: Sequence[Scorecard]) -> RenderableType:
    ordered = sorted(cards, key=lambda card: card["settings"].get("frames") or 0)
    models = list(dict.fromkeys(card["model"] for card in ordered))
    names = [
        str(card["settings"].get("frames") or MISSING) if len(models) == 1 else card["label"]
        for card in ordered
    ]
    columns = EstimateColumns(card["metrics"][card["headline"]] for card in ordered)
    others = [card["other_reading"] for card in ordered]
    other_marks = ", ".join(dict.fromkeys(other["pass_mark"] for other in others if other))
    headers = ["Frames" if len(models) == 1 else "Run", *columns.headers]
    headers += [*([f"Pass mark\n{other_marks}"] if other_marks else []), "Cost per\n1,000"]
    rows, warnings = [], []
    for name, card, other in zip(names, ordered, others, strict=True):
        row = [name, *columns.cells(card["metrics"][card["headline"]])]
        if other_marks:
            row.append(percent(other["metrics"][card["headline"]]["value"] if other else None))
        rows.append([*row, price(card["spend"]["per_1000_questions"])])
        if not card["complete"]:
            warnings.append(f"{card['label']} is INCOMPLETE: {what_is_missing(card)}")
        warnings += other_warnings(card)
    simulated = any(card["simulated"] for card in ordered)
    spent = (
        None if any(card["spend"]["unpriced"] for card in cards) else sum(card["cost_usd"] for card in cards)
    )
    return view(
        heading(f"{ordered[0]['title']}: frame sweep of {', '.join(models)}", simulated=simulated),
        Group(table(headers, rows), columns.legend()),
        caveats_by_run((card["label"], card["caveats"]) for card in ordered),
        facts([("Total cost", price(spent))]),
        remarks(dict.fromkeys(note for card in ordered for note in card["notes"]), dict.fromkeys(warnings)),
    )


def blind_view(check: BlindCheck) -> RenderableType:
    answerable, trials = check["answerable"], check["trials"]
    finding = (
        f"{len(answerable):,} of {counted(check['questions'], 'question')} right without video "
        f"in {trials} of {counted(trials, 'try', 'tries')}"
    )
    found = [("Found", finding)]
    if check["expected_by_chance"] is not None:
        found.append(("By chance", f"{check['expected_by_chance']:.1f} would be, if it only guessed"))
    if check["sighted_label"]:
        found.append(("Run with video", check["sighted_label"]))
    headline, title = next(iter(check["titles"].items()))
    scores = [(f"{title} without video", check["blind"][headline])]
    for metrics, condition in (
        (check["sighted"], "with video"),
        (check["sighted_without"], "with video, on the rest"),
    ):
        if metrics:
            scores += [(f"{name} {condition}", metrics[key]) for key, name in check["titles"].items()]
    rows = (
        [excerpt(each["id"]), excerpt(each["text"]), excerpt(each["answer"], 60)]
        for each in answerable[:MAX_ROWS]
    )
    return view(
        heading(f"{check['title']}: blind check of {check['label']}", simulated=check["simulated"]),
        facts(found),
        estimates_table("", scores),
        caveats(check["caveats"]),
        with_rest(table(["Id", "Question that needed no video", "Answer"], rows, left=3), len(answerable))
        if answerable
        else None,
        remarks(check["notes"]),
    )
