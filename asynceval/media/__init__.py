"""Turns clips into what a model sees: JPEG frames or exact MP4s, made once and kept on disk."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asynceval.media.library import MediaLibrary

__all__ = ["MediaLibrary"]


def __getattr__(name: str) -> object:
    if name != "MediaLibrary":
        raise AttributeError(name)
    from asynceval.media.library import MediaLibrary

    return MediaLibrary
