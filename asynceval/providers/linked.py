"""Whether a host can fetch the videos that are given by URL, and what a run records of them."""

from collections.abc import Iterable

from asynceval.core.errors import UsageError
from asynceval.core.links import GUESSED_SECONDS, link_scheme
from asynceval.core.question import Clip
from asynceval.core.text import counted
from asynceval.providers.base import Provider


def link_deviations(provider: Provider, clips: Iterable[Clip]) -> list[str]:
    """Raises UsageError for a clip that the host cannot be asked for."""
    links, name = [clip for clip in clips if link_scheme(clip.source.path)], provider.model.name
    fix = "Download the videos, and give their paths."
    for clip in links:
        if (scheme := link_scheme(clip.source.path)) not in provider.link_schemes:
            raise UsageError(f"{name} does not fetch videos from {scheme}:// addresses. {fix}")
        if (clip.start or clip.end is not None) and not provider.cuts_links:
            raise UsageError(f"{name} takes a video by URL only whole, with no start or end. {fix}")
    if not links:
        return []
    recorded = (
        f"The host fetches {counted(len({clip.source for clip in links}), 'video')} by URL, with any sound "
        "and at full size. What is there was not checked, and can change."
    )
    guess = (
        f" A quote takes each to last {GUESSED_SECONDS} s, and a budget reserves the whole context window."
    )
    return [recorded + guess * any(clip.end is None for clip in links)]
