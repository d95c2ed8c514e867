from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynceval.core.errors import VideoError
from asynceval.core.framing import FrameRule, VideoInfo, VideoRule
from asynceval.core.question import Clip, Source
from asynceval.media.instants import choose_frames
from asynceval.media.shapes import frames_shape, video_shape

PACED = FrameRule(count=32, fps=1, max_side=720)


def choose(seconds, window, rule, fps=30):
    return choose_frames([n / fps for n in range(round(seconds * fps))], seconds, window, rule)


def info(duration=60.0, width=1920, height=1080, fps=30.0):
    return VideoInfo(width=width, height=height, duration=duration, fps=fps, audio=True, size=1)


def test_even_frames_run_from_the_first_to_the_last():
    numbers = choose(20, (None, None), FrameRule(count=80))
    assert (len(numbers), numbers[0], numbers[-1]) == (80, 0, 599)
    assert {later - earlier for earlier, later in pairwise(numbers)} == {7, 8}


@pytest.mark.parametrize("frames", [1, 30, 80])
def test_a_short_video_gives_each_frame_once(frames):
    assert choose(frames / 30, (None, None), FrameRule(count=80)) == list(range(frames))


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ((5, 8), [150, 180, 210]),
        ((5.5, 7.6), [165, 195, 225]),
        ((5, 5.01), [150]),
        ((58, 70), [1740, 1770]),
        ((10, 42), list(range(300, 1260, 30))),
    ],
)
def test_a_frame_each_second_from_the_start_of_the_window(window, expected):
    assert choose(60, window, PACED) == expected


def test_a_longer_window_is_spread_to_its_last_frame():
    numbers = choose(60, (10, 43), PACED)
    assert (len(numbers), numbers[0], numbers[-1]) == (32, 300, 1289)


def test_a_single_frame_is_the_middle_one():
    assert choose(10, (2, 4), FrameRule(count=1)) == [89]


@pytest.mark.parametrize(
    ("window", "cause"),
    [((60, 70), "outside"), ((61, None), "outside"), ((-5, 0), "outside"), ((5, 5), "empty")],
)
def test_a_window_without_frames_is_refused_by_name(window, cause):
    with pytest.raises(VideoError, match=cause):
        choose(60, window, PACED)
    for shape, rule in ((frames_shape, PACED), (video_shape, VideoRule())):
        with pytest.raises(VideoError, match=f"a.mp4: .*{cause}"):
            shape(info(), Clip(Source("a.mp4"), *window), rule)


def test_too_many_frames_are_refused():
    with pytest.raises(VideoError, match="limit of 10,000"):
        choose(1000, (None, None), FrameRule(count=10_001))
    with pytest.raises(VideoError, match="limit of 10,000"):
        frames_shape(info(1000), Clip(Source("a.mp4")), FrameRule(count=10_001))
    with pytest.raises(VideoError, match="limit of 6 hours"):
        video_shape(info(7 * 3600), Clip(Source("a.mp4")), VideoRule())


@pytest.mark.parametrize(
    ("size", "expected"), [((1920, 1080), (720, 405)), ((1080, 1920), (405, 720)), ((320, 181), (320, 181))]
)
def test_frames_shrink_but_never_grow(size, expected):
    shape = frames_shape(info(60, *size), Clip(Source("a.mp4"), 0, 9), PACED)
    assert (shape.width, shape.height, shape.count) == (*expected, 9)


@given(
    gaps=st.lists(st.floats(0.005, 3), min_size=1, max_size=120),
    start=st.floats(0, 0.7),
    length=st.floats(0.01, 200),
    count=st.integers(1, 90),
    fps=st.none() | st.floats(0.1, 8),
)
def test_chosen_frames_are_in_order_on_screen_and_within_the_shape(gaps, start, length, count, fps):
    *times, duration = accumulate(gaps, initial=0)
    start *= duration
    end, rule = start + length, FrameRule(count=count, fps=fps)
    numbers = choose_frames(times, duration, (start, end), rule)
    assert numbers == sorted(numbers)
    assert times[numbers[-1]] < end
    assert times[numbers[0]] + gaps[numbers[0]] > start
    assert len(numbers) <= frames_shape(info(duration), Clip(Source("a"), start, end), rule).count <= count
