"""Makes the frames of all of a source's views in one pass."""

from base64 import b64encode

from asynceval.core.errors import VideoError
from asynceval.media.footage import Footage, with_footage
from asynceval.media.instants import choose_frames
from asynceval.media.jobs import FramesJob, Output, Table, View


def write_frames(job: FramesJob, output: Output, threads: int) -> Table:
    """Writes JPEGs as base64.

    In the table, `images` maps a key to [offset, size, width, height, time], and `views` maps a view's key
    to its images' keys, or to the reason why it has none.
    """
    return with_footage(job.source, lambda footage: _write(job, footage, output), threads)


def _write(job: FramesJob, footage: Footage, output: Output) -> Table:
    views: dict[str, list[str] | str] = {}
    missing: dict[int, dict[str, tuple[int | None, int]]] = {}
    for view in job.views:
        try:
            numbers = _choose(footage, view)
        except VideoError as error:
            views[view.key] = str(error)
            continue
        max_side, quality = view.rule.max_side, view.rule.quality
        views[view.key] = keys = [f"{footage.times[number]:.6f} {max_side} {quality}" for number in numbers]
        for number, key in zip(numbers, keys, strict=True):
            if key not in job.held:
                missing.setdefault(number, {})[key] = max_side, quality
    images = {}
    for number, frame in footage.frames(sorted(missing)):
        for key, (max_side, quality) in missing[number].items():
            jpeg, width, height = footage.canvas.jpeg(frame, max_side, quality)
            offset = output.tell()
            size = output.write(b64encode(jpeg))
            images[key] = [offset, size, width, height, round(footage.times[number], 6)]
    return {"images": images, "views": views, "warnings": footage.warnings}


def _choose(footage: Footage, view: View) -> list[int]:
    if view.window:
        return choose_frames(footage.times, footage.duration, view.window, view.rule)
    if not footage.is_picture:
        raise VideoError("it is not a JPEG, PNG, WebP, GIF or BMP image")
    return [0]
