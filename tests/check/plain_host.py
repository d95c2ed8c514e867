"""A Chat Completions server that names colours. It shares no code with the simulator."""

import base64
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import simplejpeg

from tests.loopback import serving

NAMES = {(1, 0, 0): "red", (0, 1, 0): "green", (0, 0, 1): "blue", (1, 1, 0): "yellow"}


def colour_of(url):
    pixel = simplejpeg.decode_jpeg(base64.b64decode(url.partition(",")[2]))[0, 0]
    return NAMES.get(tuple(int(level > 140) for level in pixel))


def complete(body, keep, keeps_cap, usage, most_images, video_status):
    content = body["messages"][-1]["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if any(part["type"] not in ("text", "image_url") for part in parts):
        return video_status, {"error": {"message": "Only text and images are taken."}}
    if len(parts) - 1 > most_images:
        return 400, {"error": {"message": f"At most {most_images} image(s) may be provided."}}
    images = keep([part["image_url"]["url"] for part in parts if part["type"] == "image_url"])
    words = ["once"] * 400 if "story" in parts[-1]["text"] else [*filter(None, map(colour_of, images))]
    cap = body.get("max_tokens") or body.get("max_completion_tokens")
    said = words[:cap] if keeps_cap else words
    choice = {
        "message": {"content": " ".join(said) or "grey"},
        "finish_reason": "stop" if said == words else "length",
    }
    counts = {"prompt_tokens": 17 + 130 * len(images), "completion_tokens": len(said)}
    return 200, {"choices": [choice]} | ({"usage": counts} if usage else {})


@contextmanager
def plain_host(
    keep=list, keeps_cap=True, usage=True, status=lambda number: None, most_images=99, video_status=400
):
    """`keep` picks the images that reach the model, and `status` can fail a request by its number."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            code, reply = complete(body, keep, keeps_cap, usage, most_images, video_status)
            if failure := status(len(server.bodies)):
                code, reply = failure, {"error": {"message": "Not now."}}
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        yield server
