"""Made-up benchmarks shaped like Video-TT and GameplayQA, with a model whose true scores are known.

An answer is right when a normal variable is positive: the mean of the question's kind, plus luck that is
shared within a group or a video, plus luck of its own. The luck has variance 1 in all.
"""

from collections import defaultdict
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from asynceval.core.question import Clip, Question, Source
from asynceval.core.results import Result

NORMAL = NormalDist()
RIVAL_GAP, RIVAL_LIKENESS = 0.1, 0.6

# GPT-4o's published accuracy by variant. The shared luck is set to give about its published robustness, 36%.
VARIANTS = {"primary": 0.366, "rephrased": 0.354, "led": 0.675, "misled": 0.398, "choice": 0.466}
GROUP_LUCK = 0.5
# The published number of questions in each task, by level. Level 3 has several views.
TASK_SIZES = {1: (162, 147, 70, 61, 29), 2: (423, 81, 281, 195, 75, 180, 148), 3: (207, 117, 189)}
VIDEO_LUCK = 0.08


class Draw(NamedTuple):
    questions: list[Question]
    means: np.ndarray
    luck: Callable[[], np.ndarray]
    kinds: list[tuple[dict[str, str], float, float]]
    """The tags, expected number and mean of each kind of question."""
    robustness: float | None = None


def _clip(video):
    return Clip(Source(f"{video}.mp4"))


def video_tt(rng):
    """1,000 groups of five on 960 videos, in 18 capabilities of uneven size. Rows are in no telling order."""
    weights = rng.dirichlet(np.full(18, 2.0))
    skills = rng.uniform(-0.4, 0.6) + rng.normal(0, 0.25, 18)
    means = skills[:, None] + [NORMAL.inv_cdf(share) for share in VARIANTS.values()]
    tags = [[{"capability": str(kind), "variant": variant} for variant in VARIANTS] for kind in range(18)]
    capabilities = rng.choice(18, 1000, p=weights)
    videos = rng.permutation(1000) % 960
    questions = [
        Question(id=f"{group}-{step}", text="", answer="A", group=str(group), clips=clips, tags=own)
        for group, clips in enumerate((_clip(video),) for video in videos.tolist())
        for step, own in enumerate(tags[capabilities[group]])
    ]

    def luck():
        shared = rng.normal(0, VIDEO_LUCK**0.5, 960)[videos] + rng.normal(
            0, (GROUP_LUCK - VIDEO_LUCK) ** 0.5, 1000
        )
        return shared.repeat(5) + rng.normal(0, (1 - GROUP_LUCK) ** 0.5, 5000)

    nodes, mass = np.polynomial.hermite_e.hermegauss(24)
    right = np.vectorize(NORMAL.cdf)((means[..., None] + GROUP_LUCK**0.5 * nodes) / (1 - GROUP_LUCK) ** 0.5)
    robustness = 100 * (weights @ right.prod(axis=1) @ mass) / (weights @ right[:, 0] @ mass)
    kinds = [(tags[kind][step], weights[kind], mean) for (kind, step), mean in np.ndenumerate(means)]
    return Draw(questions, means[capabilities].ravel(), luck, kinds, robustness)


def gameplayqa(rng):
    """2,365 questions, spread unevenly over 60 lone videos and 10 sets of four. Rows are sorted by video."""
    skill = rng.uniform(0, 0.7)
    scene_of = np.concatenate([np.arange(60), 60 + np.arange(40) // 4])
    games = [str(scene % 6 if scene < 60 else 6 + scene % 3) for scene in scene_of.tolist()]
    weights = rng.gamma(3, size=100)
    rows, kinds = [], []
    for level, sizes in TASK_SIZES.items():
        first = 60 if level == 3 else 0
        for task, size in enumerate(sizes):
            mean = skill + 0.15 * (2 - level) + rng.normal(0, 0.3)
            tags = {game: {"level": str(level), "task": f"{level}.{task}", "game": game} for game in games}
            kinds += [(tags[game], size / (100 - first), mean) for game in games[first:]]
            videos = first + rng.choice(100 - first, size, p=weights[first:] / weights[first:].sum())
            views = rng.integers(2, 5, size) if level == 3 else np.ones(size, int)
            rows += [
                (v, n, tags[games[v]], mean) for v, n in zip(videos.tolist(), views.tolist(), strict=True)
            ]
    rows.sort(key=lambda row: row[0])
    clips = list(map(_clip, range(100)))
    questions = [
        Question(
            id=str(row),
            text="",
            answer="A",
            clips=tuple(clips[video - video % 4 + (video + view) % 4] for view in range(views)),
            tags=tags,
        )
        for row, (video, views, tags, _) in enumerate(rows)
    ]
    scenes = scene_of[[row[0] for row in rows]]

    def luck():
        return rng.normal(0, VIDEO_LUCK**0.5, 70)[scenes] + rng.normal(0, (1 - VIDEO_LUCK) ** 0.5, len(rows))

    return Draw(questions, np.array([row[3] for row in rows]), luck, kinds)


class Shape(NamedTuple):
    name: str
    draw: Callable[[np.random.Generator], Draw]
    strata: tuple[str, ...]
    breakdowns: tuple[str, ...]


SHAPES = (
    Shape("Video-TT", video_tt, ("capability",), ("variant", "capability")),
    Shape("GameplayQA", gameplayqa, ("task",), ("level", "task", "game")),
)


class World:
    """One benchmark, a model's answers to it, a weaker rival's, and the `truth` on endless new videos."""

    def __init__(self, shape, rng):
        draw = shape.draw(rng)
        self.questions = draw.questions
        ids = [question.id for question in draw.questions]
        luck = draw.luck()
        rival_luck = RIVAL_LIKENESS * luck + (1 - RIVAL_LIKENESS**2) ** 0.5 * draw.luck()
        right = draw.means + luck > 0
        self.right = dict(zip(ids, right.tolist(), strict=True))
        self.rival = dict(zip(ids, (draw.means - RIVAL_GAP + rival_luck > 0).tolist(), strict=True))
        self.cost = dict(zip(ids, (rng.lognormal(0, 0.5, len(ids)) * (2 - right)).tolist(), strict=True))
        self._results = {
            question.id: Result(question, outcome="answered", choice="A" if self.right[question.id] else "B")
            for question in draw.questions
        }
        self.layout = {"breakdowns": [{"tag": tag, "title": tag} for tag in shape.breakdowns]}
        self.truth = _expected_scores(draw.kinds)
        if draw.robustness is not None:
            self.layout["robustness"] = {"tag": "variant", "primary": "primary", "variants": list(VARIANTS)}
            self.truth["Robustness"] = draw.robustness

    def rows_of(self, unit):
        """The rows of the breakdowns that a unit counts towards."""
        return {item for question in unit for item in question.tags.items()}

    def results(self, units):
        return [self._results[question.id] for unit in units for question in unit]


def _expected_scores(kinds):
    totals, weights = defaultdict(float), defaultdict(float)
    for tags, weight, mean in kinds:
        share = NORMAL.cdf(mean)
        shares = dict.fromkeys(["Accuracy", *tags.items()], share)
        for key, value in (shares | {"Difference": share - NORMAL.cdf(mean - RIVAL_GAP)}).items():
            totals[key] += weight * value
            weights[key] += weight
    return {key: 100 * total / weights[key] for key, total in totals.items()}
