"""Made-up benchmarks shaped like real ones, with a model whose true scores are known.

An answer is right when a normal variable is positive: the mean of the question's kind, plus luck that is
shared within a group or a video, plus luck of its own. The luck has variance 1 in all. Where there is partial
credit, an answer's worth is a rising function of that variable.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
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
# The published sizes of MLVU's tasks, and of VSI-Bench's types: four of numbers, then six of choices.
MLVU_SIZES = (539, 355, 352, 206, 259, 200, 264)
VSI_SIZES = (565, 834, 953, 288, 710, 618, 194, 217, 378, 373)
VSI_SHARES = [1 / 8] * 7 + [1 / 24] * 3
CHAIN = [0, 6.25, 25, 56.25, 100]
GRID = np.array([NORMAL.inv_cdf((step + 0.5) / 4000) for step in range(4000)])


class Draw(NamedTuple):
    questions: list[Question]
    means: np.ndarray
    luck: Callable[[], np.ndarray]
    kinds: list[tuple[dict[str, str], float, float]]
    """The tags, expected number and mean of each kind of question."""
    figures: Callable[[float], dict] = lambda shift: {}
    """The true scores, in percent, that the kinds do not give, if every mean is shifted so far."""
    worth: Callable[[np.ndarray], np.ndarray] | None = None


_question = partial(Question, text="", answer="A", grader="choice")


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
        _question(id=f"{group}-{step}", group=str(group), clips=clips, tags=own)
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
    return Draw(questions, means[capabilities].ravel(), luck, kinds, lambda shift: {"Robustness": robustness})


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
        _question(
            id=str(row),
            clips=tuple(clips[video - video % 4 + (video + view) % 4] for view in range(views)),
            tags=tags,
        )
        for row, (video, views, tags, _) in enumerate(rows)
    ]
    scenes = scene_of[[row[0] for row in rows]]

    def luck():
        return rng.normal(0, VIDEO_LUCK**0.5, 70)[scenes] + rng.normal(0, (1 - VIDEO_LUCK) ** 0.5, len(rows))

    return Draw(questions, np.array([row[3] for row in rows]), luck, kinds)


def _plain(rng, kinds, means, worth, graders, figures=lambda shift: {}, count=1200):
    """Three questions a video on average. `kinds` holds each kind's share of the questions."""
    drawn = rng.choice(len(kinds), count, p=np.array(kinds) / sum(kinds))
    videos = rng.integers(count // 3, size=count)
    clips = [(_clip(video),) for video in range(count // 3)]
    tags = [{"kind": str(kind)} for kind in range(len(kinds))]
    questions = [
        _question(id=str(row), clips=clips[video], tags=tags[kind], grader=graders[kind])
        for row, (kind, video) in enumerate(zip(drawn.tolist(), videos.tolist(), strict=True))
    ]

    def luck():
        return rng.normal(0, VIDEO_LUCK**0.5, count)[videos] + rng.normal(0, (1 - VIDEO_LUCK) ** 0.5, count)

    own = None if worth is None else lambda latent, kind=drawn: worth(latent, kind)
    return Draw(questions, means[drawn], luck, list(zip(tags, kinds, means, strict=True)), figures, own)


def spans(rng):
    """Overlaps, of which a tenth to a half are 0."""
    mean = rng.uniform(0, 1.2, 1)

    def worth(latent, kind):
        return np.tanh(0.55 * np.maximum(latent, 0))

    def figures(shift):
        return {"Recall": 100 * NORMAL.cdf(mean[0] + shift - np.arctanh(0.5) / 0.55)}

    return _plain(rng, [1], mean, worth, ["span"], figures)


def near_half(rng):
    """Values about 0.06 either side of 0.5, where the interval for right or wrong is eight times too wide."""
    return _plain(rng, [1], rng.uniform(-1, 1, 1), lambda latent, kind: 0.5 + 0.06 * latent, ["span"])


def judged(rng):
    """The mean of a judge's whole scores from 0 to 3."""

    def worth(latent, kind):
        return np.digitize(latent, [-0.6, 0, 0.6]) / 3

    return _plain(rng, [1], rng.uniform(-0.7, 1, 1), worth, ["judge-score"])


def mlvu(rng):
    """Right or wrong, in seven categories that weigh the same."""
    means = rng.uniform(0, 0.7) + rng.normal(0, 0.4, 7)

    def figures(shift):
        return {"Headline": 100 * np.mean([NORMAL.cdf(mean + shift) for mean in means])}

    return _plain(rng, MLVU_SIZES, means, None, ["choice"] * 7, figures)


def vsi_bench(rng):
    """Numbers scored in tenths, and choices, in ten types of which three are averaged first."""
    means = rng.uniform(-0.3, 0.5) + rng.normal(0, 0.3, 10)

    def worth(latent, kind):
        return np.where(kind < 4, np.clip(np.round(5 + 4 * latent), 0, 10) / 10, latent > 0)

    def figures(shift):
        scores = [worth(mean + shift + GRID, kind).mean() for kind, mean in enumerate(means)]
        return {"Headline": 100 * np.dot(VSI_SHARES, scores)}

    return _plain(rng, VSI_SIZES, means, worth, ["relative-number"] * 4 + ["choice"] * 6, figures)


def video_mme_v2(rng):
    """800 groups of four, scored by their right answers: all of them, or those before the first miss."""
    mean = rng.uniform(-0.2, 0.9)
    tags = [{"kind": "relevance"}, {"kind": "logic"}]
    questions = [
        _question(id=f"{group}-{step}", group=str(group), clips=clips, tags=tags[kind])
        for group, kind in enumerate(rng.integers(2, size=800).tolist())
        for clips in [(_clip(group),)]
        for step in range(4)
    ]

    def luck():
        return rng.normal(0, GROUP_LUCK**0.5, 800).repeat(4) + rng.normal(0, (1 - GROUP_LUCK) ** 0.5, 3200)

    def figures(shift):
        nodes, mass = np.polynomial.hermite_e.hermegauss(24)
        right = np.vectorize(NORMAL.cdf)((mean + shift + GROUP_LUCK**0.5 * nodes) / (1 - GROUP_LUCK) ** 0.5)
        scores = np.zeros(2)
        for marks in product((0, 1), repeat=4):
            chance = (right ** sum(marks) * (1 - right) ** (4 - sum(marks))) @ mass / mass.sum()
            scores += chance * np.array([CHAIN[sum(marks)], CHAIN[(*marks, 0).index(0)]])
        return {"Headline": scores.mean(), ("kind", "relevance"): scores[0], ("kind", "logic"): scores[1]}

    return Draw(questions, np.full(3200, mean), luck, [(own, 1, mean) for own in tags], figures)


class Shape(NamedTuple):
    name: str
    draw: Callable[[np.random.Generator], Draw]
    strata: tuple[str, ...] = ()
    breakdowns: tuple[str, ...] = ()
    metrics: tuple[tuple[str, dict], ...] = ()
    """The one whose key is `headline` is that."""


_ROBUSTNESS = {"kind": "robustness", "tag": "variant", "variants": list(VARIANTS)}
_BY_KIND = {"kind": "categories", "tag": "kind"}
_TABLES = [{"where": {"kind": ["logic"]}, "steps": [1, 1, 1, 1], "scores": CHAIN}, {"scores": CHAIN}]
_KIND = ("kind",)
SHAPES = (
    Shape("Video-TT", video_tt, ("capability",), ("variant", "capability"), (("robustness", _ROBUSTNESS),)),
    Shape("GameplayQA", gameplayqa, ("task",), ("level", "task", "game")),
    Shape("spans", spans, metrics=(("recall", {"kind": "threshold", "at_least": 0.5}),)),
    Shape("near-half", near_half),
    Shape("judged", judged),
    Shape("MLVU", mlvu, _KIND, (), (("headline", _BY_KIND),)),
    Shape("VSI-Bench", vsi_bench, _KIND, _KIND, (("headline", _BY_KIND | {"merge": {"one": list("789")}}),)),
    Shape("Video-MME-v2", video_mme_v2, _KIND, _KIND, (("headline", {"kind": "groups", "tables": _TABLES}),)),
)


class World:
    """One benchmark, a model's answers to it, a weaker rival's, and the `truth` on endless new videos."""

    def __init__(self, shape, rng):
        draw = shape.draw(rng)
        self.questions = draw.questions
        ids = [question.id for question in draw.questions]
        luck = draw.luck()
        rival_luck = RIVAL_LIKENESS * luck + (1 - RIVAL_LIKENESS**2) ** 0.5 * draw.luck()
        worth = draw.worth or (lambda latent: 1.0 * (latent > 0))
        own, rival = worth(draw.means + luck), worth(draw.means - RIVAL_GAP + rival_luck)
        self.worth = dict(zip(ids, own.tolist(), strict=True))
        self.cost = dict(zip(ids, (rng.lognormal(0, 0.5, len(ids)) * (2 - own)).tolist(), strict=True))
        self._results = {
            question.id: [Result(question, outcome="answered", value=value) for value in values]
            for question, *values in zip(draw.questions, own.tolist(), rival.tolist(), strict=True)
        }
        self.layout = {
            "breakdowns": [{"tag": tag, "title": tag} for tag in shape.breakdowns],
            "metrics": dict(shape.metrics),
            "headline": "headline" if "headline" in dict(shape.metrics) else "accuracy",
        }
        self.truth = _expected_scores(draw, 0)
        main = self.layout["headline"].title()
        self.truth["Difference"] = self.truth[main] - _expected_scores(draw, -RIVAL_GAP)[main]

    def rows_of(self, unit):
        """The rows of the breakdowns that a unit counts towards."""
        return {item for question in unit for item in question.tags.items()}

    def results(self, units, rival=False):
        return [self._results[question.id][rival] for unit in units for question in unit]


def _expected_scores(draw, shift):
    totals, weights = defaultdict(float), defaultdict(float)
    for kind, (tags, weight, mean) in enumerate(draw.kinds):
        share = draw.worth(mean + shift + GRID, kind).mean() if draw.worth else NORMAL.cdf(mean + shift)
        for key in ("Accuracy", *tags.items()):
            totals[key] += weight * share
            weights[key] += weight
    return {key: 100 * total / weights[key] for key, total in totals.items()} | draw.figures(shift)
