"""The two kinds of work on a source. A job is plain data, so it runs as well on another machine."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from asynceval.core.framing import FrameRule, VideoRule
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


Outputs = Callable[[int], AbstractContextManager[Output]]
"""Opens a job's output of that number, empty. Frames have one output, and clips have one each."""
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like `map`, but it may use other threads."""


@dataclass(frozen=True, slots=True)
class View:
    """The frames that one rule takes from one window."""

    window: Window | None
    """None for a still image."""
    rule: FrameRule

    @property
    def key(self) -> str:
        rule = self.rule
        return _key(*(self.window or ()), rule.count, rule.fps, rule.max_side, rule.quality)


@dataclass(frozen=True, slots=True)
class FramesJob:
    source: Source
    views: tuple[View, ...]
    held: frozenset[str] = frozenset()
    """Keys of the images that the cache already has."""


@dataclass(frozen=True, slots=True)
class Cut:
    """The clip that one rule makes of one window."""

    window: Window
    rule: VideoRule

    @property
    def key(self) -> str:
        rule, sampling = self.rule, self.rule.sampling
        sampled = (sampling.fps, sampling.least_frames) if sampling else ()
        return _key(*self.window, rule.max_side, rule.audio, rule.as_is, *sampled)


@dataclass(frozen=True, slots=True)
class ClipsJob:
    source: Source
    windows: tuple[Window, ...]
    rule: VideoRule


Job = FramesJob | ClipsJob


def _key(*figures: float | None) -> str:
    return " ".join("-" if figure is None else repr(float(figure)) for figure in figures)
