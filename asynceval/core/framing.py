"""How a clip becomes what the model sees."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class FrameRule:
    """Which frames to take from one clip.

    With `fps`, a window of at most `count / fps` seconds gives a frame every `1 / fps` seconds from its
    start. Otherwise `count` frames are evenly spaced in presentation time, from the window's first frame
    to its last. A clip with fewer frames than that gives each once.
    """

    count: int
    fps: float | None = None
    max_side: int | None = None
    """Frames are shrunk to this many pixels on the longer side, and never enlarged."""
    quality: int = 85


@dataclass(frozen=True, slots=True)
class HostSampling:
    """A host looks at one frame every `1 / fps` seconds, unless that gives fewer than `least_frames`."""

    fps: float
    least_frames: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class VideoRule:
    """How to cut one clip for a model that takes video."""

    max_side: int | None = None
    audio: bool = False
    fps: float | None = None
    """The rate at which the provider is asked to sample."""
    as_is: bool = False
    """Send the source's own file where it is a plain H.264 MP4 with nothing to cut, shrink or silence."""
    sampling: HostSampling | None = None
    """Set by the engine, from the provider. A clip that has to be encoded then keeps only those frames."""


@dataclass(frozen=True, slots=True, kw_only=True)
class VideoInfo:
    """What a source's header says. The size is as displayed, after rotation and pixel aspect."""

    width: int
    height: int
    duration: float
    fps: float
    audio: bool
    size: int
    """Bytes on disk."""
