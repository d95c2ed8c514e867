"""Putting a reply on the wire, intact or spoilt by a fault."""

import asyncio
import contextlib
import socket
import struct
import sys

import orjson
from aiohttp import web

from asynceval.simulator.exchange import Rejection
from asynceval.simulator.protocols.base import Json, Protocol

_JSON = "application/json"
_GATEWAY_PAGE = (
    "<html><head><title>{0} Bad Gateway</title></head><body><h1>{0} Bad Gateway</h1></body></html>"
)
_NO_LINGER = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, headers=headers, content_type=_JSON)


def error_response(protocol: Protocol, rejection: Rejection, headers: dict[str, str]) -> web.Response:
    status, body = protocol.error(rejection)
    spend_limit = rejection.reason == "daily" and protocol.name == "anthropic"
    if rejection.retry_after is not None and not spend_limit:
        headers = headers | protocol.retry_headers(rejection.retry_after)
    return json_response(body, status, headers)


def gateway_page(status: int) -> web.Response:
    return web.Response(status=status, text=_GATEWAY_PAGE.format(status), content_type="text/html")


def reset(request: web.Request) -> web.Response:
    """Drop the connection with a TCP reset. The response only satisfies aiohttp."""
    if request.transport is not None:
        with contextlib.suppress(OSError):
            connection = request.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        request.transport.abort()
    return web.Response(status=500)


async def deliver(request: web.Request, response: web.Response) -> bool:
    """Write the response now, to learn whether the client was still there."""
    try:
        await response.prepare(request)
        await response.write_eof()
    except ConnectionError:
        return False
    return True


async def spoil(request: web.Request, body: Json, fault: str, seconds: float) -> web.StreamResponse:
    """Play a fault that loses the reply. None of them ever completes the JSON."""
    data = orjson.dumps(body)
    half = data[: len(data) // 2]
    if fault == "malformed":
        return web.Response(body=half, content_type=_JSON)
    response = web.StreamResponse(headers={"Content-Type": _JSON, "Content-Length": str(len(data))})
    with contextlib.suppress(ConnectionError):
        if fault != "hang":
            await response.prepare(request)
        if fault == "cut":
            await response.write(half)
        else:
            for byte in half:
                await asyncio.sleep(seconds / len(half))
                if request.transport is None:
                    break
                if fault == "drip":
                    await response.write(bytes([byte]))
    if request.transport is not None:
        request.transport.close()
    return response
