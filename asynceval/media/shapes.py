"""The size of what a model will be sent, from a video's header alone."""

from asynceval.core.framing import FrameRule, VideoInfo, VideoRule
from asynceval.core.question import Clip
from asynceval.core.request import ImagesShape, VideoShape
from asynceval.media.instants import clamp, paced_count
from asynceval.media.limits import check_clip_frames, check_clip_length
from asynceval.media.naming import blaming


def frames_shape(info: VideoInfo, clip: Clip, rule: FrameRule) -> ImagesShape:
    """The count is an upper bound: only the frames' own times can show that a clip has fewer."""
    with blaming(clip.source):
        start, end = clamp((clip.start, clip.end), info.duration)
        count = paced_count(end - start, rule) or rule.count
        check_clip_frames(min(count, int((end - start) * info.fps)))
    return ImagesShape(*image_size(info.width, info.height, rule.max_side), count)


def video_shape(info: VideoInfo, clip: Clip, rule: VideoRule) -> VideoShape:
    with blaming(clip.source):
        start, end = clamp((clip.start, clip.end), info.duration)
        check_clip_length(end - start)
    width, height = clip_size(info.width, info.height, rule.max_side)
    return VideoShape(width, height, end - start, rule.audio and info.audio, rule.fps)


def image_size(width: int, height: int, max_side: int | None) -> tuple[int, int]:
    if max_side is None or max(width, height) <= max_side:
        return width, height
    scale = max_side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def clip_size(width: int, height: int, max_side: int | None) -> tuple[int, int]:
    """H.264 as players expect it (4:2:0) needs even sides."""
    width, height = image_size(width, height, max_side)
    return max(width - width % 2, 2), max(height - height % 2, 2)
