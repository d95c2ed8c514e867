"""OpenAI's Files and Batch APIs."""

from aiohttp import BodyPartReader, web

from asynceval.simulator.batches.jobs import DAY, Item, Job, Jobs, read_lines, write_lines
from asynceval.simulator.exchange import Rejection
from asynceval.simulator.files import File, FileStore
from asynceval.simulator.paging import cursor_page
from asynceval.simulator.protocols.base import Json, Protocol, json_object, required
from asynceval.simulator.transport import json_response

_MAX_REQUESTS = 50_000


class OpenAIBatches:
    def __init__(self, jobs: Jobs, chat: Protocol, responses: Protocol) -> None:
        self._jobs = jobs
        self._files = FileStore("file-")
        self._chat = chat
        self._endpoints = {"/v1/chat/completions": chat, "/v1/responses": responses}
        self._outputs: dict[str, Job] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/files", self._upload),
            web.get("/v1/files", self._list_files),
            web.get("/v1/files/{id:[^/:]+}", self._show_file),
            web.delete("/v1/files/{id:[^/:]+}", self._delete_file),
            web.get("/v1/files/{id}/content", self._content),
            web.post("/v1/batches", self._create),
            web.get("/v1/batches", self._list),
            web.get("/v1/batches/{id:[^/:]+}", self._show),
            web.post("/v1/batches/{id}/cancel", self._cancel),
        ]

    def _key(self, request: web.Request) -> str:
        return self._chat.key(request.headers)

    def _file(self, request: web.Request, file_id: str | None = None) -> File:
        file_id = file_id or request.match_info["id"]
        if file := self._files.find(self._key(request), file_id):
            return file
        raise Rejection("missing", f"No file has the id {file_id}.")

    def _job(self, request: web.Request) -> Job:
        return self._jobs.find(self._key(request), request.match_info["id"], *self._endpoints.values())

    async def _upload(self, request: web.Request) -> web.Response:
        if request.content_type != "multipart/form-data":
            raise Rejection("invalid", "A file is uploaded as multipart/form-data.")
        fields = {}
        async for part in await request.multipart():
            if isinstance(part, BodyPartReader):
                fields[part.name] = part.filename or "", bytes(await part.read())
        name, data = fields["file"]
        self._jobs.check_size(self._chat, len(data))
        file = self._files.add(self._key(request), data, name, fields["purpose"][1].decode())
        return json_response(_described_file(file))

    async def _list_files(self, request: web.Request) -> web.Response:
        files = self._files.owned_by(self._key(request))
        wanted = [file for file in files if request.query.get("purpose", file.kind) == file.kind]
        return cursor_page(request, [_described_file(file) for file in wanted], "after", 10_000)

    async def _show_file(self, request: web.Request) -> web.Response:
        return json_response(_described_file(self._file(request)))

    async def _delete_file(self, request: web.Request) -> web.Response:
        self._files.delete(self._file(request))
        return json_response({"id": request.match_info["id"], "object": "file", "deleted": True})

    async def _content(self, request: web.Request) -> web.Response:
        file = self._file(request)
        if file.id in self._outputs:
            self._outputs[file.id].mark_delivered()
        return web.Response(body=file.data, content_type="application/octet-stream")

    async def _create(self, request: web.Request) -> web.Response:
        body = json_object(await request.read())
        file, endpoint = self._file(request, required(body, "input_file_id", str)), body["endpoint"]
        if endpoint not in self._endpoints or body["completion_window"] != "24h" or file.kind != "batch":
            raise Rejection(
                "invalid", "A batch needs a known endpoint, a 24h window and a file of purpose batch."
            )
        lines = read_lines(file.data)
        if any((line["method"], line["url"]) != ("POST", endpoint) for line in lines):
            raise Rejection("invalid", "Every line must POST to the batch's endpoint.", code="mismatched_url")
        job = Job(
            protocol=self._endpoints[endpoint],
            headers=request.headers,
            items=[Item(required(line, "custom_id", str), required(line, "body", dict)) for line in lines],
            details={
                name: body.get(name)
                for name in ("input_file_id", "endpoint", "completion_window", "metadata")
            },
        )
        return json_response(_described(self._jobs.submit(job, _MAX_REQUESTS, self._write_results), False))

    def _write_results(self, job: Job) -> None:
        for name, succeeded in (("output_file_id", True), ("error_file_id", False)):
            if data := write_lines(
                _line(item) for item in job.items if (item.state == "succeeded") == succeeded
            ):
                file = self._files.add(job.owner, data, f"batch_{job.id}.jsonl", "batch_output")
                job.details[name] = file.id
                if succeeded:
                    self._outputs[file.id] = job

    async def _list(self, request: web.Request) -> web.Response:
        jobs = self._jobs.owned_by(self._key(request), *self._endpoints.values())
        return cursor_page(request, [_described(job, job.has_output) for job in jobs], "after")

    async def _show(self, request: web.Request) -> web.Response:
        job = self._job(request)
        return json_response(_described(job, job.poll()))

    async def _cancel(self, request: web.Request) -> web.Response:
        self._job(request).cancelled.set()
        return await self._show(request)


def _line(item: Item) -> Json:
    line = {"id": f"batch_req_{item.id}", "custom_id": item.id, "response": None, "error": None}
    if item.status:
        return line | {"response": {"status_code": item.status, "request_id": item.id, "body": item.result}}
    return line | {"error": {"code": f"batch_{item.state}", "message": f"The batch {item.state} first."}}


def _described_file(file: File) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": len(file.data),
        "created_at": int(file.created),
        "filename": file.name,
        "purpose": file.kind,
        "status": "processed",
    }


def _described(job: Job, with_output: bool) -> Json:
    errors = None
    if job.ended is None:
        status = "cancelling" if job.cancelled.is_set() else "in_progress"
    elif job.refusal:
        status = "failed"
        errors = {"object": "list", "data": [{"code": job.refusal.code, "message": job.refusal.message}]}
    else:
        status = "cancelled" if job.count("cancelled") else "expired" if job.count("expired") else "completed"
    done, total = job.count("succeeded"), len(job.items)
    no_files = dict.fromkeys(("output_file_id", "error_file_id"))
    return {
        **no_files,
        "id": f"batch_{job.id}",
        "object": "batch",
        "status": status,
        "created_at": int(job.created),
        "expires_at": int(job.created) + DAY,
        f"{status}_at": int(job.ended or job.created),
        "errors": errors,
        "request_counts": {"total": total, "completed": done, "failed": total - done - job.count("running")},
        **job.details,
    } | ({} if with_output else no_files)
