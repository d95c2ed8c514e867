"""Anthropic's Messages API."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from asynceval.core.errors import UsageError
from asynceval.core.reply import Failure, Reply, Service, Usage
from asynceval.core.request import Image, Part, Request, Text
from asynceval.core.settings import Model
from asynceval.providers.anthropic_batches import AnthropicBatches
from asynceval.providers.base import Access, Billing, Limits, QuotaRules
from asynceval.providers.bodies import Inline, Json, given
from asynceval.providers.endings import no_reply
from asynceval.providers.json_provider import JsonProvider, no_video
from asynceval.providers.limits import MB
from asynceval.providers.names import maker_billing, maker_cache_minimum, version
from asynceval.providers.options import BatchOptions, Options
from asynceval.providers.parsing import lowered, string, table, tables, texts, tokens
from asynceval.providers.quota_headers import quota_headers
from asynceval.providers.streams import Fold, MessagesFold
from asynceval.providers.tokens import Family, claude_family

CURRENT_VERSION = "2026-10-21"
SAMPLING_VERSION = "2023-06-01"
"""The last that takes temperature, top_p and top_k."""


class MessagesOptions(Options):
    neutral: ClassVar[tuple[str, ...]] = ("api_version", "cache_ttl")

    api_version: Annotated[str, Field(pattern=r"^(vertex-)?\d{4}-\d\d-\d\d$")] | None = None
    cache_ttl: Literal["5m", "1h"] = "5m"
    thinking_budget: Annotated[int, Field(ge=1024)] | None = None


class AnthropicOptions(MessagesOptions, BatchOptions):
    neutral: ClassVar[tuple[str, ...]] = ("auth",)

    auth: Literal["api-key", "bearer"] | None = None


def claude_limits(name: str, images: int) -> Limits:
    has_long_context = (version(name, "claude") or 0) > 4.5
    return Limits(
        images=600 if has_long_context else 100,
        request_bytes=32 * MB,
        image_bytes=10 * MB,
        image_side=2000 if images > 20 else 8000,
    )


def claude_thinking(model: Model, name: str, budget: int | None) -> Json:
    effort = model.reasoning_effort
    if budget and budget >= model.max_output_tokens:
        raise UsageError(
            f"The thinking_budget of {model.name} ({budget}) leaves no room for an answer. "
            f"Lower it, or raise {model.flag('max-output-tokens')} above it."
        )
    if effort == "none" and not budget:
        return {"thinking": {"type": "disabled"}}
    fields: Json = {"output_config": {"effort": effort}} if effort else {}
    if budget:
        return fields | {"thinking": {"type": "enabled", "budget_tokens": budget}}
    if effort and (version(name, "claude") or 5) <= 4.5:
        raise UsageError(
            f"{model.name} takes a number of thinking tokens, not a reasoning effort. "
            f"Use {model.flag('provider-option')} thinking_budget=N, with N from 1024."
        )
    return fields | {"thinking": {"type": "adaptive"}} if effort else {}


def _block(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image):
        source = {"type": "base64", "media_type": "image/jpeg", "data": Inline(part.base64)}
        return {"type": "image", "source": source}
    raise no_video()


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    cached = tokens(usage.get("cache_read_input_tokens"))
    written = tokens(usage.get("cache_creation_input_tokens"))
    thinking = tokens(table(usage.get("output_tokens_details")).get("thinking_tokens"))
    whole_input = tokens(usage["input_tokens"]) + cached + written
    return Usage(whole_input, max(tokens(usage["output_tokens"]), thinking), cached, written, thinking)


class Messages(JsonProvider):
    """The protocol, at any host."""

    base_url_suffixes: ClassVar[tuple[str, ...]] = ("/v1/messages", "/v1")
    options: MessagesOptions

    @property
    def sampling_fields(self) -> list[str]:
        own = given(temperature=self.model.temperature, top_p=self.model.top_p)
        return [name for name in ("temperature", "top_p", "top_k") if name in own | self.model.extra_body]

    @property
    def version(self) -> str:
        return self.options.api_version or (SAMPLING_VERSION if self.sampling_fields else CURRENT_VERSION)

    def path(self, access: Access) -> str:
        return "/v1/messages"

    def headers(self, access: Access) -> dict[str, str]:
        return {"anthropic-version": self.version, **super().headers(access)}

    def stream_fold(self) -> type[Fold]:
        return MessagesFold

    def own_limits(self, images: int) -> Limits:
        return claude_limits(self.base_model, images)

    def own_cache_minimum(self) -> int | None:
        return maker_cache_minimum(f"claude {self.base_model}")

    def own_billing(self) -> Billing:
        billing = replace(
            maker_billing(f"claude {self.base_model}"),
            batch_halves_cache_reads=True,
            writes_unasked="cache_control" in self.model.extra_body,
        )
        return billing.with_long_cache() if self.options.cache_ttl == "1h" else billing

    def token_family(self) -> Family:
        return claude_family(self.base_model)

    def settings(self) -> Json:
        model = self.model
        if self.sampling_fields and self.version.removeprefix("vertex-") >= CURRENT_VERSION:
            raise UsageError(
                f"Anthropic's API version {self.version} refuses {self.sampling_fields[0]}. "
                f"Remove that setting from {model.name}, or the api_version option."
            )
        return claude_thinking(model, self.base_model, self.options.thinking_budget) | given(
            model=model.model_id,
            max_tokens=model.max_output_tokens,
            system=model.system or None,
            temperature=model.temperature,
            top_p=model.top_p,
        )

    def prompt(self, request: Request) -> Json:
        content = [_block(part) for part in request.parts]
        if (mark := self.cache_mark(request)) is not None:
            ttl = "1h" if self.options.cache_ttl == "1h" else None
            content[mark]["cache_control"] = given(type="ephemeral", ttl=ttl)
        return {"messages": [{"role": "user", "content": content}]}

    def reply(self, data: Json, request_id: str | None) -> Reply | Failure:
        usage = _usage(counts := table(data.get("usage")))
        if data.get("error"):
            return self.failed_midway(data, usage)
        blocks = tables(data.get("content") if usage else data["content"])
        finish = string(data.get("stop_reason"))
        reply = Reply(
            text="".join(texts([block for block in blocks if block.get("type") == "text"])),
            reasoning="\n\n".join(texts(blocks, "thinking")),
            finish=finish,
            usage=usage,
            service=Service(lowered(counts.get("speed")), lowered(counts.get("inference_geo"))),
            model=string(data.get("model")),
            request_id=request_id or string(data.get("id")),
        )
        result = self.by_finish_reason(reply) if blocks or finish else no_reply(reply, self.model)
        if isinstance(result, Reply) and (
            category := string(table(data.get("stop_details")).get("category"))
        ):
            return replace(result, finish=f"{finish}: {category}")
        return result


class Anthropic(Messages):
    description = "Anthropic's Claude models"
    default_base_url = "https://api.anthropic.com"
    base_url_env = "ANTHROPIC_BASE_URL"
    key_envs = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    price_list = "anthropic"
    request_id_header = "request-id"
    quota_rules = QuotaRules(counts_cached_input=False)
    quota_headers = quota_headers(
        "anthropic-ratelimit-{kind}-{field}",
        {"requests": "requests", "input-tokens": "input_tokens", "output-tokens": "output_tokens"},
    )
    shutdowns: ClassVar[Mapping[str, str]] = {
        "2026-11-30": "claude-sonnet-4-5",
        "2027-01-22": "claude-opus-4-5",
    }
    options_type: ClassVar[type[Options]] = AnthropicOptions
    options: AnthropicOptions

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.batches = AnthropicBatches(self, self.options)

    def header_for_bare_key(self, access: Access) -> str | None:
        is_token = access.credential or access.key_env == "ANTHROPIC_AUTH_TOKEN"
        return (
            "x-api-key" if (self.options.auth or ("bearer" if is_token else "api-key")) == "api-key" else None
        )
