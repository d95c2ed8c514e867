"""OpenAI, by the Responses API or by Chat Completions."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal

from asynceval.core.digest import digest
from asynceval.core.reply import Failure, Reply
from asynceval.core.request import Request
from asynceval.core.settings import Endpoint, Model
from asynceval.providers import openai_responses
from asynceval.providers.access import variable
from asynceval.providers.base import Access, Billing, Limits, QuotaRules
from asynceval.providers.bodies import Json
from asynceval.providers.compatible import ChatOptions, Compatible, openai_usage
from asynceval.providers.endings import no_reply
from asynceval.providers.error_rules import BLOCKED, Rule
from asynceval.providers.limits import MB
from asynceval.providers.names import has_cache_breakpoints, version
from asynceval.providers.openai_batches import OpenAIBatches
from asynceval.providers.options import BatchOptions, Options
from asynceval.providers.parsing import table
from asynceval.providers.streams import Fold, ResponsesFold

_LONGEST_CACHE_KEY = 64
_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class GptOptions(ChatOptions):
    neutral: ClassVar[tuple[str, ...]] = ("cache_marks",)

    api: Literal["responses", "chat"] = "responses"
    cache_marks: Literal["key", "breakpoint", "none"] | None = None


class OpenAIOptions(GptOptions, BatchOptions):
    pass


class Gpt(Compatible):
    """What OpenAI and Azure share."""

    takes_video = False
    key_required = True
    quota_rules = QuotaRules(counts_output_cap=True)
    output_cap_field = "max_completion_tokens"
    error_rules: ClassVar[tuple[Rule, ...]] = (Rule(BLOCKED, code="invalid_prompt"),)
    options: GptOptions

    @cached_property
    def _marks(self) -> str:
        return self.options.cache_marks or ("breakpoint" if has_cache_breakpoints(self.base_model) else "key")

    def own_billing(self) -> Billing:
        explicit = self._marks == "breakpoint" and "prompt_cache_options" not in self.model.extra_body
        billing = replace(super().own_billing(), writes_unasked=not explicit)
        return replace(billing, cache_write_share=1.25) if self._marks == "breakpoint" else billing

    def own_cache_minimum(self) -> int:
        return 1024

    def path(self, access: Access) -> str:
        return "/responses" if self.options.api == "responses" else super().path(access)

    def stream_fold(self) -> type[Fold]:
        return ResponsesFold if self.options.api == "responses" else super().stream_fold()

    def settings(self) -> Json:
        fields = (
            openai_responses.settings(self.model) if self.options.api == "responses" else super().settings()
        )
        if self._marks == "breakpoint":
            # Otherwise every request pays for writing a cache entry that ends in its own question.
            fields["prompt_cache_options"] = {"mode": "explicit"}
        return fields | {"store": False}

    def mark_cache(self, fields: Json, last_shared: Json, key: str) -> None:
        if self._marks != "none":
            fields["prompt_cache_key"] = key if len(key) <= _LONGEST_CACHE_KEY else digest(key)
        if self._marks == "breakpoint":
            last_shared["prompt_cache_breakpoint"] = {"mode": "explicit"}

    def prompt(self, request: Request) -> Json:
        if self.options.api == "chat":
            return super().prompt(request)
        content = [openai_responses.content(part, self.options.detail) for part in request.parts]
        fields: Json = {"input": [{"role": "user", "content": content}]}
        if (mark := self.cache_mark(request)) is not None:
            self.mark_cache(fields, content[mark], str(request.cache_key))
        return fields

    def reply(self, data: Json, request_id: str | None) -> Reply | Failure:
        if self.options.api == "chat":
            return super().reply(data, request_id)
        usage = openai_usage(table(data.get("usage")), "input_tokens", "output_tokens")
        state = data.get("status")
        if data.get("error") or state in ("failed", "cancelled", "queued", "in_progress"):
            return self.failed_midway(data.get("error") or f"The response is {state}", usage)
        reply = openai_responses.reply(data, usage, request_id)
        has_output = data.get("output") if usage else data["output"]
        return (
            self.by_finish_reason(reply)
            if has_output or state == "incomplete"
            else no_reply(reply, self.model)
        )


class OpenAI(Gpt):
    description = "OpenAI, by the Responses API or Chat Completions"
    default_base_url = "https://api.openai.com/v1"
    base_url_env = "OPENAI_BASE_URL"
    base_url_suffixes = ("/chat/completions", "/responses")
    key_envs = ("OPENAI_API_KEY",)
    price_list = "openai"
    hard_limits = Limits(images=1500, request_bytes=512 * MB, image_pixels=30_000 * 32 * 32)
    shutdowns: ClassVar[Mapping[str, str]] = {
        "2026-10-23": "gpt-4-turbo gpt-4.1-nano gpt-4o-2024-05-13 o1 o1-pro o4-mini",
        "2026-12-11": "gpt-5 gpt-5-mini gpt-5-nano gpt-5-pro o3 o3-pro",
        "2027-01-14": "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini",
        "2027-04-01": "gpt-5.1 gpt-5.4-nano",
    }
    options_type: ClassVar[type[Options]] = OpenAIOptions
    options: OpenAIOptions

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.batches = OpenAIBatches(self, self.options)

    def own_billing(self) -> Billing:
        is_regional = any(re.match(r"https://\w+\.api\.openai\.com", url) for url in self.addresses_given)
        is_dearer = is_regional and (version(self.base_model, "gpt") or 0) >= 5.4
        return replace(super().own_billing(), surcharge=1.1 if is_dearer else 1.0)

    def access(self, endpoint: Endpoint, environ: Mapping[str, str]) -> Access:
        values = ((header, variable(environ, name)) for header, name in _ACCOUNT_HEADERS.items())
        headers = tuple((header, value) for header, value in values if value)
        return replace(super().access(endpoint, environ), headers=headers)
