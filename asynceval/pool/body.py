"""Streaming a request body from disk, a chunk at a time."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator

from asynceval.core.errors import VideoError
from asynceval.core.request import Blob
from asynceval.providers.base import Body

CHUNK_BYTES = 512 * 1024
Span = tuple[bytes | Blob, int, int]


def size_of(piece: bytes | Blob) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.size


class BodyStream:
    def __init__(self, body: Body, on_sent: Callable[[], None] | None) -> None:
        self.size = sum(map(size_of, body))
        self.delivered = False
        """The last byte has left, so the request may be served."""
        self.error: VideoError | None = None
        """Kept here because aiohttp reports a failed body as a connection error."""
        self._body = body
        self._on_sent = on_sent

    async def chunks(self) -> AsyncIterator[bytes]:
        left = self.size
        for spans in self._chunk_spans():
            try:
                chunk = await asyncio.to_thread(_read, spans)
            except VideoError as error:
                self.error = error
                raise
            left -= len(chunk)
            self.delivered = left == 0
            yield chunk
        if self._on_sent:
            self._on_sent()

    def _chunk_spans(self) -> Iterator[list[Span]]:
        """Small pieces share a chunk, since a trip to a thread costs more than reading a frame."""
        spans: list[Span] = []
        room = CHUNK_BYTES
        for piece in self._body:
            start, size = 0, size_of(piece)
            while start < size:
                stop = min(size, start + room)
                spans.append((piece, start, stop))
                room -= stop - start
                start = stop
                if room == 0:
                    yield spans
                    spans, room = [], CHUNK_BYTES
        if spans:
            yield spans


def _read(spans: list[Span]) -> bytes:
    chunk = b"".join(
        piece[start:stop] if isinstance(piece, bytes) else piece.read(start, stop)
        for piece, start, stop in spans
    )
    if len(chunk) != sum(stop - start for _, start, stop in spans):
        raise VideoError("Prepared frames changed on disk while they were being sent. Run the command again.")
    return chunk
