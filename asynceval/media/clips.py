"""Cuts a window out as an MP4 that starts and ends exactly where the window does."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain, pairwise
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange

from asynceval.media.container import is_mp4, open_container, video_stream
from asynceval.media.footage import Film, Footage, first_frame, with_footage
from asynceval.media.instants import clamp, shown_during
from asynceval.media.jobs import ClipJob, Output, Table
from asynceval.media.limits import check_clip_length
from asynceval.media.shapes import clip_size
from asynceval.media.soundtrack import encode_sound
from asynceval.media.sources import read_blocks

Packets = Iterator["av.Packet[Any]"]
TICK = Fraction(1, 90_000)
# One thread, so that a clip has the same bytes on any machine and a provider's prompt cache can match it.
X264 = {"preset": "veryfast", "crf": "20", "threads": "1", "bf": "0"}
_BT601 = 6


def write_clip(job: ClipJob, output: Output, threads: int) -> Table:
    return with_footage(job.source, lambda footage: _write(job, footage, output), threads)


def _write(job: ClipJob, footage: Footage, output: Output) -> Table:
    start, end = clamp(job.window, footage.duration)
    check_clip_length(end - start)
    numbers = shown_during(footage.times, start, end)
    sample = _sample(job, footage)
    width, height = clip_size(*footage.canvas.size(sample), job.max_side)
    output.seek(0)
    whole = start == 0 and end == footage.duration and (width, height) == (sample.width, sample.height)
    plain = footage if whole and isinstance(footage, Film) and _plays_anywhere(footage, sample) else None
    facts = {"width": width, "height": height, "duration": end - start}
    if plain and job.as_is and _goes_as_it_is(plain.container, job.audio):
        for block in read_blocks(job.source):
            output.write(block)
        facts["audio"] = bool(plain.container.streams.audio)
        return {"facts": facts, "size": output.tell(), "warnings": footage.warnings}
    with ExitStack() as stack:
        clip = stack.enter_context(av.open(output, "w", "mp4", container_options={"fflags": "+bitexact"}))
        if plain:
            tracks = [_copy(plain, clip)]
        else:
            tracks = [_encode(footage, numbers, (start, end), job.max_side, (width, height), clip)]
        if job.audio and isinstance(footage, Film):
            source = stack.enter_context(open_container(job.source))
            if sound := encode_sound(source, footage.origin + start, end - start, clip):
                tracks.append(sound)
        for packet in heapq.merge(*tracks, key=lambda packet: (packet.dts or 0) * packet.time_base):
            clip.mux(packet)
    facts["audio"] = len(tracks) > 1
    return {"facts": facts, "size": output.tell(), "warnings": footage.warnings}


def _sample(job: ClipJob, footage: Footage) -> VideoFrame:
    if not isinstance(footage, Film):
        return next(footage.frames([0]))[1]
    with open_container(job.source) as container:
        return first_frame(container, video_stream(container))


def _plays_anywhere(film: Film, sample: VideoFrame) -> bool:
    """Whether the packets can go as they are, with no rotation or edit list for a provider to ignore."""
    return (
        is_mp4(film.container)
        and film.stream.codec_context.name == "h264"
        and sample.format.name == "yuv420p"
        and film.canvas.is_as_stored(sample)
        and film.seekable
        and film.origin == 0
        and len(film.index.shown) == len(film.index.pts)
    )


def _goes_as_it_is(container: InputContainer, with_sound: bool) -> bool:
    """Whether the file is a true MP4, with no track that the model should not get or a host may refuse."""
    streams = container.streams
    return (
        container.metadata.get("major_brand", "qt").strip() != "qt"
        and len(streams.video) == 1
        and not streams.subtitles
        and len(streams.audio) <= with_sound
        and all(track.codec_context and track.codec_context.name == "aac" for track in streams.audio)
    )


def _copy(film: Film, clip: OutputContainer) -> Packets:
    track = clip.add_stream_from_template(film.stream)

    def packets() -> Packets:
        film.container.seek(0, stream=film.stream)
        for packet in film.container.demux(film.stream):
            if packet.size:
                packet.stream = track
                yield packet

    return packets()


def _encode(
    footage: Footage,
    numbers: range,
    window: tuple[float, float],
    max_side: int | None,
    size: tuple[int, int],
    clip: OutputContainer,
) -> Packets:
    start, end = window
    rate = Fraction(len(footage.times) / footage.duration).limit_denominator(1001) or Fraction(1)
    track = clip.add_stream("libx264", rate, X264)
    track.width, track.height = size
    track.pix_fmt, track.colorspace, track.color_range = "yuv420p", _BT601, ColorRange.MPEG
    track.time_base = track.codec_context.time_base = TICK
    ticks = [0]
    for time in chain((footage.times[number] for number in numbers[1:]), [end]):
        ticks.append(max(round((time - start) / TICK), ticks[-1] + 1))
    durations = {tick: following - tick for tick, following in pairwise(ticks)}

    def encoded() -> Packets:
        for number, frame in footage.frames(numbers):
            picture = footage.canvas.for_clip(frame, max_side)
            picture.pts, picture.time_base = ticks[number - numbers[0]], TICK
            yield from track.encode(picture)
        yield from track.encode(None)

    def timed() -> Packets:
        for packet in encoded():
            packet.duration = durations[packet.pts or 0]  # The last one's decides where the clip ends.
            yield packet

    return timed()
