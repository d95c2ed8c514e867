"""A Chat Completions server in its own process, which reads each request and does nothing with it."""

import asyncio
import socket
import subprocess
import sys
from contextlib import contextmanager

from aiohttp import web

REPLIES = {"model": "A", "judge": '{"pred": "yes", "score": 4}'}


@contextmanager
def trivial_server():
    """Yields the address. The model is under /model and the judge under /judge."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


async def answer(request):
    size = 0
    async for chunk in request.content.iter_any():
        size += len(chunk)
    tokens = max(1000, size // 100)  # Far fewer would look as if the frames had been dropped.
    message = {"role": "assistant", "content": REPLIES[request.match_info["role"]]}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
    envelope = {"id": "1", "object": "chat.completion", "created": 0, "model": "x"}
    return web.json_response(envelope | {"choices": [choice], "usage": usage})


async def serve():
    app = web.Application()
    app.router.add_post("/{role}/chat/completions", answer)
    runner = web.AppRunner(app, access_log=None, read_bufsize=2**20)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve())
