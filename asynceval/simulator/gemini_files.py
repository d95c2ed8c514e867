"""Gemini's Files API: resumable uploads that are processed, used and in time deleted."""

import base64
import hashlib
import secrets
import time
from dataclasses import dataclass, field

from aiohttp import web

from asynceval.simulator import attachments
from asynceval.simulator.exchange import Rejection, happens
from asynceval.simulator.files import File, FileStore
from asynceval.simulator.host import MB, Host
from asynceval.simulator.paging import token_page
from asynceval.simulator.protocols.base import Json, json_object, rfc3339
from asynceval.simulator.protocols.gemini import Gemini, camel_cased
from asynceval.simulator.transport import json_response

_STATUS = "x-goog-upload-status"


@dataclass
class _Upload:
    owner: str
    described: Json
    mime_type: str
    size: int
    data: bytearray = field(default_factory=bytearray)


def owner(request: web.Request) -> str:
    return request.headers.get(Gemini.key_header, "")


def existing(store: FileStore, key: str, name: str) -> File:
    """`name` is an id, `files/ID` or a URI."""
    file_id = name.rpartition("/")[2]
    if file := store.find(key, file_id):
        return file
    raise Rejection(
        "file_gone", f"You do not have permission to access the File {file_id} or it may not exist."
    )


class GeminiFiles:
    def __init__(self, host: Host) -> None:
        self.store = FileStore()
        self._host = host
        self._uploads: dict[str, _Upload] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/upload/v1beta/files", self._upload),
            web.get("/v1beta/files", self._list),
            web.get("/v1beta/files/{id:[^/:]+}", self._show),
            web.delete("/v1beta/files/{id:[^/:]+}", self._delete),
        ]

    def read_video(self, key: str, uri: str) -> bytes:
        file = existing(self.store, key, uri)
        if _state(file) != "ACTIVE":
            raise Rejection("file_not_ready", f"The File {file.id} is not in an ACTIVE state.")
        return file.data

    async def _upload(self, request: web.Request) -> web.Response:
        data, command = await request.read(), request.headers["X-Goog-Upload-Command"]
        if command == "start":
            return self._start(request, data)
        upload = self._uploads.get(request.query["upload_id"])
        if upload is None:
            raise Rejection("missing", "No such upload is in progress.")
        if command != "query":
            if int(request.headers["X-Goog-Upload-Offset"]) != len(upload.data):
                raise Rejection("invalid", f"The upload is at offset {len(upload.data)}.")
            upload.data += data
        if "finalize" not in command:
            return web.Response(
                headers={_STATUS: "active", "x-goog-upload-size-received": str(len(upload.data))}
            )
        del self._uploads[request.query["upload_id"]]
        return json_response({"file": _described(self._finish(upload), request)}, headers={_STATUS: "final"})

    def _start(self, request: web.Request, data: bytes) -> web.Response:
        if request.headers["X-Goog-Upload-Protocol"] != "resumable":
            raise Rejection("invalid", "Only resumable uploads are supported.")
        size = int(request.headers["X-Goog-Upload-Header-Content-Length"])
        self._check_room(owner(request), size)
        upload_id = secrets.token_hex(12)
        self._uploads[upload_id] = _Upload(
            owner(request),
            camel_cased(json_object(data or b"{}")).get("file", {}),
            request.headers["X-Goog-Upload-Header-Content-Type"],
            size,
        )
        address = str(request.url.with_query(upload_id=upload_id))
        return json_response({}, headers={_STATUS: "active", "x-goog-upload-url": address})

    def _check_room(self, key: str, size: int) -> None:
        room = self._host.settings().file_store_mb
        if room is not None and size + sum(len(file.data) for file in self.store.owned_by(key)) > room * MB:
            raise Rejection("store_full", f"Quota exceeded for file_storage_bytes, limit: {room * MB:.0f}.")

    def _finish(self, upload: _Upload) -> File:
        if len(upload.data) != upload.size:
            raise Rejection("invalid", f"{upload.size} bytes were announced and {len(upload.data)} sent.")
        self._check_room(upload.owner, upload.size)
        settings, ledger = self._host.settings(), self._host.ledger
        name, wanted = upload.described.get("displayName", ""), upload.described.get("name", "")
        file = self.store.add(
            upload.owner, bytes(upload.data), name, upload.mime_type, wanted.rpartition("/")[2]
        )
        file.lifetime = settings.file_lifetime
        if upload.mime_type.startswith("video/"):
            ledger.uploads += 1
            file.processing_seconds = settings.file_processing_seconds
            file.failed = happens(settings.file_failure_rate, "file", settings.seed, ledger.uploads)
            try:
                attachments.film(file.data, fps=1)
            except Rejection:
                file.failed = True
        return file

    async def _list(self, request: web.Request) -> web.Response:
        files = self.store.owned_by(owner(request))
        return token_page(request, [_described(file, request) for file in files], "files")

    async def _show(self, request: web.Request) -> web.Response:
        return json_response(
            _described(existing(self.store, owner(request), request.match_info["id"]), request)
        )

    async def _delete(self, request: web.Request) -> web.Response:
        self.store.delete(existing(self.store, owner(request), request.match_info["id"]))
        return json_response({})


def _state(file: File) -> str:
    if time.time() < file.created + file.processing_seconds:
        return "PROCESSING"
    return "FAILED" if file.failed else "ACTIVE"


def _described(file: File, request: web.Request) -> Json:
    described: Json = {
        "name": f"files/{file.id}",
        "displayName": file.name,
        "mimeType": file.kind,
        "sizeBytes": str(len(file.data)),
        "createTime": rfc3339(file.created),
        "expirationTime": rfc3339(file.created + min(file.lifetime, 1e9)),
        "sha256Hash": base64.b64encode(hashlib.sha256(file.data).hexdigest().encode()).decode(),
        "uri": f"{request.url.origin()}/v1beta/files/{file.id}",
        "state": _state(file),
    }
    if described["state"] == "FAILED":
        described["error"] = {"code": 3, "message": "The video could not be processed."}
    return described
