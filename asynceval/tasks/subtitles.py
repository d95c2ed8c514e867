"""Subtitles as a timeline: each entry is on screen until the next, and an empty one clears the screen."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from asynceval.core.request import Image, Video
from asynceval.tasks.tables.values import as_seconds

Timeline = tuple[tuple[float, str], ...]
Cue = tuple[float, float, str]

_TIME = r"\d+:\d\d:\d\d[,.]\d+"
_SRT_CUE = re.compile(rf"^({_TIME}) *--> *({_TIME}).*((?:\n.+)*)", re.MULTILINE)


def timeline(cues: Iterable[Cue]) -> Timeline:
    """Where cues overlap, the later one takes over."""
    entries: list[tuple[float, str]] = []
    for start, end, text in sorted(cues):
        if (line := " ".join(text.split())) and end > start:
            if entries and entries[-1][0] >= start:
                entries.pop()
            entries += [(start, line), (end, "")]
    return tuple(entries)


def srt_cues(text: str) -> list[Cue]:
    return [
        (as_seconds(start) or 0, as_seconds(end) or 0, html.unescape(re.sub(r"</?\w[^<>]*>", "", lines)))
        for start, end, lines in _SRT_CUE.findall(re.sub(r"\r\n?", "\n", text))
    ]


def lines_at_frames(subtitles: Timeline, view: Sequence[Image | Video]) -> list[str]:
    """For each place in the view, the line on screen; empty if there is none, or it was given already.

    The lines are in time order even when the frames are shuffled: only the pictures are ablated.
    """
    lines, given = [], -1
    for time in sorted(frame.time for frame in view if isinstance(frame, Image)):
        index = bisect_right(subtitles, time, key=lambda entry: entry[0]) - 1
        lines.append(subtitles[index][1] if index > given else "")
        given = index
    return lines


def spoken(subtitles: Timeline, views: Sequence[Sequence[Image | Video]]) -> str:
    """The lines on screen in the frames sent; all of them for a model that gets the video, or none of it."""
    lines = lines_at_frames(subtitles, views[0]) if views else []
    return "\n".join(filter(None, lines or [line for _, line in subtitles]))
