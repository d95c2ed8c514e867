"""Clips for models that take video."""

from base64 import b64decode

import av
import numpy as np
import pytest
import simplejpeg

from asynceval.core.framing import VideoRule
from asynceval.core.question import Clip, Source
from asynceval.core.request import Request
from asynceval.media import MediaLibrary
from asynceval.media.shapes import video_shape
from tests.media.videos import number_in, numbered, plain_decode, write_video


def beep_in_the_fifth_second(seconds):
    return np.sin(seconds * 2 * np.pi * 440) * ((seconds >= 4) & (seconds < 5)) / 2


def contents(video):
    frames = plain_decode(video.path)
    return [number_in(frame.to_ndarray(format="rgb24")) for frame in frames], [frame.time for frame in frames]


@pytest.mark.parametrize(
    ("codec", "suffix"), [("h264", "mp4"), ("h264", "avi"), ("hevc", "ts"), ("vp9", "webm")]
)
async def test_a_clip_is_exactly_its_window(codec, suffix, tmp_path, library):
    clip = Clip(write_video(tmp_path / f"a.{suffix}", codec=codec), 1.7, 3.2)
    rule = VideoRule(max_side=72, fps=2, audio=True)
    async with library.video(clip, rule) as video:
        assert contents(video) == (list(range(17, 32)), pytest.approx([n / 10 for n in range(15)]))
        with av.open(str(video.path)) as container:
            assert container.duration / av.time_base == pytest.approx(1.5)
        assert b64decode(video.base64.read()) == video.raw.read() == video.path.read_bytes()
        assert Request([video]).shape.videos == [video_shape(await library.info(clip.source), clip, rule)]
        assert (video.width, video.height, video.audio) == (72, 48, False)


async def test_edges_between_frames_keep_their_timing(six_seconds, library):
    async with library.video(Clip(six_seconds, 1.25, 1.53), VideoRule()) as video:
        assert contents(video) == ([12, 13, 14, 15], pytest.approx([0, 0.05, 0.15, 0.25]))
        with av.open(str(video.path)) as container:
            assert container.duration / av.time_base == pytest.approx(0.28)


@pytest.mark.parametrize(("suffix", "offset"), [("mp4", 0), ("mkv", 50), ("ts", 50)])
async def test_sound_is_cut_in_step_or_dropped(suffix, offset, tmp_path, library):
    times = [offset + n / 10 for n in range(60)]
    clip = Clip(write_video(tmp_path / f"a.{suffix}", times=times, sound=beep_in_the_fifth_second), 3.5, 5.5)
    async with library.video(clip, VideoRule(audio=True)) as video:
        with av.open(str(video.path)) as container:
            assert container.duration / av.time_base == pytest.approx(2, abs=0.002)
            samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        loud = np.flatnonzero(np.abs(samples) > 0.25) / 48_000
        assert video.audio
        assert (loud[0], loud[-1]) == pytest.approx((0.5, 1.5), abs=0.01)
    async with library.video(clip, VideoRule()) as silent:
        with av.open(str(silent.path)) as container:
            assert not container.streams.audio
        assert (silent.audio, silent.digest == video.digest) == (False, False)


async def test_a_whole_plain_video_is_copied_without_loss(tmp_path, library):
    source = write_video(tmp_path / "a.mp4", sound=beep_in_the_fifth_second)
    async with library.video(Clip(source), VideoRule(max_side=720)) as video:
        for copied, original in zip(plain_decode(video.path), plain_decode(source.path), strict=True):
            assert copied.time == original.time
            assert np.array_equal(copied.to_ndarray(), original.to_ndarray())
        assert not video.audio


async def test_a_folder_of_images_becomes_a_clip(tmp_path, library):
    for number in range(6):
        (tmp_path / f"{number:05}.jpg").write_bytes(simplejpeg.encode_jpeg(numbered(number)))
    async with library.video(Clip(Source(str(tmp_path), fps=2), 1, 2.5), VideoRule(audio=True)) as video:
        assert contents(video) == ([2, 3, 4], [0, 0.5, 1])


async def test_equal_clips_have_equal_bytes_and_a_damaged_one_is_cut_again(six_seconds, tmp_path):
    async def cut(folder, start):
        async with (
            MediaLibrary(tmp_path / folder, limit_bytes=10**9) as library,
            library.video(Clip(six_seconds, start, 3), VideoRule()) as video,
        ):
            return library.decodes, video.digest, video.raw.read()

    decodes, *clip = await cut("one", 1)
    assert decodes == 1
    assert await cut("one", 1.0) == (0, *clip)
    assert await cut("two", 1) == (1, *clip)
    (entry,) = (tmp_path / "one").rglob("*.mp4")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert await cut("one", 1) == (1, *clip)


@pytest.mark.parametrize(
    ("name", "end", "rule", "untouched"),
    [
        ("a.mp4", None, {"audio": True, "max_side": 720}, True),
        ("a.mp4", 99, {"audio": True}, True),
        ("a.mp4", 1, {"audio": True}, False),
        ("a.mp4", None, {"audio": True, "max_side": 48}, False),
        ("a.mp4", None, {}, False),
        ("a.mov", None, {"audio": True}, False),
        ("a.mkv", None, {"audio": True}, False),
    ],
)
async def test_a_source_goes_as_it_is_if_nothing_has_to_change(name, end, rule, untouched, tmp_path, library):
    clip = Clip(write_video(tmp_path / name, 20, sound=np.sin), None, end)
    async with library.video(clip, VideoRule(as_is=True, **rule)) as video:
        assert (video.raw.read() == (tmp_path / name).read_bytes()) == untouched
        assert b64decode(video.base64.read()) == video.raw.read() == video.path.read_bytes()
        assert (video.audio, video.duration) == ("audio" in rule, min(end or 2, 2))
