"""The base to subclass for an API that takes and returns JSON."""

import os
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from asynceval.core.errors import UsageError
from asynceval.core.reply import Cause, Failure, Reply, Usage
from asynceval.core.request import Request, Text
from asynceval.core.settings import Endpoint, Model
from asynceval.providers.access import find_base_url, find_key, has_key_header, no_key
from asynceval.providers.base import (
    Access,
    Body,
    Credential,
    HttpRequest,
    HttpResponse,
    QuotaReading,
)
from asynceval.providers.bodies import Json, body_size, json_body, merged, with_fields
from asynceval.providers.credentials import Command
from asynceval.providers.endings import BILLED_ATTEMPTS, ended, fault
from asynceval.providers.error_bodies import ApiError, error_in, page_text, read_error
from asynceval.providers.error_rules import Rule, classify, malformed
from asynceval.providers.limits import broken_limit
from asynceval.providers.options import check_extra_body, check_headers
from asynceval.providers.parsing import lowered, number, parse_json, table
from asynceval.providers.profile import Profile
from asynceval.providers.quota_headers import OPENAI_STYLE, QuotaHeader, read_quota
from asynceval.providers.streams import Fold

_STREAM_START = re.compile(rb"\s*(data|event|):")
_LONGEST_TOKEN = 16
"""In characters. A reply of one token may be counted as none."""
_COST_HEADER = "x-litellm-response-cost"
_PARTIAL_HEADERS = ("x-dashscope-partialresponse", "llm_provider-x-dashscope-partialresponse")
"""DashScope's own, and as a LiteLLM proxy passes it on."""


def no_video() -> UsageError:
    return UsageError("This provider takes no video. Use --input frames.")


