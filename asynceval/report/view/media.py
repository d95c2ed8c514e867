"""The pictures and clips of opened questions. Only what has been given a name here can be fetched."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from asynceval.core.digest import digest
from asynceval.core.errors import VideoError
from asynceval.core.framing import VideoRule
from asynceval.core.question import Clip, Source
from asynceval.media.jobs import ClipsJob
from asynceval.media.naming import blaming
from asynceval.media.sources import content_hash, stamp
from asynceval.media.thumbnails import thumbnails
from asynceval.report.html.frames import Strip, clip_row
from asynceval.report.html.thumbnails import CHANGED, MISSING, UNCHECKED, video_length

CONTAINERS = {".mp4": "video/mp4", ".m4v": "video/mp4", ".mov": "video/mp4", ".webm": "video/webm"}
"""Those that a browser may play as they are."""
_STRIPS_KEPT = 6
_CLIPS_KEPT = 8
_CUT_SIDE = 720


@dataclass(frozen=True)
class _Playable:
    clip: Clip
    digest: str


class Media:
    """Its methods block, and raise KeyError or VideoError. Cut clips are kept in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._strips: dict[str, Strip] = {}
        self._clips: dict[str, _Playable] = {}
        self._cut: list[Path] = []

    def strip_row(self, strip: Strip) -> dict[str, Any]:
        if problem := _problem(strip.clip.source, strip.digest):
            return strip.row() | {"problem": problem, "pictures": []}
        self._strips[name := digest(repr(strip))] = strip
        return strip.row() | {"pictures": [f"pictures/{name}/{place}" for place in range(len(strip.times))]}

    def player_row(self, clip: Clip, recorded: str) -> dict[str, Any]:
        source, row = clip.source, {"clip": clip_row(clip)}
        if (problem := _problem(source, recorded)) or not (length := video_length(source)):
            return row | {"problem": problem or MISSING}
        self._clips[name := digest(repr(clip), recorded)] = _Playable(clip, recorded)
        start, end = clip.start or 0, min(clip.end or length, length)
        files = [(f"videos/{name}", start)] * _plays_as_it_is(source) + [(f"clips/{name}", 0)]
        return row | {"files": files, "length": end - start}

    def picture(self, name: str, place: int) -> bytes:
        strip = self._strips[name]
        _require_unchanged(strip.clip.source, strip.digest)
        return _pictures(strip)[place]

    def video(self, name: str) -> Path:
        """The user's own file."""
        playable = self._clips[name]
        if not _plays_as_it_is(playable.clip.source):
            raise KeyError(name)
        _require_unchanged(playable.clip.source, playable.digest)
        return Path(playable.clip.source.path)

    def clip(self, name: str) -> Path:
        """The question's window as an MP4 that any browser plays."""
        from asynceval.media.work import run_job

        playable = self._clips[name]
        clip, path = playable.clip, self._scratch / f"{name}.mp4"
        if path not in self._cut:
            _require_unchanged(clip.source, playable.digest)
            job = ClipsJob(clip.source, ((clip.start, clip.end),), VideoRule(max_side=_CUT_SIDE, audio=True))
            with blaming(clip.source):
                [made] = run_job(job, lambda _: path.open("wb"))["clips"]
            if isinstance(made, str):
                raise VideoError(made)
            self._cut.append(path)
            if len(self._cut) > _CLIPS_KEPT:
                self._cut.pop(0).unlink(missing_ok=True)
        return path


def _plays_as_it_is(source: Source) -> bool:
    return source.member is None and Path(source.path).suffix.lower() in CONTAINERS


@lru_cache(_STRIPS_KEPT)
def _pictures(strip: Strip) -> list[bytes]:
    return thumbnails(strip.clip.source, strip.times, strip.max_side or sys.maxsize, strip.quality)


def _problem(source: Source, recorded: str) -> str | None:
    try:
        with blaming(source):
            present = _hash(source, stamp(source))
    except VideoError:
        return MISSING
    return None if present == recorded else CHANGED if recorded else UNCHECKED


def _require_unchanged(source: Source, recorded: str) -> None:
    if problem := _problem(source, recorded):
        raise VideoError(f"{source.name} is {problem}.")


@lru_cache(4096)
def _hash(source: Source, _stamp: str) -> str:
    return content_hash(source)
