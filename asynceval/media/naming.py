"""Puts a source's name on whatever goes wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from asynceval.core.errors import VideoError
from asynceval.core.question import Source


def about(source: Source, message: str) -> str:
    place = f"{source.member} in {source.path}" if source.member else source.path
    return f"{place}: {message}"


@contextmanager
def blaming(source: Source) -> Iterator[None]:
    """Code inside says only what is wrong, so that its findings hold for a copy under any name."""
    try:
        yield
    except VideoError as error:
        raise VideoError(about(source, str(error))) from None
    except FileNotFoundError:
        raise VideoError(about(source, "no such file; check the path, or download the videos")) from None
    except OSError as error:
        raise VideoError(about(source, f"it cannot be read ({error.strerror or error})")) from None
