"""Gemini's Batch API, with the requests inline or in an uploaded file."""

from aiohttp import web

from asynceval.simulator.batches.jobs import Item, Job, Jobs, read_lines, write_lines
from asynceval.simulator.exchange import Rejection
from asynceval.simulator.files import FileStore
from asynceval.simulator.gemini_files import existing, owner
from asynceval.simulator.host import MB, Host
from asynceval.simulator.paging import token_page
from asynceval.simulator.protocols.base import Json, Protocol, json_object, required, rfc3339
from asynceval.simulator.protocols.gemini import camel_cased
from asynceval.simulator.transport import json_response

_TYPE = "type.googleapis.com/google.ai.generativelanguage.v1main.GenerateContentBatch"
_MAX_INLINE_MB = 20
_MAX_REQUESTS = 1_000_000


class GeminiBatches:
    def __init__(self, host: Host, jobs: Jobs, files: FileStore, protocol: Protocol) -> None:
        self._host = host
        self._jobs = jobs
        self._files = files
        self._protocol = protocol
        self._outputs: dict[str, Job] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1beta/models/{model}:batchGenerateContent", self._create),
            web.get("/v1beta/batches", self._list),
            web.get("/v1beta/batches/{id:[^/:]+}", self._show),
            web.post("/v1beta/batches/{id}:cancel", self._cancel),
            web.get("/v1beta/files/{id}:download", self._download),
            web.get("/download/v1beta/files/{id}:download", self._download),
        ]

    def _job(self, request: web.Request) -> Job:
        return self._jobs.find(owner(request), request.match_info["id"], self._protocol)

    async def _create(self, request: web.Request) -> web.Response:
        data, model = await request.read(), request.match_info["model"]
        self._host.check_access(owner(request), model)
        if len(data) > _MAX_INLINE_MB * MB:
            raise Rejection("too_large", f"An inline batch may be at most {_MAX_INLINE_MB} MB.")
        batch = camel_cased(json_object(data))["batch"]
        source, details = batch["inputConfig"], {"displayName": batch.get("displayName", "")}
        if "fileName" in source:
            data = existing(self._files, owner(request), source["fileName"]).data
            items = [
                Item(required(line, "key", str), required(line, "request", dict)) for line in read_lines(data)
            ]
        else:
            lines = source["requests"]["requests"]
            items = [Item(str(place), required(line, "request", dict)) for place, line in enumerate(lines)]
            details["inline"] = [line.get("metadata") for line in lines]
        self._jobs.check_size(self._protocol, len(data))
        job = Job(
            protocol=self._protocol,
            headers=request.headers,
            items=items,
            details=details,
            model=model,
            expires_whole=True,
        )
        return json_response(_operation(self._jobs.submit(job, _MAX_REQUESTS, self._write_results), False))

    def _write_results(self, job: Job) -> None:
        if job.count("expired") or job.count("cancelled"):
            return
        if "inline" in job.details:
            # Inline results have no key of their own, so they keep the order of the requests.
            items = sorted(job.items, key=lambda item: int(item.id))
            results = [
                _result(item) | ({"metadata": metadata} if metadata else {})
                for item, metadata in zip(items, job.details["inline"], strict=True)
            ]
            job.details["output"] = {"inlinedResponses": {"inlinedResponses": results}}
        else:
            data = write_lines({"key": item.id} | _result(item) for item in job.items)
            file = self._files.add(job.owner, data, "", "application/jsonl", f"batch-{job.id}")
            job.details["output"] = {"responsesFile": f"files/{file.id}"}
            self._outputs[file.id] = job

    async def _list(self, request: web.Request) -> web.Response:
        jobs = self._jobs.owned_by(owner(request), self._protocol)
        return token_page(request, [_operation(job, job.has_output) for job in jobs], "operations")

    async def _show(self, request: web.Request) -> web.Response:
        job = self._job(request)
        with_output = job.poll()
        if with_output and "inline" in job.details and "output" in job.details:
            job.mark_delivered()
        return json_response(_operation(job, with_output))

    async def _cancel(self, request: web.Request) -> web.Response:
        self._job(request).cancelled.set()
        return json_response({})

    async def _download(self, request: web.Request) -> web.Response:
        file = existing(self._files, owner(request), request.match_info["id"])
        if file.id not in self._outputs:
            raise Rejection("invalid", "Only generated files can be downloaded.")
        self._outputs[file.id].mark_delivered()
        return web.Response(body=file.data, content_type="application/octet-stream")


def _result(item: Item) -> Json:
    return {"response": item.result} if item.state == "succeeded" else item.result


def _operation(job: Job, with_output: bool) -> Json:
    if job.ended is None:
        state = "RUNNING"
    else:
        state = "CANCELLED" if job.count("cancelled") else "EXPIRED" if job.count("expired") else "SUCCEEDED"
    metadata = {
        "@type": _TYPE,
        "name": f"batches/{job.id}",
        "model": f"models/{job.model}",
        "displayName": job.details["displayName"],
        "state": f"BATCH_STATE_{state}",
        "createTime": rfc3339(job.created),
        "updateTime": rfc3339(job.ended or job.created),
        "batchStats": {
            "requestCount": str(len(job.items)),
            "successfulRequestCount": str(job.count("succeeded")),
            "failedRequestCount": str(job.count("errored")),
        },
    }
    operation: Json = {"name": metadata["name"], "metadata": metadata}
    if job.ended:
        operation["done"], metadata["endTime"] = True, rfc3339(job.ended)
    if with_output and (output := job.details.get("output")):
        metadata["output"], operation["response"] = output, {"@type": f"{_TYPE}Output"} | output
    return operation
