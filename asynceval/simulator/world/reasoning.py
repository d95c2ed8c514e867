"""Answering the demo's questions from what was seen."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from asynceval.simulator.world.vision import Moment
from asynceval.simulator.world.vocabulary import NUMBERS, sequence, span, view_name


class _View:
    def __init__(self, moments: list[Moment]) -> None:
        self.frames = [frame for _, frame in moments]
        self.timed = [(time, frame) for time, frame in moments if time is not None]
        self.entrances: dict[str, int] = {}
        votes: dict[str, Counter[str]] = {}
        for index, frame in enumerate(self.frames):
            for colour, sighting in frame.items():
                self.entrances.setdefault(colour, index)
                votes.setdefault(colour, Counter())[sighting.shape] += 1
        self.shapes = {colour: shapes.most_common(1)[0][0] for colour, shapes in votes.items()}


def conclude(topic: str, slots: Mapping[str, str], seen: Mapping[str, list[Moment]]) -> str | None:
    """None if the frames do not tell."""
    views = {number: _View(moments) for number, moments in seen.items()}
    colour = slots.get("colour", "")
    try:
        match topic:
            case "which view":
                return next(
                    view_name(n) for n, view in views.items() if view.shapes.get(colour) == slots["shape"]
                )
            case "view order":
                return sequence(map(view_name, sorted(views, key=lambda n: views[n].entrances[colour])))
            case "meanwhile":
                moment = views[slots["view"]].entrances[colour]
                return next(iter(views[slots["view2"]].frames[moment]))
        return _about_one_view(topic, slots, next(iter(views.values())))
    except (LookupError, StopIteration):
        return None


def _about_one_view(topic: str, slots: Mapping[str, str], view: _View) -> str | None:
    colour = slots.get("colour", "")
    match topic:
        case "shape":
            return view.shapes[colour]
        case "colour":
            return next(each for each, shape in view.shapes.items() if shape == slots["shape"])
        case "objects":
            return NUMBERS[len(view.shapes)]
        case "returns":
            steps = pairwise([{}, *view.frames])
            return NUMBERS[sum(colour in frame and colour not in before for before, frame in steps)]
        case "direction":
            path = [frame[colour].x for frame in view.frames if colour in frame]
            return None if len(path) < 2 else "right" if path[-1] > path[0] else "left"
        case "span":
            # Each frame stands for an equal stretch, and the first stretch begins at 0.
            first, last = view.timed[0][0], view.timed[-1][0]
            shown = [time - first for time, frame in view.timed if colour in frame]
            return span(shown[0], shown[-1] + (last - first) / max(1, len(view.timed) - 1))
        case "first":
            return next(iter(view.entrances))
        case "order":
            return sequence(sorted(slots.values(), key=view.entrances.__getitem__))
    return str(view.shapes.get(colour) == slots["shape"])
