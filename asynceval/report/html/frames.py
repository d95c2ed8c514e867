"""Which frames the models saw, with each list of times held once, and which to show first."""

from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any

from asynceval.core.question import Clip, Question, Source
from asynceval.core.text import printable


@dataclass
class SeenVideo:
    digest: str
    """Of its content when the run read it; empty if the run did not record one."""
    sources: list[Source] = field(default_factory=list)
    """Each place where a run found it."""
    ranks: dict[float, int] = field(default_factory=dict)
    """By frame time. Where not all frames fit, those of the lowest ranks are shown."""


class Strips:
    """A strip is the frames of one view, in the order sent."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.videos: list[SeenVideo] = []
        self._strip_numbers: dict[tuple[object, ...], int] = {}
        self._video_numbers: dict[tuple[object, ...], int] = {}

    def add(
        self, question: Question, digests: list[str], views: list[list[float]] | None
    ) -> list[int] | None:
        """The numbers of a reply's strips."""
        if not views or not len(views) == len(digests) == len(question.clips):
            return None
        return [
            self._strip(self._video(clip.source, digest), clip, times)
            for clip, digest, times in zip(question.clips, digests, views, strict=True)
            if times
        ]

    def _video(self, source: Source, digest: str) -> int:
        number = self._video_numbers.setdefault((digest or source, source.fps), len(self.videos))
        if number == len(self.videos):
            self.videos.append(SeenVideo(digest))
        if source not in self.videos[number].sources:
            self.videos[number].sources.append(source)
        return number

    def _strip(self, video: int, clip: Clip, times: list[float]) -> int:
        number = self._strip_numbers.setdefault((video, clip, *times), len(self.rows))
        if number == len(self.rows):
            self.rows.append({"video": video, "clip": clip_row(clip), "times": times})
            ranks, in_order = self.videos[video].ranks, sorted(set(times))
            for rank, position in enumerate(spread_order(len(in_order))):
                time = in_order[position]
                ranks[time] = min(rank, ranks.get(time, rank))
        return number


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
