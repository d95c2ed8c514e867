"""Which pictures the models saw, with each list of times held once, and which to show first."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any, Literal

from asynceval.core.question import Clip, Question, Source
from asynceval.core.text import printable
from asynceval.report.html.grouping import Run, Sent
from asynceval.store.questions import Media

STILLS = 8
"""Shown of a clip that was sent as video."""
_USUAL_QUALITY = 85


@dataclass(frozen=True, slots=True)
class Strip:
    """The pictures of one view, in the order sent."""

    kind: Literal["frames", "video", "image"]
    clip: Clip
    digest: str
    """Of the source when the run read it; empty if the run did not record one."""
    times: tuple[float, ...]
    max_side: int | None
    quality: int
    timed: bool = False
    """Each frame was preceded by its time."""

    def row(self) -> dict[str, Any]:
        sent = {"times": self.times, "side": self.max_side, "timed": self.timed}
        return {"kind": self.kind, "clip": clip_row(self.clip), **sent}


@dataclass
class SeenSource:
    digest: str
    max_side: float = 0
    """The most that any run sent."""
    places: list[Source] = field(default_factory=list)
    """Each place where a run found it."""
    ranks: dict[float, int] = field(default_factory=dict)
    """By frame time. Where not all frames fit, those of the lowest ranks are shown."""


class Strips:
    """`length_of` gives a video's seconds, or None if no stills are to be taken from it."""

    def __init__(self, length_of: Callable[[Source], float | None]) -> None:
        self.numbers: dict[Strip, int] = {}
        self._length_of = length_of

    def add(self, run: Run, question: Question, sent: Sent, views: list[list[float]]) -> list[int]:
        """The numbers of a reply's strips, as sent. `views` are the frame times in its record."""
        settings, clips = run.card["settings"], question.clips
        own = [*clips, *map(Clip, question.images)]
        if run.ablation == "no-video" or not settings.get("input") or len(sent.digests) != len(own):
            return []
        media = [Media(clip, sent.digests[place], place >= len(clips)) for place, clip in enumerate(own)]
        # A record has the question's views first, and a request has them last.
        complete = len(views) == sum(not one.is_image for one in (*media, *sent.examples))
        times = iter([*views[len(clips) :], *views[: len(clips)]] if complete else ())
        size = settings.get("max_side"), settings.get("quality") or _USUAL_QUALITY
        stamps = settings.get("timestamps")
        timed = question.grader == "span" if stamps == "spans" else bool(stamps)
        found = []
        for clip, digest, is_image in (*sent.examples, *media):
            if is_image:
                found.append(Strip("image", clip, digest, (0,), *size))
            elif settings["input"] == "video":
                found.append(Strip("video", clip, digest, self._stills(clip), *size))
            elif view := next(times, None):
                found.append(Strip("frames", clip, digest, tuple(view), *size, timed))
        return [self.numbers.setdefault(strip, len(self.numbers)) for strip in found]

    def by_source(self) -> tuple[list[dict[str, Any]], list[SeenSource]]:
        """The strips' rows, each with the number of its source, and those sources."""
        rows, seen = [], dict[tuple[object, ...], tuple[int, SeenSource]]()
        for strip in self.numbers:
            place = strip.clip.source
            key = (strip.digest or place, place.fps)
            number, source = seen.setdefault(key, (len(seen), SeenSource(strip.digest)))
            rows.append(strip.row() | {"source": number})
            source.max_side = max(source.max_side, strip.max_side or float("inf"))
            if place not in source.places:
                source.places.append(place)
            in_order = sorted(set(strip.times))
            for rank, position in enumerate(spread_order(len(in_order)) if in_order else ()):
                time = in_order[position]
                source.ranks[time] = min(rank, source.ranks.get(time, rank))
        return rows, [source for _, source in seen.values()]

    def _stills(self, clip: Clip) -> tuple[float, ...]:
        if (length := self._length_of(clip.source)) is None:
            return ()
        start, end = clip.start or 0, length if clip.end is None else min(clip.end, length)
        return tuple(round(start + (end - start) * (step + 0.5) / STILLS, 2) for step in range(STILLS))


def clip_row(clip: Clip) -> dict[str, Any]:
    """The file's name without its path, since reports get shared."""
    label = printable(clip.label or "")
    return {"name": printable(clip.source.name), "label": label, "start": clip.start, "end": clip.end}


@cache
def spread_order(length: int) -> tuple[int, ...]:
    """Positions in an order whose every prefix is spread out: the middle, both ends, the quarters..."""
    last = length - 1
    order = dict.fromkeys([round(last / 2), 0, last])
    for number in count(2):
        if len(order) >= length:
            break
        bits = f"{number:b}"
        order[round(last * int(bits[::-1], 2) / 2 ** len(bits))] = None
    return tuple(order)
