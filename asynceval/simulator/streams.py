"""Putting server-sent events on the wire."""

import asyncio
import math

from aiohttp import web

_HEARTBEAT = b": alive\n\n"
_HEARTBEAT_SECONDS = 1.0
_DRIPS = 20


class EventStream:
    def __init__(self, request: web.Request, headers: dict[str, str]) -> None:
        self._request = request
        self.response = web.StreamResponse(headers=headers | {"Content-Type": "text/event-stream"})

    async def play(self, events: list[bytes], seconds: float, fault: str | None, hang_seconds: float) -> bool:
        """Spread the events over `seconds`, and say whether the client stayed to the end.

        A stream that was cut still ends as proper HTTP, as it does behind a gateway.
        """
        try:
            await self.response.prepare(self._request)
            for event in events:
                await self._wait(seconds / len(events), _HEARTBEAT_SECONDS)
                await self.response.write(event)
            if fault == "hang":
                await asyncio.sleep(hang_seconds)
            elif fault == "drip":
                await self._wait(hang_seconds, hang_seconds / _DRIPS)
            await self.response.write_eof()
        except ConnectionError:
            return False
        return True

    async def _wait(self, seconds: float, between_heartbeats: float) -> None:
        steps = math.ceil(seconds / between_heartbeats) if seconds > 0 else 0
        for step in range(steps):
            if step:
                await self.response.write(_HEARTBEAT)
            await asyncio.sleep(seconds / steps)
