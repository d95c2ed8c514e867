"""The two kinds of work on a source. A job is plain data, so it runs as well on another machine."""

from dataclasses import dataclass
from typing import Any, Protocol

from asynceval.core.framing import FrameRule
from asynceval.core.question import Source
from asynceval.media.instants import Window

# Part of every cache key. Raise it whenever the same settings would give other bytes.
RECIPE = 1

Table = dict[str, Any]
"""JSON that describes a job's output. It always has `warnings`."""


class Output(Protocol):
    def write(self, data: bytes, /) -> int: ...

    def seek(self, offset: int, whence: int = 0, /) -> int: ...

    def tell(self) -> int: ...


@dataclass(frozen=True, slots=True)
class View:
    """The frames that one rule takes from one window."""

    window: Window | None
    """None for a still image."""
    rule: FrameRule

    @property
    def key(self) -> str:
        rule = self.rule
        figures = (*(self.window or ()), rule.count, rule.fps, rule.max_side, rule.quality)
        return " ".join("-" if figure is None else repr(float(figure)) for figure in figures)


@dataclass(frozen=True, slots=True)
class FramesJob:
    source: Source
    views: tuple[View, ...]
    held: frozenset[str] = frozenset()
    """Keys of the images that the cache already has."""


@dataclass(frozen=True, slots=True)
class ClipJob:
    source: Source
    window: Window
    max_side: int | None
    audio: bool
    as_is: bool


Job = FramesJob | ClipJob