class JsonProvider(Profile):
    """Give `path`, `settings`, `prompt` and `reply`. Everything else has a default."""

    default_base_url: ClassVar[str | None] = None
    base_url_env: ClassVar[str | None] = None
    base_url_suffixes: ClassVar[tuple[str, ...]] = ()
    """Endings that users paste with an address, and that the paths here supply."""
    key_envs: ClassVar[tuple[str, ...]] = ()
    """The first that is set wins."""
    key_required: ClassVar[bool] = True
    error_rules: ClassVar[tuple[Rule, ...]] = ()
    quota_headers: ClassVar[tuple[QuotaHeader, ...]] = OPENAI_STYLE
    request_id_header: ClassVar[str] = "x-request-id"
    _served_by_gateways: ClassVar[bool] = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        check_extra_body(model)
        check_headers(model)
        self._settings = merged(self.settings(), model.extra_body)
        self._fold = self.stream_fold()
        self.can_stream = self._fold is not None
        if model.stream and not self.can_stream:
            raise UsageError(
                f"Replies of {model.name} cannot be streamed here. Leave out {model.flag('stream')}."
            )
        self._asked_fold: type[Fold] | None = None
        self._targets: dict[Access, tuple[str, dict[str, str]]] = {}
        if model.stream or self.needs_stream():
            self.switch_to_streams()

    # What a subclass gives.

    @abstractmethod
    def path(self, access: Access) -> str:
        """What follows the base URL."""

    @abstractmethod
    def settings(self) -> Json:
        """The fields that are the same in every request. Raises UsageError for settings that conflict."""

    @abstractmethod
    def prompt(self, request: Request) -> Json:
        """The fields that carry the request's parts. Wrap each blob in `bodies.Inline`."""

    @abstractmethod
    def reply(self, data: Json, request_id: str | None) -> Reply | Failure:
        """Read the body of a success. Any exception marks it as malformed."""

    def own_headers(self, access: Access) -> dict[str, str]:
        """By lower-case name."""
        if not access.key:
            return {}
        name = self.header_for_bare_key(access)
        return {name: access.key} if name else {"authorization": f"Bearer {access.key}"}

    def header_for_bare_key(self, access: Access) -> str | None:
        """The header that takes the bare key or token, in place of `Authorization: Bearer`."""
        return None

    def address_unless_given(self, environ: Mapping[str, str]) -> str:
        if self.default_base_url is None:
            raise UsageError(
                f"{self.model.name} needs the server's address. Give {self.model.flag('base-url')}"
                + (f", or set {self.base_url_env}." if self.base_url_env else ".")
            )
        return self.default_base_url

    def own_credential(self, environ: Mapping[str, str]) -> Credential | None:
        """How to sign in where no key is given."""
        return None

    def stream_fold(self) -> type[Fold] | None:
        return None

    def needs_stream(self) -> bool:
        return False

    # Requests.

    def access(self, endpoint: Endpoint, environ: Mapping[str, str]) -> Access:
        address = find_base_url(endpoint, environ, self.base_url_env) or self.address_unless_given(environ)
        base_url, _, query = address.partition("?")
        base_url = base_url.rstrip("/")
        for suffix in self.base_url_suffixes:
            base_url = base_url.removesuffix(suffix)
        if endpoint.token_command:
            command = Command(self.model, endpoint.token_command)
            command.header = self.header_for_bare_key(
                access := Access(base_url, query=query, credential=command)
            )
            return access
        key, key_env = find_key(self.model, endpoint, environ, self.key_envs)
        if key or has_key_header(self.model):
            return Access(base_url, key, key_env, query)
        if (credential := self.own_credential(environ)) is None and self.key_required:
            raise no_key(self.model, self.key_envs)
        return Access(base_url, None, key_env, query, credential=credential)

    @property
    def addresses_given(self) -> list[str]:
        """Those that the user gave, for facts such as a regional price; empty for the default one."""
        return [
            member.base_url or os.environ.get(self.base_url_env or "", "") for member in self.model.members
        ]

    def url(self, access: Access, path: str) -> str:
        if not access.query:
            return access.base_url + path
        return f"{access.base_url}{path}{'&' if '?' in path else '?'}{access.query}"

    def headers(self, access: Access) -> dict[str, str]:
        users = {name.lower(): value for name, value in self.model.headers.items()}
        may_be_gateway = self._served_by_gateways and access.base_url != self.default_base_url
        return {
            "content-type": "application/json",
            # A LiteLLM proxy would otherwise buy a failed request twice more, unseen by the budget.
            **({"x-litellm-num-retries": "0"} if may_be_gateway else {}),
            **self.own_headers(access),
            **dict(access.headers),
            **users,
        }

    def cache_mark(self, request: Request) -> int | None:
        """The index of the part that ends the shared prefix, if a mark there will be read."""
        if request.cache_key is None or not self.model.prompt_cache or len(request.parts) < 2:
            return None
        return len(request.parts) - 2

    def payload(self, request: Request) -> Json:
        return self.prompt(request) | self._settings

    def body(self, request: Request) -> Body:
        return json_body(self.payload(request))

    def build(self, request: Request, access: Access) -> HttpRequest:
        fold, target = self._asked_fold, self._targets.get(access)
        if target is None:
            path = fold.path(self.path(access)) if fold else self.path(access)
            target = self._targets[access] = self.url(access, path), self.headers(access)
        body = self.body(request)
        if fold:
            body = with_fields(
                body, {name: value for name, value in fold.fields.items() if name not in self._settings}
            )
        return HttpRequest("POST", *target, body, access.credential, open_stream=self._fold)

    def switch_to_streams(self) -> bool:
        if self._fold and self.model.stream is not False:
            self._asked_fold, self._targets = self._fold, {}
            self._settings.pop("stream", None)
        return self._asked_fold is not None

    # Responses.

    def read(self, response: HttpResponse) -> Reply | Failure:
        if not 200 <= response.status < 300:
            return self.classify(read_error(response.status, response.headers, response.body))
        if isinstance(response.stream, Fold):
            return self._read_stream(response.stream, response.headers)
        if self._fold and _STREAM_START.match(response.body):  # Under another content type.
            fold = self._fold()
            fold.feed(response.body)
            fold.close()
            return self._read_stream(fold, response.headers)
        try:
            data = parse_json(response.body)
        except ValueError:
            start = ApiError(response.status, page_text(response.body)).summary
            return malformed(f"The reply is not JSON. {start}", response.status)
        return self.read_json(data, response.headers.get(self.request_id_header), response.headers)

    def _read_stream(self, fold: Fold, headers: Mapping[str, str]) -> Reply | Failure:
        if not (fold.finished or fold.error):
            return malformed("The stream ended before its end mark.", 200)
        if fold.unreadable and not fold.error:
            return malformed("An event of the stream is not JSON.", 200)
        result = self.read_json(fold.error or fold.whole(), headers.get(self.request_id_header), headers)
        if isinstance(result, Reply):
            if not fold.conclusive and self.options.end_mark:
                cut = (
                    "The stream ended after its finish reason, but before its end mark. "
                    f"If this host never sends one, give {self.model.flag('provider-option')} end_mark=false."
                )
                return fault(result, Cause.MALFORMED, cut, BILLED_ATTEMPTS)
            # A block is free only at the start.
            if fold.error and fold.begun and result.usage == Usage():
                result = replace(result, usage=None, cost=None)
            return replace(result, streamed=True)
        if not fold.begun:
            return result
        # The model had begun, so this is no refusal to be repeated for nothing.
        cause = Cause.SERVER if result.cause is Cause.RATE_LIMIT else result.cause
        return replace(result, cause=cause, maybe_billed=result.usage is None and result.cost is None)

    def read_json(
        self, data: Any, request_id: str | None = None, headers: Mapping[str, str] | None = None
    ) -> Reply | Failure:
        try:
            result = self.reply(data, request_id)
        except Exception as error:
            result = malformed(f"The reply is not of this API's form ({type(error).__name__}: {error}).", 200)
        if isinstance(result, Reply) and table(data).get("simulated") is True:
            result = replace(result, simulated=True)
        # Some gateways write 0 for a count that they lack, which would make a reply look free.
        if isinstance(result, Reply) and result.text and (usage := result.usage):
            is_counted = usage.input and (usage.output or len(result.text) <= _LONGEST_TOKEN)
            result = result if is_counted else replace(result, usage=None)
        if not headers:
            return result
        # A gateway reports 0 for a model whose price it does not know.
        if result.cost is None and (cost := number(headers.get(_COST_HEADER))):
            result = replace(result, cost=cost)
        if isinstance(result, Reply) and any(
            lowered(headers.get(name)) == "true" for name in _PARTIAL_HEADERS
        ):
            return fault(result, Cause.TIMEOUT, "The server ran out of time, and sent a part of the reply.")
        return result

    def by_finish_reason(self, reply: Reply) -> Reply | Failure:
        return ended(reply, self.model, self.options.normal_finish)

    def classify(self, error: ApiError) -> Reply | Failure:
        return classify(error, self.model, self.error_rules)

    def failed_midway(
        self, error: object, usage: Usage | None = None, cost: float | None = None
    ) -> Reply | Failure:
        """For an error inside a 200. The model may have begun its work, and billed for it."""
        result = self.classify(found := error_in(error))
        if usage is not None or cost is not None:
            return replace(result, usage=usage, cost=cost)
        return replace(result, maybe_billed=found.status >= 500) if isinstance(result, Failure) else result

    def read_quota(self, headers: Mapping[str, str], now: float) -> list[QuotaReading]:
        return read_quota(self.quota_headers, headers, now) if self.options.quota_headers else []

    def check(self, request: Request) -> str | None:
        parts = request.parts
        if len(parts) == 1 and isinstance(parts[0], Text) and len(parts[0].text) < self._surely_fits:
            return None
        limits = self.limits(sum(images.count for images in request.shape.images))
        sizable = limits.request_bytes and (self.takes_video or not request.shape.videos)
        return broken_limit(parts, body_size(self.body(request)) if sizable else 0, limits)

    @cached_property
    def _surely_fits(self) -> float:
        """Characters of a text request, each of which JSON writes in six bytes at most."""
        limit = self.limits(0).request_bytes
        return (limit - body_size(self.body(Request([Text("")])))) / 6 if limit else float("inf")
