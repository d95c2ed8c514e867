"""One run's scores."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from asynceval.core.layout import ACCURACY, published_figure
from asynceval.core.results import PassMark
from asynceval.core.text import counted, dollars
from asynceval.report.terminal.parts import (
    CI,
    MAX_ROWS,
    Cell,
    EstimateColumns,
    caveats,
    count,
    excerpt,
    facts,
    heading,
    percent,
    remarks,
    table,
    text,
    view,
    with_rest,
)
from asynceval.scoring.shapes import Scorecard


def scorecard_view(card: Scorecard) -> RenderableType:
    return view(
        heading(f"{card['title']}: {card['label']}", _sample(card), simulated=card["simulated"]),
        None if card["complete"] else text(f"INCOMPLETE: {what_is_missing(card)}", "bold yellow"),
        _headline(card) if card["counts"]["scored"] or "unscored" not in card["counts"] else None,
        caveats(card["caveats"]),
        _breakdowns(card),
        _distractors(card),
        facts(_failures(card), "yellow"),
        facts(_facts(card)),
        remarks(card["notes"], other_warnings(card), card["deviations"]),
    )


def other_warnings(card: Scorecard) -> list[str]:
    """Those that are not shown as caveats."""
    shown = {caveat["message"] for caveat in card["caveats"]}
    return [warning for warning in card["warnings"] if warning not in shown]


def what_is_missing(card: Scorecard) -> str:
    counts = card["counts"]
    missing = {"failed": counts["failed"], "not judged": counts["unjudged"], "pending": counts["pending"]}
    listed = ", ".join(f"{number:,} {kind}" for kind, number in missing.items() if number)
    sentence = f"of {counts['selected']:,} selected, {listed or 'none scored'}."
    if possible := card["possible"]:
        title = card["titles"].get(ACCURACY, _main_title(card))
        sentence += (
            f" {title} on all of them can still be anywhere from {percent(possible['lowest'])}"
            f" to {percent(possible['highest'])}."
        )
    return sentence


def _main_title(card: Scorecard) -> str:
    return card["titles"][card["headline"]]


def _sample(card: Scorecard) -> str:
    sample = card["sample"]
    questions = sample["questions"] or card["counts"].get("unscored", 0) // sample["trials"]
    words = counted(questions, "question")
    if questions < sample["population"]:
        words = f"{questions:,} of {counted(sample['population'], 'question')}"
    if card["counts"]["selected"] < sample["population"] * sample["trials"]:
        strata = f", stratified by {', '.join(sample['strata'])}" if sample["strata"] else ""
        words += f" (seed {sample['seed']}{strata})"
    return words + (f", {sample['trials']} trials each" if sample["trials"] > 1 else "")


def _headline(card: Scorecard) -> RenderableType:
    titles, grading = card["titles"], card["grading"]
    columns = EstimateColumns(card["metrics"][key] for key in titles)
    headers = ["", *columns.headers]
    rows: list[list[Cell]] = [
        [text(title, "bold"), *columns.cells(card["metrics"][key])] for key, title in titles.items()
    ]
    legend = []
    if other := card["other_reading"]:
        headers.append(f"Pass mark {other['pass_mark']}")
        for row, key in zip(rows, titles, strict=True):
            row.append(percent(other["metrics"][key]["value"]))
        used, instead = (
            _in_words(mark, grading["scale"]) for mark in (grading["pass_mark"], other["pass_mark"])
        )
        legend.append(f"Right means a judge's score {used}; in the last column, {instead}.")
    if found := card.get("referenced"):
        title = f"With {counted(len(found['labels']), 'reference')}"
        estimate = text(percent(found["value"]), "bold"), "", "", f"{found['low']:.1f}-{found['high']:.1f}"
        rows.insert(list(titles).index(card["headline"]) + 1, [title, *estimate])
        legend.append(f"{title}: an estimate for the full benchmark. The row above it is the plain mean.")
    if card["first_order"]:
        rows.append(["In the first order", *columns.cells(card["first_order"])])
        legend.append("The options were rotated: a question is right only if it is right in every order.")
    if card["judge_mean"] is not None:
        low, high = grading["scale"]
        legend.append(f"On the judge's scale of {low:g} to {high:g}, the mean is {card['judge_mean']:.2f}.")
    return Group(table(headers, rows), columns.legend(), *(text(line, "dim") for line in legend))


def _in_words(pass_mark: str, scale: list[float]) -> str:
    mark = PassMark.parse(pass_mark, scale)
    return f"of {mark.score:g} or more" if mark.inclusive else f"above {mark.score:g}"


def _breakdowns(card: Scorecard) -> RenderableType | None:
    """One table for them all, so that their columns line up."""
    breakdowns = [breakdown for breakdown in card["breakdowns"] if breakdown["rows"]]
    if not breakdowns:
        return None
    columns = EstimateColumns(row for breakdown in breakdowns for row in breakdown["rows"])
    rows: list[list[Cell]] = []
    for breakdown in breakdowns:
        rows += [[], [text(breakdown["title"], "bold cyan")]]
        rows += [[row["name"], *columns.cells(row)] for row in breakdown["rows"][:MAX_ROWS]]
        if (rest := len(breakdown["rows"]) - MAX_ROWS) > 0:
            rows.append([text(f"... and {rest:,} more in --json", "dim")])
    title = _main_title(card) if card["headline"] == ACCURACY else "Score"
    return table([f"{title} by", *columns.headers], rows[1:])


def _distractors(card: Scorecard) -> RenderableType | None:
    if not card["distractors"]:
        return None
    rows: Iterator[list[Cell]] = (
        [
            each["kind"],
            text(percent(each["rate"]), "bold"),
            f"{each['chosen']:,}/{each['offered']:,}",
            f"{each['low']:.1f}-{each['high']:.1f}",
            percent(each["share_of_errors"]),
        ]
        for each in card["distractors"][:MAX_ROWS]
    )
    headers = ["Distractor type", "Rate", "Chosen/offered", CI, "Share of errors"]
    return with_rest(table(headers, rows), len(card["distractors"]))


def _failures(card: Scorecard) -> Iterator[tuple[str, str]]:
    for each in card["failures"]:
        name = f"{each['count']:,} {each['outcome']}"
        yield name, f"{each['cause'].replace('_', ' ')}: {excerpt(each['message'], 200)}".rstrip(": ")
        yield "", each["fix"] or "The same command asks again."


def _facts(card: Scorecard) -> Iterator[tuple[str, str]]:
    if card["unusable"]:
        kinds = ", ".join(f"{number:,} {kind.replace('_', ' ')}" for kind, number in card["unusable"].items())
        usable = card["usable_accuracy"]
        without = ""
        if usable and usable["n"]:
            without = f" Without them: {percent(usable['value'])} ({count(usable)})."
        yield "No answer", f"{kinds}; counted wrong.{without}"
    yield "Graded", _grading(card)
    yield "Cost", _cost(card)
    spend, latency = card["spend"], card["latency"]
    if spend["requests"]:
        timing = (
            f"; replies in {latency['median']:.1f} s (median), {latency['p95']:.1f} s (p95)"
            if latency
            else ""
        )
        yield "Requests", f"{spend['requests']:,} sent, {spend['rate_limited']:,} rate-limited{timing}"
    if len(card["served_by"]) > 1:
        yield "Served by", ", ".join(f"{name} ({number:,})" for name, number in card["served_by"].items())
    published = {each["name"]: published_figure(each, card["headline"]) for each in card["published"]}
    if figures := ", ".join(f"{name} {percent(value)}" for name, value in published.items() if value):
        yield (
            "Published",
            figures + (f"; from {card['published_source']}" if card["published_source"] else ""),
        )
    if (stop := card["stop"]) and stop["reason"] != "finished":
        yield "Stopped", stop["message"] or stop["reason"]
    yield "Folder", card["path"]


def _grading(card: Scorecard) -> str:
    grading = card["grading"]
    by_judge = f", {grading['by_judge']:,} by the judge {grading['judge']}" if grading["judge"] else ""
    return f"{grading['by_rules']:,} by text-matching rules{by_judge}"


def _cost(card: Scorecard) -> str:
    spend = card["spend"]
    unpriced = f"no price for {counted(spend['unpriced'], 'request')}"
    if spend["unpriced"] and not card["cost_usd"]:
        return f"unknown: {unpriced}"
    words = ("at least " if spend["unpriced"] else "") + dollars(card["cost_usd"])
    if spend["budget"] is not None:
        words += f" of a {dollars(spend['budget'])} budget"
    shares = {"model": spend["model"], "judge": spend["judge"]}
    if spend["judge"] or spend["unsettled"]:
        parts = [f"{name} {dollars(amount)}" for name, amount in shares.items() if amount]
        if spend["unsettled"]:
            parts.append(f"at worst {dollars(spend['unsettled'])} for requests whose bill is unknown")
        words += f" ({', '.join(parts)})"
    if spend["unpriced"]:
        words += f"; {unpriced}"
    elif spend["per_1000_questions"]:
        words += f"; {dollars(spend['per_1000_questions'])} per 1,000 questions"
    return words
