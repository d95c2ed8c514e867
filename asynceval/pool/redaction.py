"""Keeping keys out of everything that is stored or shown."""

import json
import re
from dataclasses import replace
from urllib.parse import quote, unquote, urlsplit

from asynceval.core.reply import Failure, Reply

MASK = "[redacted]"
SHORTEST_IN_REPLY = 8
"""Masking a placeholder key such as `EMPTY` in a reply would change the model's answer."""
SHORTEST_IN_MESSAGE = 4


def public_url(url: str) -> str:
    """Without the user, password and query, any of which can be a credential."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Redactor:
    def __init__(self) -> None:
        self._long: list[str] = []
        self._short: set[str] = set()

    def add(self, secret: str | None) -> None:
        secret = (secret or "").strip()
        if len(secret) >= SHORTEST_IN_REPLY:
            escaped = json.dumps(secret)[1:-1]
            spellings = {secret, quote(secret, safe=""), escaped, escaped.replace("/", "\\/")}
            self._long = sorted({*self._long, *spellings}, key=len, reverse=True)
        elif len(secret) >= SHORTEST_IN_MESSAGE:
            self._short.add(secret)

    def add_header(self, value: str) -> None:
        self.add(value)
        scheme, _, credential = value.strip().partition(" ")
        if scheme.lower() in ("bearer", "basic", "token"):
            self.add(credential)

    def add_url(self, url: str) -> None:
        parts = urlsplit(url)
        pairs = (pair.partition("=") for pair in parts.query.split("&"))
        in_query = [value for name, _, value in pairs if "version" not in name]
        for secret in (parts.password or parts.username or "", *in_query):
            self.add(secret)
            self.add(unquote(secret))

    def message(self, text: str) -> str:
        text = self._mask(text)
        for secret in self._short:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
        return text

    def body(self, body: bytes) -> bytes:
        """For error pages, before a provider shortens one and leaves half a key."""
        return self._mask(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def failure(self, failure: Failure) -> Failure:
        return replace(failure, message=self.message(failure.message))

    def result(self, result: Reply | Failure) -> Reply | Failure:
        if isinstance(result, Failure):
            return self.failure(result)
        if not self._long:
            return result
        shown = f"{result.text} {result.finish} {result.model} {result.request_id}"
        if self._mask(shown) == shown:
            return result
        return replace(
            result,
            text=self._mask(result.text),
            finish=result.finish and self._mask(result.finish),
            model=result.model and self._mask(result.model),
            request_id=result.request_id and self._mask(result.request_id),
        )

    def _mask(self, text: str) -> str:
        for secret in self._long:
            text = text.replace(secret, MASK)
        return text
