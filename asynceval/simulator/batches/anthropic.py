"""Anthropic's Message Batches API."""

import re

from aiohttp import web

from asynceval.simulator.batches.jobs import DAY, Item, Job, Jobs, write_lines
from asynceval.simulator.exchange import Rejection
from asynceval.simulator.paging import cursor_page
from asynceval.simulator.protocols.base import Json, Protocol, json_object, required, rfc3339
from asynceval.simulator.transport import json_response

_PATH = "/v1/messages/batches"
_MAX_REQUESTS = 100_000


class AnthropicBatches:
    def __init__(self, jobs: Jobs, protocol: Protocol) -> None:
        self._jobs = jobs
        self._protocol = protocol

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(_PATH, self._create),
            web.get(_PATH, self._list),
            web.get(_PATH + "/{id}", self._show),
            web.get(_PATH + "/{id}/results", self._results),
            web.post(_PATH + "/{id}/cancel", self._cancel),
        ]

    def _job(self, request: web.Request) -> Job:
        return self._jobs.find(self._protocol.key(request.headers), request.match_info["id"], self._protocol)

    async def _create(self, request: web.Request) -> web.Response:
        data = await request.read()
        self._jobs.check_size(self._protocol, len(data))
        lines = required(json_object(data), "requests", list)
        items = [Item(line["custom_id"], required(line, "params", dict)) for line in lines]
        if not all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", item.id) for item in items):
            raise Rejection("invalid", "custom_id: must be 1 to 64 letters, digits, '_' or '-'")
        job = Job(protocol=self._protocol, headers=request.headers, items=items)
        return json_response(_described(self._jobs.submit(job, _MAX_REQUESTS), request, False))

    async def _list(self, request: web.Request) -> web.Response:
        jobs = self._jobs.owned_by(self._protocol.key(request.headers), self._protocol)
        return cursor_page(request, [_described(job, request, job.has_output) for job in jobs], "after_id")

    async def _show(self, request: web.Request) -> web.Response:
        job = self._job(request)
        return json_response(_described(job, request, job.poll()))

    async def _cancel(self, request: web.Request) -> web.Response:
        self._job(request).cancelled.set()
        return await self._show(request)

    async def _results(self, request: web.Request) -> web.Response:
        job = self._job(request)
        if job.ended is None:
            raise Rejection("invalid", "The batch has not ended yet.")
        if not job.poll():
            raise Rejection("missing", "The batch's results are not there yet.")
        job.mark_delivered()
        data = write_lines({"custom_id": item.id, "result": _result(item)} for item in job.items)
        return web.Response(body=data, content_type="application/x-jsonl")


def _result(item: Item) -> Json:
    if item.status:
        return {"type": item.state, "message" if item.state == "succeeded" else "error": item.result}
    return {"type": "expired" if item.state == "expired" else "canceled"}


def _described(job: Job, request: web.Request, with_output: bool) -> Json:
    status = "ended" if job.ended else "canceling" if job.cancelled.is_set() else "in_progress"
    counts = {
        "succeeded": job.count("succeeded"),
        "errored": job.count("errored"),
        "expired": job.count("expired"),
        "canceled": job.count("cancelled"),
    }
    # Until a batch ends, all of its requests count as processing.
    counts = counts if job.ended else dict.fromkeys(counts, 0)
    return {
        "id": f"msgbatch_{job.id}",
        "type": "message_batch",
        "processing_status": status,
        "request_counts": counts | {"processing": 0 if job.ended else len(job.items)},
        "created_at": rfc3339(job.created),
        "expires_at": rfc3339(job.created + DAY),
        "ended_at": job.ended and rfc3339(job.ended),
        "archived_at": None,
        "cancel_initiated_at": None,
        "results_url": f"{request.url.origin()}{_PATH}/msgbatch_{job.id}/results" if with_output else None,
    }
