"""Thumbnails of the frames that the models saw, as many as fit."""

import asyncio
import base64
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from asynceval.core.errors import AsyncevalError, VideoError
from asynceval.core.paths import cache_root
from asynceval.core.question import Source
from asynceval.core.text import counted
from asynceval.report.html.frames import SeenSource

_SIZES = ((640, 70, 44_000), (448, 65, 22_000), (320, 60, 12_000), (224, 55, 7_000), (128, 50, 3_000))
"""The longer side in pixels, the JPEG quality, and the bytes that such a picture typically takes."""
_WORTH_SHRINKING_FOR = 16
"""Frames of each video. For more than that, pictures stay large enough to read."""
_ENTRY_BYTES = 32
"""A thumbnail's time and punctuation in the page."""
_VIDEO_BYTES = 80
"""A video's own entry, with any reason for having no thumbnails."""
_PROBED_VIDEOS = 8

MISSING = "missing or unreadable"
CHANGED = "changed since the run"
UNCHECKED = "not hashed by the run, so it may have changed"

Frame = tuple[int, float]
"""A video's number and a time in it."""


@dataclass
class Thumbnails:
    images: dict[Frame, str] = field(default_factory=dict)
    """JPEGs in base64."""
    problems: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> str:
        """Holds only numbers, base64 and this file's own words, so it is safe inside a script element."""
        by_video: dict[int, list[tuple[float, str]]] = {}
        for (video, time), image in self.images.items():
            by_video.setdefault(video, []).append((time, image))
        content = {"images": by_video, "problems": self.problems}
        return orjson.dumps(content, option=orjson.OPT_NON_STR_KEYS).decode()


def make_thumbnails(videos: list[SeenSource], limit_bytes: int, cache_dir: Path | None) -> Thumbnails:
    made = Thumbnails()
    if not videos:
        return made
    try:
        digests = present_digests({source for video in videos for source in video.places}, cache_dir)
    except AsyncevalError as error:
        return Thumbnails(notes=[f"No thumbnails, as the videos could not be checked. {error}"])
    sources = _unchanged_sources(videos, digests, made.problems)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        ranked = sorted(
            (rank, video, time) for video in sources for time, rank in videos[video].ranks.items()
        )
        wanted = [(video, time) for _, video, time in ranked]
        room = limit_bytes - _VIDEO_BYTES * len(videos)
        decoder = _Decoder(threads, videos, sources, _size_for(videos, room), made.problems)
        roomy = 2 * len(wanted) * decoder.size[2] <= room
        images = decoder.decode(wanted if roomy else wanted[: decoder.how_many_fit(wanted, room)])
    wanted = [frame for frame in wanted if frame[0] not in made.problems]
    for frame in wanted:
        if frame not in images or (room := room - len(images[frame]) - _ENTRY_BYTES) < 0:
            break
        made.images[frame] = images[frame]
    made.notes = _notes(made, len(wanted))
    return made


def _size_for(videos: list[SeenSource], room: int) -> tuple[int, int, int]:
    everything = sum(len(video.ranks) for video in videos)
    enough = sum(min(len(video.ranks), _WORTH_SHRINKING_FOR) for video in videos)
    needed = (everything, everything, enough, enough // 4)
    return next((size for size, n in zip(_SIZES, needed, strict=False) if n * size[2] <= room), _SIZES[-1])


@dataclass
class _Decoder:
    threads: ThreadPoolExecutor
    videos: list[SeenSource]
    sources: dict[int, Source]
    size: tuple[int, int, int]
    problems: dict[int, str]

    def how_many_fit(self, frames: list[Frame], room: int) -> int:
        """Judged by a few frames, and a little high, since what is left over is dropped afterwards."""
        probed = self.decode(frames[:: max(1, len(frames) // _PROBED_VIDEOS)])
        typical = sum(map(len, probed.values())) / len(probed) if probed else self.size[2]
        return max(0, int(1.15 * room / (typical + _ENTRY_BYTES)))

    def decode(self, frames: list[Frame]) -> dict[Frame, str]:
        times: dict[int, list[float]] = {}
        for video, time in sorted(frames):
            times.setdefault(video, []).append(time)
        decoded = self.threads.map(self._decode_video, times, times.values())
        return {frame: image for images in decoded for frame, image in images.items()}

    def _decode_video(self, video: int, times: list[float]) -> dict[Frame, str]:
        from asynceval.media.thumbnails import thumbnails

        side = int(min(self.size[0], self.videos[video].max_side))
        try:
            images = thumbnails(self.sources[video], times, side, self.size[1])
        except VideoError:
            self.problems[video] = MISSING
            return {}
        return {
            (video, time): base64.b64encode(image).decode() for time, image in zip(times, images, strict=True)
        }


def video_length(source: Source) -> float | None:
    from asynceval.media.naming import blaming
    from asynceval.media.probe import read_info

    try:
        with blaming(source):
            return read_info(source).duration
    except VideoError:
        return None


def present_digests(sources: set[Source], cache_dir: Path | None) -> dict[Source, str | VideoError]:
    from asynceval.media import MediaLibrary

    async def hashed() -> dict[Source, str | VideoError]:
        # Nothing is added to the frame cache, so no limit may evict from it.
        async with MediaLibrary(cache_root(cache_dir), limit_bytes=sys.maxsize) as media:
            return await media.digests(sources)

    # In a thread, because the caller may be inside an event loop already.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, hashed()).result()


def _unchanged_sources(
    videos: list[SeenSource], digests: dict[Source, str | VideoError], problems: dict[int, str]
) -> dict[int, Source]:
    sources = {}
    for number, video in enumerate(videos):
        readable = [source for source in video.places if isinstance(digests[source], str)]
        if same := [source for source in readable if digests[source] == video.digest]:
            sources[number] = same[0]
        else:
            problems[number] = MISSING if not readable else CHANGED if video.digest else UNCHECKED
    return sources


def _notes(made: Thumbnails, wanted: int) -> list[str]:
    reasons = list(made.problems.values())
    notes = [
        f"No thumbnails for {counted(reasons.count(reason), 'video')}: {reason}."
        for reason in dict.fromkeys(reasons)
    ]
    if len(made.images) < wanted:
        notes.append(
            f"Thumbnails are thinned to keep this file small: {len(made.images):,} of {wanted:,} frames "
            "are shown, spread over each clip. Every frame's time is listed."
        )
    return notes
