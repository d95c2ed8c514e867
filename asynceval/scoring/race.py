"""Which models cannot win, decided at looks that are fixed before any reply, and a race's result."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np

from asynceval.core.layout import Layout
from asynceval.core.question import Question
from asynceval.core.records import Population
from asynceval.core.results import RunResults
from asynceval.core.text import counted
from asynceval.scoring.layouts import categories_among, main_metric
from asynceval.scoring.pairing import Pairing, count_missing, unique_labels
from asynceval.scoring.regression import FEWEST_UNITS
from asynceval.scoring.scorecard import score_run
from asynceval.scoring.shapes import Caveat, Difference, Estimate
from asynceval.scoring.student import ALPHA

LOOKS = 11


class Defeat(NamedTuple):
    by: int
    """The place of the run that leads it."""
    points: float
    look: int
    questions: int


class Standings:
    """Who is still in a race. Runs go by their places in the list of entrants."""

    def __init__(
        self, entrants: int, selected: Sequence[Question], population: Population, layout: Layout
    ) -> None:
        self._entrants, self._population, self._metric = entrants, population["units"], main_metric(layout)
        by_category = self._metric["kind"] == "categories"
        self._categories = categories_among(self._metric, selected) if by_category else set()
        self.questions = sum(not question.rotation_of for question in selected)
        units = len({question.unit for question in selected})
        planned = np.geomspace(FEWEST_UNITS, max(self._population, FEWEST_UNITS), LOOKS).round()
        self.looks = [*sorted({int(count) for count in planned if count < units}), units]
        """After how many units. They go by the benchmark, so a larger --sample keeps the earlier ones."""
        self.taken = 0
        self.defeats: dict[int, Defeat] = {}

    @property
    def left(self) -> list[int]:
        return [place for place in range(self._entrants) if place not in self.defeats]

    @property
    def finished(self) -> bool:
        return len(self.left) == 1 or self.taken == len(self.looks)

    def look(self, runs: Sequence[RunResults]) -> dict[int, Defeat]:
        """Drops those that another leads beyond doubt. The ones left must hold the next look's prefix.

        The chance of ever dropping the best is under ALPHA. Towards the benchmark's end little sampling
        error is left and one lucky answer would decide, so a lead must also hold without that credit.
        """
        left, whole = self.left, self.looks[self.taken] == self._population
        self.taken += 1
        # A p-value is two-sided, and only one side can drop the best.
        level = ALPHA / (self._entrants - 1) * (1 if whole else 2 / LOOKS)
        pairing = Pairing([runs[place] for place in left])
        asked = len({one.question.rotation_of or one.question.id for one in runs[left[0]].results})
        found: dict[int, Defeat] = {}
        for (first, one), (second, other) in combinations(enumerate(left), 2):
            gaps = pairing.pair(first, second)
            if (
                self._categories
                and not whole
                and self._categories - categories_among(self._metric, gaps.questions)
            ):
                continue
            gap = gaps.overall() if whole else gaps.by_unit(finite=True)
            if gap["value"] and _holds(gap, level) and _holds(gaps.by_unit(finite=False), ALPHA):
                ahead, behind = (one, other) if gap["value"] > 0 else (other, one)
                if behind not in found or abs(gap["value"]) > found[behind].points:
                    found[behind] = Defeat(ahead, abs(gap["value"]), self.taken, asked)
        if len(found) == len(left):  # Failures leave each pair its own questions, so leads can form a circle.
            return {}
        self.defeats |= found
        return found


def _holds(lead: Difference, level: float) -> bool:
    return lead["p_value"] is not None and lead["p_value"] < level


class Dropped(TypedDict):
    look: int
    """From 1."""
    behind: str
    points: float


class Entrant(TypedDict):
    label: str
    path: str
    questions: int
    score: Estimate
    """The plain headline, on its own questions."""
    dropped: Dropped | None
    caveats: list[Caveat]
    cost_usd: float


class RaceResult(TypedDict):
    """The output of `asynceval race --json`."""

    title: str
    metric: str
    simulated: bool
    finished: bool
    """One model is left, or no question is."""
    leaders: list[str]
    """The labels of the models still in it, the highest score first."""
    verdict: str
    looks: int
    """How many were taken."""
    models: list[Entrant]
    """The leaders, then the others from the last one dropped."""
    share_of_full_run: float
    """In percent: the questions scored, of all that asking every model everything would take."""
    cost_usd: float
    notes: list[str]


def race_result(standings: Standings, runs: Sequence[RunResults]) -> RaceResult:
    labels, cards = unique_labels(runs), [score_run(run) for run in runs]
    models: list[Entrant] = [
        {
            "label": label,
            "path": card["path"],
            "questions": card["sample"]["questions"],
            "score": card["metrics"][card["headline"]],
            "dropped": None,
            "caveats": card["caveats"],
            "cost_usd": card["cost_usd"],
        }
        for label, card in zip(labels, cards, strict=True)
    ]
    for place, defeat in standings.defeats.items():
        models[place]["dropped"] = {"look": defeat.look, "behind": labels[defeat.by], "points": defeat.points}
    models.sort(
        key=lambda one: (
            -(one["dropped"]["look"] if one["dropped"] else LOOKS + 1),
            -(one["score"]["value"] or 0),
        )
    )
    leaders = [one["label"] for one in models if not one["dropped"]]
    population = cards[0]["sample"]["population"]
    return {
        "title": cards[0]["title"],
        "metric": cards[0]["titles"][cards[0]["headline"]],
        "simulated": any(card["simulated"] for card in cards),
        "finished": standings.finished,
        "leaders": leaders,
        "verdict": _verdict(standings, leaders, population),
        "looks": standings.taken,
        "models": models,
        "share_of_full_run": 100 * sum(one["questions"] for one in models) / (population * len(models)),
        "cost_usd": sum(one["cost_usd"] for one in models),
        "notes": list(_notes(labels, runs)) if standings.finished else [],
    }


def _verdict(standings: Standings, leaders: list[str], population: int) -> str:
    if len(leaders) == 1:
        return f"{leaders[0]} is the best on this benchmark, with 95% confidence."
    names = f"{', '.join(leaders[:-1])} and {leaders[-1]}"
    if not standings.finished:
        return f"The race is not finished: {names} cannot be told apart yet."
    if standings.questions < population:
        asked = counted(standings.questions, "question")
        return f"{names} cannot be told apart on {asked}. Raise --sample to go on."
    return f"{names} cannot be told apart, even on the whole benchmark."


def _notes(labels: list[str], runs: Sequence[RunResults]) -> Iterator[str]:
    for label, run in zip(labels, runs, strict=True):
        if missing := count_missing(run):
            yield f"{label} lacks {counted(missing, 'result')}, and was compared on the others."
