"""Lines other runs up with a benchmark's questions, to serve as references."""

from collections.abc import Sequence
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.layout import Layout
from asynceval.core.question import Question
from asynceval.core.records import References
from asynceval.core.results import Result, RunResults
from asynceval.scoring.layouts import main_metric
from asynceval.scoring.pairing import identity, scored_questions, unique_labels
from asynceval.scoring.references import values_by_id
from asynceval.scoring.scorecard import own_pass_mark
from asynceval.scoring.table import Table


def filled(
    blank: References,
    order: Sequence[Sequence[Question]],
    layout: Layout,
    runs: Sequence[RunResults],
    own: Path,
) -> References:
    """Each is read by this layout's headline. The run in `own`, and any on other questions, is left out."""
    runs = [run for run in runs if run.path.resolve() != own.resolve()]
    if not runs:
        raise UsageError(f"{own} cannot be its own reference. Name the folder of another run.")
    questions = {identity(question): question for unit in order for question in unit}
    values: dict[str, list[float | None]] = {}
    for label, run in zip(unique_labels(runs), runs, strict=True):
        scored, pass_mark = scored_questions(run), own_pass_mark(run)
        # By worth, since a chosen letter means nothing beside options in another order.
        results = [
            Result(question, result.trial, "answered", value=result.worth(pass_mark))
            for key, question in questions.items()
            for result in scored.get(key, ())
        ]
        results += [Result(question) for key, question in questions.items() if key not in scored]
        found = values_by_id(Table(results, pass_mark), main_metric(layout))
        if not found.keys().isdisjoint(blank["ids"]):
            values[label] = [round(found[name], 4) if name in found else None for name in blank["ids"]]
    if not values:
        raise UsageError(
            f"No reference has a scored question of {layout['title']} with the same id, text and gold "
            "answer. Name a run on the same data. In a suite, put `reference` under its own [[tasks]]."
        )
    return blank | {"values": values}
