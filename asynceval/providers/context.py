"""Whether a request fits a model's context window. A list's figure is a reason to warn, never to refuse."""

from bisect import bisect_right
from dataclasses import replace

from asynceval.core.request import Shape
from asynceval.core.text import counted
from asynceval.providers.base import Provider
from asynceval.providers.names import version

_GPT_OUTPUT = 128_000
"""From GPT-5 on, this much of the listed window is kept for output, whatever the cap."""


def listed_window(name: str, price_list: str | None) -> int | None:
    """This host's figure, or else the largest that any host lists for the model."""
    from genai_prices.data_snapshot import get_snapshot

    windows = {
        host.id: info.context_window
        for host in get_snapshot().providers
        if (info := host.find_model(name)) and info.context_window
    }
    return windows.get(price_list or "") or max(windows.values(), default=None)


def input_room(name: str, window: int, output_cap: int) -> int:
    is_split = (version(name, "gpt") or 0) >= 5 and window > 2 * _GPT_OUTPUT
    return window - max(output_cap, _GPT_OUTPUT if is_split else 0)


def _with_frames(shape: Shape, count: int) -> Shape:
    """With at most that many frames of each size, or of each video."""
    return replace(
        shape,
        images=[replace(images, count=min(images.count, count)) for images in shape.images],
        videos=[replace(video, fps=count / max(video.duration, 1)) for video in shape.videos],
    )


def overflow_notice(provider: Provider, shape: Shape, room: int, window: int) -> str | None:
    model, tokens = provider.model, provider.estimate(shape).expected
    if tokens <= room:
        return None
    counts = [images.count for images in shape.images]
    counts += [int(video.duration * (video.fps or 1)) for video in shape.videos]
    fitting = bisect_right(
        range(1, max(counts, default=0) + 1),
        room,
        key=lambda count: provider.estimate(_with_frames(shape, count)).expected,
    )
    if not fitting:
        fix = f"Lower {'--max-side or ' if counts else ''}{model.flag('max-output-tokens')}."
    elif shape.videos:
        fps = int(fitting / max(1, *(video.duration for video in shape.videos)) * 1000) / 1000
        fix = f"{counted(fitting, 'frame')} of a video would fit: use --fps {fps:g}."
    else:
        total = sum(min(count, fitting) for count in counts)
        fix = f"{counted(total, 'frame')} in all would fit: lower --frames, or --max-side."
    return (
        f"The largest request has about {tokens:,} input tokens. The context window of {model.name} is "
        f"{window:,}, which leaves {max(room, 0):,} beside the output. {fix}"
    )
