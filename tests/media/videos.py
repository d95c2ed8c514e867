"""Small real videos whose pixels spell the number of each frame."""

from base64 import b64decode
from fractions import Fraction

import av
import numpy as np
import simplejpeg

from asynceval.core.question import Source

BITS = 12
SIZE = (96, 64)
_CONVERTER = av.video.reformatter.VideoReformatter()
# Short groups with B-frames, open where the encoder can make them so.
ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:open-gop=1:scenecut=0:threads=1"}),
    "hevc": (
        "libx265",
        {"preset": "ultrafast", "x265-params": "keyint=12:bframes=3:log-level=none:pools=none"},
    ),
    "vp9": ("libvpx-vp9", {"g": "12", "cpu-used": "5", "auto-alt-ref": "1", "crf": "20", "b": "0"}),
    "av1": ("libsvtav1", {"g": "16", "preset": "11", "svtav1-params": "lp=1"}),
    "mpeg4": ("mpeg4", {"g": "12", "bf": "2", "qmax": "4"}),
}


def numbered(number, size=SIZE):
    """Bars that spell the number, over a moving texture that makes frames depend on one another."""
    width, height = size
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[:] = ((np.arange(width) + 2 * number) * 9 % 200)[:, None]
    pixels[: height // 2] = (255 * (number >> np.arange(width) * BITS // width & 1))[:, None]
    return pixels


def number_in(pixels):
    height, width = pixels.shape[:2]
    bars = pixels[height // 4, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1]
    return sum(1 << bit for bit, value in enumerate(bars) if value > 127)


def pixels_of(image):
    return simplejpeg.decode_jpeg(b64decode(image.base64.read(), validate=True))


def numbers_of(images):
    return [number_in(pixels_of(image)) for image in images]


def write_video(
    path,
    count=60,
    *,
    codec="h264",
    fps=10,
    times=None,
    draw=numbered,
    layout="yuv420p",
    options=None,
    muxer=None,
    prepare=None,
    sound=None,
):
    """`prepare(container, stream)` may tag the stream. `sound(seconds)` maps times to samples."""
    encoder, defaults = ENCODERS.get(codec, (codec, {}))
    base = Fraction(1, fps) if times is None else Fraction(1, 3000)
    times = times or [number / fps for number in range(count)]
    with av.open(str(path), "w", container_options=muxer) as container:
        stream = container.add_stream(encoder, fps, defaults | (options or {}))
        first = _frame(draw(0), layout)
        stream.width, stream.height = first.width, first.height
        stream.pix_fmt, stream.codec_context.time_base = layout, base
        track = container.add_stream("aac", 16_000, layout="mono") if sound else None
        if prepare:
            prepare(container, stream)
        for number, time in enumerate(times):
            frame = _frame(draw(number), layout)
            frame.pts, frame.time_base = round(time / base), base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if track:
            write_sound(container, track, sound, times[0], times[-1] + 1 / fps)
    return Source(str(path))


def _frame(drawn, layout):
    if isinstance(drawn, av.VideoFrame):
        return drawn
    return _CONVERTER.reformat(av.VideoFrame.from_ndarray(drawn, "rgb24"), format=layout, threads=1)


def write_sound(container, track, sound, start, end):
    samples = sound(np.arange(round((end - start) * track.rate)) / track.rate)
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate, frame.time_base, frame.pts = (
        track.rate,
        Fraction(1, track.rate),
        round(start * track.rate),
    )
    container.mux([*track.encode(frame), *track.encode(None)])


def remux(source, path, edit):
    """Copies the packets that `edit(packets)` yields."""
    with av.open(source.path) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in edit([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return Source(str(path))


def plain_decode(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))
