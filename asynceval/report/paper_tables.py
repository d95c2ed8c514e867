"""Scores in the shape of the papers' tables, as Markdown or LaTeX: a row for each model."""

from collections.abc import Iterator, Sequence

from asynceval.core.layout import ACCURACY, Published, published_figure
from asynceval.core.text import counted
from asynceval.report.markup import Style, TextTable, figure, render
from asynceval.scoring.shapes import Scorecard

_MOST_COLUMNS = 8
"""A breakdown with more values than this runs down the page, with the models across."""


def paper_tables(cards: Sequence[Scorecard], style: Style) -> str:
    """For each benchmark among `cards`, its main table and then one for each other breakdown."""
    benchmarks: dict[tuple[str, str], list[Scorecard]] = {}
    for card in cards:
        benchmarks.setdefault((card["title"], card["headline"]), []).append(card)
    return render((table for runs in benchmarks.values() for table in _tables(runs)), style)


def _tables(cards: list[Scorecard]) -> Iterator[TextTable]:
    titles = {each["tag"]: each["title"] for card in cards for each in card["breakdowns"] if each["rows"]}
    main = next(iter(titles), None)
    if main is not None and len(_values(cards, main)) > _MOST_COLUMNS:
        main = None
    yield _main_table(cards, main)
    for tag, title in titles.items():
        if tag != main:
            yield _breakdown_table(cards, tag, title)


def _main_table(cards: list[Scorecard], tag: str | None) -> TextTable:
    values, headline = _values(cards, tag), cards[0]["headline"]
    others = {key: title for card in cards for key, title in card["titles"].items()}
    title = others.pop(headline)
    measured, published = [], []
    for card in cards:
        main, metrics = card["metrics"][headline], card["metrics"]
        interval = "-" if main["low"] is None else f"{figure(main['low'])}-{figure(main['high'])}"
        rest = [figure(metrics[key]["value"] if key in metrics else None) for key in others]
        row = [*_measured_row(card, tag, values), figure(main["value"]), interval, *rest]
        measured.append([*row, f"{main['n']:,}"])
    for figures in cards[0]["published"]:
        first, *rest = (figure(published_figure(figures, key)) for key in (headline, *others))
        published.append([*_published_row(figures, tag, values), first, "-", *rest, "-"])
    header = ["Model", *values, "Overall", "95% CI", *others.values(), "n"]
    notes = [
        "The confidence interval (CI) is for the overall score on new videos like these.",
        *_notes(cards),
    ]
    return TextTable(f"{cards[0]['title']}: {_in_sentence(title)} (%)", header, measured, published, notes)


def _in_sentence(title: str) -> str:
    """Names such as M-Avg keep their capital."""
    return title[:1].lower() + title[1:] if title.partition(" ")[0][1:].islower() else title


def _breakdown_table(cards: list[Scorecard], tag: str, title: str) -> TextTable:
    values = _values(cards, tag)
    score = cards[0]["titles"][ACCURACY] if cards[0]["headline"] == ACCURACY else "score"
    caption = f"{cards[0]['title']}: {_in_sentence(score)} (%) by {_in_sentence(title)}"
    measured = [_measured_row(card, tag, values) for card in cards]
    published = [
        _published_row(figures, tag, values)
        for figures in cards[0]["published"]
        if tag in figures.get("breakdowns", {})
    ]
    notes = [f"Run {card['label']}: {caveat['message']}" for card in cards for caveat in card["caveats"]]
    if len(values) <= _MOST_COLUMNS:
        return TextTable(caption, ["Model", *values], measured, published, notes)
    header, *rows = map(list, zip([title, *values], *measured, *published, strict=True))
    return TextTable(caption, header, rows, [], notes)


def _scores(card: Scorecard, tag: str | None) -> dict[str, float | None]:
    return {
        row["name"]: row["value"] for each in card["breakdowns"] if each["tag"] == tag for row in each["rows"]
    }


def _values(cards: list[Scorecard], tag: str | None) -> list[str]:
    fullest_first = sorted((_scores(card, tag) for card in cards), key=len, reverse=True)
    return list(dict.fromkeys(value for scores in fullest_first for value in scores))


def _measured_row(card: Scorecard, tag: str | None, values: list[str]) -> list[str]:
    marks = ["simulated"] * card["simulated"] + ["incomplete"] * (not card["complete"])
    scores = _scores(card, tag)
    name = card["label"] + (f" ({', '.join(marks)})" if marks else "")
    return [name, *(figure(scores.get(value)) for value in values)]


def _published_row(figures: Published, tag: str | None, values: list[str]) -> list[str]:
    scores = figures.get("breakdowns", {}).get(tag or "", {})
    return [f"{figures['name']} (published)", *(figure(scores.get(value)) for value in values)]


def _notes(cards: list[Scorecard]) -> Iterator[str]:
    for card in cards:
        sample, sentences = card["sample"], []
        if sample["questions"] < sample["population"]:
            sentences.append(
                f"Scored on {sample['questions']:,} of {counted(sample['population'], 'question')}."
            )
        if possible := card["possible"]:
            sentences.append(
                f"Incomplete: {card['counts']['scored']:,} of {card['counts']['selected']:,} scored, "
                f"so accuracy on them all lies from {figure(possible['lowest'])} "
                f"to {figure(possible['highest'])}."
            )
        if other := card["other_reading"]:
            other_score = other["metrics"][card["headline"]]["value"]
            sentences.append(
                f"Judged by {card['grading']['judge']} with pass mark {card['grading']['pass_mark']}; with "
                f"{other['pass_mark']} the overall score is {figure(other_score)}."
            )
        if card["judge_mean"] is not None:
            sentences.append(
                f"The judge's mean is {card['judge_mean']:.2f} of {card['grading']['scale'][1]:g}."
            )
        if first := card["first_order"]:
            sentences.append(
                f"Options were rotated; in the first order the score is {figure(first['value'])}."
            )
        if sentences := sentences + [caveat["message"] for caveat in card["caveats"]] + card["deviations"]:
            yield f"Run {card['label']}: {' '.join(sentences)}"
    if cards[0]["published"] and cards[0]["published_source"]:
        yield f"Published figures: {cards[0]['published_source']}"
