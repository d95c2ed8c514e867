"""Small copies of the frames that a run recorded."""

from collections.abc import Sequence

from asynceval.core.question import Source
from asynceval.media.instants import shown_at
from asynceval.media.naming import blaming


def thumbnails(source: Source, times: Sequence[float], max_side: int, quality: int) -> list[bytes]:
    """A JPEG for each time, in the order given. Blocks, and raises VideoError."""
    from asynceval.media.footage import Footage, with_footage

    def draw(footage: Footage) -> list[bytes]:
        numbers = [shown_at(footage.times, time) for time in times]
        jpegs = {
            number: footage.canvas.jpeg(frame, max_side, quality)[0]
            for number, frame in footage.frames(sorted(set(numbers)))
        }
        return [jpegs[number] for number in numbers]

    with blaming(source):
        return with_footage(source, draw)
