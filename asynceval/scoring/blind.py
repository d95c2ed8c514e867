"""Which questions a model answers without the video, and the score that is left without them."""

from typing import TypedDict

from asynceval.core.errors import UsageError
from asynceval.core.question import Question
from asynceval.core.results import PassMark, Result, RunResults
from asynceval.core.text import counted
from asynceval.scoring.caveats import caveats_of
from asynceval.scoring.metrics import measure_all, titles
from asynceval.scoring.pairing import Pairing, chance_of_guessing, scored_questions
from asynceval.scoring.rotation import one_per_question
from asynceval.scoring.scorecard import own_pass_mark
from asynceval.scoring.shapes import Caveat, Estimate, Metrics
from asynceval.scoring.table import Table


class BlindQuestion(TypedDict):
    id: str
    text: str
    answer: str
    """The gold answer: "B. its text" where there are options."""


class BlindCheck(TypedDict):
    title: str
    label: str
    """Of the run without video."""
    simulated: bool
    trials: int
    questions: int
    """Those with every blind trial scored."""
    blind_accuracy: Estimate
    blind: Metrics
    titles: dict[str, str]
    caveats: list[Caveat]
    answerable: list[BlindQuestion]
    """Right, or worth at least half, in every trial without video."""
    expected_by_chance: float | None
    """How many a model that guessed afresh each time would have. None if any question is open-ended."""
    sighted_label: str | None
    sighted: Metrics | None
    """The run with video, on the questions that were checked."""
    sighted_without: Metrics | None
    """The same, less the answerable ones."""
    notes: list[str]


def blind_check(blind_run: RunResults, sighted_run: RunResults | None = None) -> BlindCheck:
    manifest, trials = blind_run.manifest, blind_run.invocation["trials"]
    # Imported replies have no settings, and may well have been made without video.
    if manifest["settings"].get("ablation", "no-video") != "no-video":
        raise UsageError(
            f"The run in {blind_run.path} saw the videos. Give one made with --ablation no-video."
        )
    pass_mark = own_pass_mark(blind_run)
    checked = list(scored_questions(blind_run).values())
    answerable = [own[0].question for own in checked if all(_is_near(result, pass_mark) for result in own)]
    population = blind_run.invocation["population"]["units"]
    table = Table([result for own in checked for result in own], pass_mark, population)
    check: BlindCheck = {
        "title": manifest["layout"]["title"],
        "label": manifest["label"],
        "simulated": manifest["simulated"],
        "trials": trials,
        "questions": len(checked),
        "blind_accuracy": table.estimate(table.worth),
        "blind": measure_all(table, manifest["layout"]),
        "titles": titles(manifest["layout"], table),
        "caveats": caveats_of(blind_run, pass_mark, table.questions),
        "answerable": [
            {"id": question.id, "text": question.text, "answer": gold_answer(question)}
            for question in sorted(answerable, key=lambda question: question.id)
        ],
        "expected_by_chance": chance_of_guessing(blind_run, [own[0].question for own in checked], trials),
        "sighted_label": None,
        "sighted": None,
        "sighted_without": None,
        "notes": [],
    }
    if unchecked := len(one_per_question(blind_run.results, pass_mark)) // trials - len(checked):
        check["notes"].append(
            f"Not checked, as some tries without video have no score: {counted(unchecked, 'question')}."
        )
    if trials == 1:
        check["notes"].append("With one try, a lucky guess looks like knowledge. Use --tries 3 or more.")
    if sighted_run is not None:
        _add_sighted_scores(check, blind_run, sighted_run)
    return check


def _is_near(result: Result, pass_mark: PassMark) -> bool:
    """An estimate or a span is hardly ever exact, so half its worth counts as knowing the answer."""
    return (result.worth(pass_mark) or 0) >= 0.5


def _add_sighted_scores(check: BlindCheck, blind_run: RunResults, sighted_run: RunResults) -> None:
    try:
        pairing = Pairing([sighted_run, blind_run]).checked()
    except UsageError as nothing_shared:
        # The list was paid for and stands by itself.
        check["notes"].append(str(nothing_shared))
        return
    sighted, layout = pairing.tables[0], blind_run.manifest["layout"]
    check["sighted_label"] = sighted_run.manifest["label"]
    check["sighted"] = measure_all(sighted, layout)
    sighted.drop({question["id"] for question in check["answerable"]})
    check["sighted_without"] = measure_all(sighted, layout)
    if any(pairing.left_out):
        shared = counted(len(pairing.questions), "question")
        check["notes"].append(f"The scores with video are on the {shared} that both runs scored.")


def gold_answer(question: Question) -> str:
    text = (question.options or {}).get(question.answer)
    return question.answer if text is None else f"{question.answer}. {text}"
