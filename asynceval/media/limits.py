"""Sizes past which a video is refused. Each is far above real use."""

from asynceval.core.errors import VideoError

MAX_PIXELS = 8192 * 8192
MAX_SOURCE_FRAMES = 5_000_000
MAX_CLIP_FRAMES = 10_000
MAX_CLIP_HOURS = 6
MAX_UNPACKED_BYTES = 16 * 10**9


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(f"its {width}x{height} frames pass the limit of {MAX_PIXELS:,} pixels; shrink it")


def check_source_frames(count: int) -> None:
    if count > MAX_SOURCE_FRAMES:
        raise VideoError(f"it passes the limit of {MAX_SOURCE_FRAMES:,} frames in a video; split it")


def check_clip_frames(count: int) -> None:
    if count > MAX_CLIP_FRAMES:
        raise VideoError(f"{count:,} frames pass the limit of {MAX_CLIP_FRAMES:,} for a clip; lower --frames")


def check_clip_length(seconds: float) -> None:
    if seconds > MAX_CLIP_HOURS * 3600:
        raise VideoError(f"the clip passes the limit of {MAX_CLIP_HOURS} hours; use --input frames")
