"""Gemini's batch API: upload a file of requests, start a batch on it, download a file of results."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlencode

from asynceval.core.reply import Cause, Failure, Reply
from asynceval.core.request import Request
from asynceval.providers.base import WHOLE_BATCH, Access, Body, ProviderError, Send
from asynceval.providers.batching import Batches, Results, joined
from asynceval.providers.bodies import Json, json_body
from asynceval.providers.gemini_files import upload_file
from asynceval.providers.json_provider import JsonProvider
from asynceval.providers.limits import MB
from asynceval.providers.options import BatchOptions
from asynceval.providers.parsing import string, table, tables, tokens
from asynceval.providers.steps import Steps, path_of, required

_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")


class GeminiBatches(Batches):
    most_requests = 50_000
    """Ours, to keep a download of results small: Google documents only a limit on bytes."""
    most_bytes = 2000 * MB
    id_field = "key"

    def __init__(self, provider: JsonProvider, options: BatchOptions, version: str, resource: str) -> None:
        super().__init__(provider, options)
        self._version = version
        self._resource = resource

    def entry(self, custom_id: str, request: Request) -> Body:
        return json_body({"key": custom_id, "request": self.provider.payload(request)})

    async def submit(self, send: Send, access: Access, tag: str, entries: Sequence[Body]) -> str:
        steps = self.steps(send, access)
        file = await upload_file(
            steps, self._version, tag, "application/jsonl", [*joined(entries, b"\n"), b"\n"]
        )
        batch = {"batch": {"displayName": tag, "inputConfig": {"fileName": file["name"]}}}
        path = f"/{self._version}/{self._resource}:batchGenerateContent"
        try:
            return await self.start(steps, path, batch, "name", f"/{self._version}/{path_of(file['name'])}")
        except ProviderError as error:
            # Google does not say when it is the queue that is full, but then it names no time to wait.
            if error.failure.cause is Cause.RATE_LIMIT and error.failure.retry_after is None:
                raise ProviderError(replace(error.failure, cause=Cause.QUEUE_FULL)) from None
            raise

    async def find(self, send: Send, access: Access, tag: str, count: int, since: float) -> list[str]:
        steps, query = self.steps(send, access), {"pageSize": "100"}
        while True:
            page = await steps.get(f"/{self._version}/batches?{urlencode(query)}")
            batches = [(batch, table(batch.get("metadata"))) for batch in tables(page.get("operations"))]
            found = [batch for batch, about in batches if about.get("displayName") == tag]
            token = string(page.get("nextPageToken"))
            # The order of this list is not documented, so it is read until the tag turns up.
            if found or not token or token == query.get("pageToken"):
                return [required(batch, "name") for batch in found]
            query["pageToken"] = token

    async def results(self, send: Send, access: Access, batch_id: str) -> Results | None:
        steps = self.steps(send, access)
        batch = await steps.get(f"/{self._version}/{path_of(batch_id)}")
        about = table(batch.get("metadata"))
        state = (string(about.get("state")) or "").rpartition("_")[2]
        if state not in _ENDED and not batch.get("done"):
            return None
        output = table(batch.get("response")) | table(about.get("output"))
        file = string(output.get("responsesFile"))
        found = await self._download(steps, file) if file else {}
        served = tokens(table(about.get("batchStats")).get("successfulRequestCount"))
        if (results := self.complete(batch_id, found, max(served, state == "SUCCEEDED"))) is None:
            return None
        if state == "FAILED":
            results.setdefault(WHOLE_BATCH, self.whole_failure(batch.get("error") or "The batch failed"))
        if name := string(table(about.get("inputConfig")).get("fileName")):
            await self.discard(steps, f"/{self._version}/{path_of(name)}")
        return results

    async def _download(self, steps: Steps, file: str) -> Results:
        """The media route needs no redirect. A gateway may have only the plain one, which the SDK uses."""
        path = f"/{self._version}/{path_of(file)}:download?alt=media"
        return await self.collect(steps, f"/download{path}") or await self.collect(steps, path)

    def result(self, line: Json) -> Reply | Failure:
        error = line.get("error") or line.get("status")
        return self.failure(error) if error else self.provider.read_json(line.get("response"))
