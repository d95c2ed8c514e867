"""The exchanges that uploads and batches are made of."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import quote, urlsplit

from asynceval.core.reply import Failure
from asynceval.providers.base import Access, Body, HttpRequest, HttpResponse, ProviderError, Send
from asynceval.providers.bodies import Json, json_body
from asynceval.providers.error_bodies import read_error
from asynceval.providers.error_rules import BAD_REQUEST, Rule, classify, malformed
from asynceval.providers.json_provider import JsonProvider
from asynceval.providers.parsing import parse_json


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def path_of(name: str) -> str:
    """A name that a server gave, made safe to put in a path."""
    return quote(name, safe="/")


@dataclass(frozen=True, slots=True)
class Steps:
    """Each method raises ProviderError unless its step succeeds."""

    provider: JsonProvider
    send: Send
    access: Access
    rules: Sequence[Rule] = ()

    async def _exchange(self, method: str, url: str, body: Body, headers: Mapping[str, str]) -> HttpResponse:
        headers = {**self.provider.headers(self.access), **headers}
        return await self.send(HttpRequest(method, url, headers, body, self.access.credential))

    def _checked(self, response: HttpResponse) -> HttpResponse:
        if 200 <= response.status < 300:
            return response
        model, error = self.provider.model, read_error(response.status, response.headers, response.body)
        result = classify(error, model, (*self.rules, *self.provider.error_rules))
        raise ProviderError(result if isinstance(result, Failure) else BAD_REQUEST.failure(error, model))

    def url(self, path: str) -> str:
        return self.provider.url(self.access, path)

    async def post(self, url: str, body: Body, headers: Mapping[str, str] | None = None) -> HttpResponse:
        return self._checked(await self._exchange("POST", url, body, headers or {}))

    async def post_to_named(self, url: str, body: Body, headers: Mapping[str, str]) -> HttpResponse:
        """An address that the server named gets no key, and the user's headers only on the same host."""
        users = self.provider.model.headers if _origin(url) == _origin(self.access.base_url) else {}
        return self._checked(await self.send(HttpRequest("POST", url, {**users, **headers}, body)))

    async def download(self, path: str) -> bytes:
        return self._checked(await self._exchange("GET", self.url(path), (), {})).body

    async def get(self, path: str) -> Json:
        return json_object(await self.download(path))

    async def delete(self, path: str) -> None:
        self._checked(await self._exchange("DELETE", self.url(path), (), {}))

    async def create(self, path: str, payload: Json | Body, id_field: str) -> str:
        """Start paid work. After a server's fault it may have started, and must not be bought again."""
        body = json_body(payload) if isinstance(payload, dict) else payload
        try:
            response = await self.post(self.url(path), body)
        except ProviderError as error:
            if (error.failure.status or 0) < 500:
                raise
            raise ProviderError(replace(error.failure, maybe_billed=True)) from None
        return required(json_object(response.body), id_field)


@contextmanager
def unbilled() -> Iterator[None]:
    """For steps that cost nothing however they end, and so can be repeated."""
    try:
        yield
    except ProviderError as error:
        raise ProviderError(replace(error.failure, maybe_billed=False)) from None


def json_object(body: bytes) -> Json:
    try:
        data = parse_json(body)
    except ValueError:
        data = None
    if not isinstance(data, dict):
        raise ProviderError(malformed("The server's response is cut off, or is not a JSON object."))
    return data


def required(data: Json, name: str) -> str:
    value = data.get(name)
    if not isinstance(value, str) or not value:
        raise ProviderError(malformed(f"The server's response has no '{name}'."))
    return value
