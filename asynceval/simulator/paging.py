"""Pages of a list, as each provider cuts them."""

from aiohttp import web

from asynceval.simulator.protocols.base import Json
from asynceval.simulator.transport import json_response


def cursor_page(
    request: web.Request, items: list[Json], cursor: str, default_limit: int = 20
) -> web.Response:
    """OpenAI's and Anthropic's: the items after the one whose id the `cursor` parameter gives."""
    start = [item["id"] for item in items].index(request.query[cursor]) + 1 if cursor in request.query else 0
    stop = start + max(1, int(request.query.get("limit", default_limit)))
    page = items[start:stop]
    first, last = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    return json_response(
        {"object": "list", "data": page, "first_id": first, "last_id": last, "has_more": stop < len(items)}
    )


def token_page(request: web.Request, items: list[Json], name: str) -> web.Response:
    """Google's, which leaves out an empty list."""
    start = int(request.query.get("pageToken") or 0)
    stop = start + max(1, int(request.query.get("pageSize", 50)))
    body: Json = {name: items[start:stop]} if items[start:stop] else {}
    return json_response(body | ({"nextPageToken": str(stop)} if stop < len(items) else {}))
