"""OpenAI's batch API: upload a file of requests, start a batch on it, download two files of results."""

import uuid
from collections.abc import Sequence

from asynceval.core.reply import Failure, Reply
from asynceval.core.request import Request
from asynceval.providers.base import WHOLE_BATCH, Access, Body, Send
from asynceval.providers.batching import Batches, Results, is_before, joined, listed, not_served
from asynceval.providers.bodies import Json, json_body
from asynceval.providers.error_bodies import error_in
from asynceval.providers.json_provider import JsonProvider
from asynceval.providers.limits import MB
from asynceval.providers.options import BatchOptions
from asynceval.providers.parsing import number, string, table, tables, tokens
from asynceval.providers.steps import Steps, json_object, path_of, required, unbilled

_ENDED = ("completed", "failed", "expired", "cancelled")
_TAG = "asynceval"


class OpenAIBatches(Batches):
    most_requests = 50_000
    most_bytes = 200 * MB

    def __init__(self, provider: JsonProvider, options: BatchOptions) -> None:
        super().__init__(provider, options)
        self.endpoint = "/v1" + provider.path(Access(""))
        self.fields: Json = {}
        """What differs in a request that is sent in a batch."""

    def entry(self, custom_id: str, request: Request) -> Body:
        body = self.provider.payload(request) | self.fields
        return json_body({"custom_id": custom_id, "method": "POST", "url": self.endpoint, "body": body})

    async def _upload(self, steps: Steps, entries: Sequence[Body]) -> str:
        boundary = uuid.uuid4().hex
        field = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = (
            f'{field}"purpose"\r\n\r\nbatch\r\n'
            f'{field}"file"; filename="asynceval.jsonl"\r\nContent-Type: application/octet-stream\r\n\r\n'
        )
        form = [head.encode(), *joined(entries, b"\n"), f"\n\r\n--{boundary}--\r\n".encode()]
        headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
        return required(json_object((await steps.post(steps.url("/files"), form, headers)).body), "id")

    async def submit(self, send: Send, access: Access, tag: str, entries: Sequence[Body]) -> str:
        steps = self.steps(send, access)
        with unbilled():
            file_id = await self._upload(steps, entries)
        batch = {
            "input_file_id": file_id,
            "endpoint": self.endpoint,
            "completion_window": "24h",
            "metadata": {_TAG: tag},
        }
        return await self.start(steps, "/batches", batch, "id", f"/files/{path_of(file_id)}")

    async def find(self, send: Send, access: Access, tag: str, count: int, since: float) -> list[str]:
        found = []
        async for batch in listed(self.steps(send, access), "/batches", "after"):
            if table(batch.get("metadata")).get(_TAG) == tag:
                found.append(required(batch, "id"))
            elif is_before(number(batch.get("created_at")), since):
                break
        return found

    async def results(self, send: Send, access: Access, batch_id: str) -> Results | None:
        steps = self.steps(send, access)
        batch = await steps.get(f"/batches/{path_of(batch_id)}")
        if required(batch, "status") not in _ENDED:
            return None
        failed, served = [
            await self._file(steps, batch, name) for name in ("error_file_id", "output_file_id")
        ]
        count = tokens(table(batch.get("request_counts")).get("completed"))
        least = max(len(failed) + count, batch["status"] == "completed")
        if (results := self.complete(batch_id, failed | served, least)) is None:
            return None
        if batch["status"] == "failed":
            errors = tables(table(batch.get("errors")).get("data"))
            results.setdefault(WHOLE_BATCH, self.whole_failure(errors[0] if errors else "The batch failed"))
        if file_id := string(batch.get("input_file_id")):
            await self.discard(steps, f"/files/{path_of(file_id)}")
        return results

    async def _file(self, steps: Steps, batch: Json, name: str) -> Results:
        file_id = string(batch.get(name))
        return await self.collect(steps, f"/files/{path_of(file_id)}/content") if file_id else {}

    def result(self, line: Json) -> Reply | Failure:
        response = table(line.get("response"))
        if not response:
            code = table(line.get("error")).get("code")
            return not_served(code) if code in ("batch_expired", "batch_cancelled") else self.failure(line)
        status = tokens(response.get("status_code")) or 200
        if status >= 300:
            return self.provider.classify(error_in(response.get("body"), status))
        return self.provider.read_json(response.get("body"), string(response.get("request_id")))
