"""What is sent to a model, before any wire protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from asynceval.core.question import Clip


class Blob(Protocol):
    """Bytes that stay on disk until a request body streams them, so that no request holds a copy."""

    @property
    def size(self) -> int: ...

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        """Blocks, and is safe from any thread. Raises VideoError if the bytes are gone."""
        ...


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Image:
    base64: Blob
    """A JPEG."""
    width: int
    height: int
    time: float
    """When a player shows this frame, in seconds from the source's first frame."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Video:
    base64: Blob
    """An MP4."""
    raw: Blob
    path: Path
    digest: str
    """Equal for equal clips, in any process."""
    width: int
    height: int
    duration: float
    audio: bool
    fps: float | None = None
    """The rate at which the provider is asked to sample."""
    uri: str | None = None
    """Set by the pool once the clip is uploaded; the request then refers to it."""
    link: Clip | None = None
    """Set where the host fetches the video from this clip's URL. Its size and length are then guesses."""

    @property
    def shape(self) -> "VideoShape":
        is_guess = self.link is not None and self.link.end is None
        return VideoShape(self.width, self.height, self.duration, self.audio, self.fps, is_guess)


Part = Text | Image | Video


@dataclass(frozen=True, slots=True)
class ImagesShape:
    width: int
    height: int
    count: int


@dataclass(frozen=True, slots=True)
class VideoShape:
    width: int
    height: int
    duration: float
    audio: bool
    fps: float | None = None
    is_guess: bool = False
    """Its length is not known."""


@dataclass(frozen=True, slots=True)
class Shape:
    """All that a token estimate needs. Video headers are enough to work it out."""

    text_bytes: int = 0
    images: Sequence[ImagesShape] = ()
    videos: Sequence[VideoShape] = ()

    @property
    def is_guess(self) -> bool:
        return any(video.is_guess for video in self.videos)


@dataclass(frozen=True, slots=True)
class Request:
    """One user message: media first and the question last, so that a provider can cache the prefix."""

    parts: Sequence[Part]
    cache_key: str | None = None
    """Set only when another request shares every part but the last. It asks for cache marks."""
    cached: bool = False
    """A request with this `cache_key` has already been answered, so the prefix should be a cache read."""

    @property
    def shape(self) -> Shape:
        text_bytes = 0
        sizes: dict[tuple[int, int], int] = {}
        videos = []
        for part in self.parts:
            if isinstance(part, Text):
                text_bytes += len(part.text.encode())
            elif isinstance(part, Image):
                sizes[part.width, part.height] = sizes.get((part.width, part.height), 0) + 1
            else:
                videos.append(part.shape)
        return Shape(text_bytes, [ImagesShape(*size, count) for size, count in sizes.items()], videos)
