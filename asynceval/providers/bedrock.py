"""Amazon Bedrock: any model by the Converse API, and Claude in Anthropic's format."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal
from urllib.parse import quote

from pydantic import Field

from asynceval.core.errors import UsageError
from asynceval.core.reply import Failure, Reply, Service, Usage
from asynceval.core.request import Image, Part, Request, Text
from asynceval.providers.access import variable
from asynceval.providers.anthropic import Messages, MessagesOptions, claude_thinking
from asynceval.providers.base import Access, Billing, Credential, HttpRequest, Limits
from asynceval.providers.bodies import Inline, Json, container, given
from asynceval.providers.credentials import AwsSignature
from asynceval.providers.endings import no_reply
from asynceval.providers.error_rules import DAY_SPENT, NO_MODEL, SERVER_FAULT, THROTTLED, Rule
from asynceval.providers.json_provider import JsonProvider
from asynceval.providers.limits import MB, as_base64
from asynceval.providers.names import maker_cache_minimum
from asynceval.providers.options import Options
from asynceval.providers.parsing import lowered, string, table, tables, texts, tokens


class AwsOptions(Options):
    neutral: ClassVar[tuple[str, ...]] = ("region",)

    region: str | None = None


class Aws(JsonProvider):
    """The key, or else a signature, for one of Bedrock's services."""

    key_envs = ("AWS_BEARER_TOKEN_BEDROCK",)
    price_list = "aws"
    _served_by_gateways = False
    request_id_header = "x-amzn-requestid"
    error_rules = (
        Rule(DAY_SPENT, (429,), message="per day"),
        Rule(THROTTLED, code="ServiceQuotaExceededException"),
        Rule(SERVER_FAULT, code="Model(NotReady|Error)Exception"),
        Rule(NO_MODEL, (400,), message="model identifier is invalid|on-demand throughput|end of its life"),
    )
    service: ClassVar[str]
    address_pattern: ClassVar[str]
    options: AwsOptions

    def _region(self, environ: Mapping[str, str]) -> str:
        region = self.options.region or variable(environ, "AWS_REGION", "AWS_DEFAULT_REGION") or ""
        if not re.fullmatch(r"[a-z0-9-]+", region):
            raise UsageError(
                f"{self.model.name} needs an AWS region, such as us-east-1. Set AWS_REGION, "
                f"or give {self.model.flag('provider-option')} region=NAME."
            )
        return region

    def address_unless_given(self, environ: Mapping[str, str]) -> str:
        return self.address_pattern.format(region=self._region(environ))

    def own_credential(self, environ: Mapping[str, str]) -> Credential:
        return AwsSignature(self.model, environ, self.service, self._region(environ))

    def build(self, request: Request, access: Access) -> HttpRequest:
        return replace(super().build(request, access), is_url_exact=True)


class ConverseOptions(AwsOptions):
    neutral: ClassVar[tuple[str, ...]] = ("cache_ttl",)

    cache_ttl: Literal["5m", "1h"] = "5m"
    thinking_budget: Annotated[int, Field(ge=1024)] | None = None


def _block(part: Part) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    if isinstance(part, Image):
        return {"image": {"format": "jpeg", "source": {"bytes": Inline(part.base64)}}}
    source = {"s3Location": {"uri": part.link.source.url}} if part.link else {"bytes": Inline(part.base64)}
    return {"video": {"format": container(part), "source": source}}


def _usage(usage: Json) -> Usage | None:
    if usage.get("inputTokens") is None or usage.get("outputTokens") is None:
        return None
    cached, written = tokens(usage.get("cacheReadInputTokens")), tokens(usage.get("cacheWriteInputTokens"))
    return Usage(
        tokens(usage["inputTokens"]) + cached + written, tokens(usage["outputTokens"]), cached, written
    )


class Bedrock(Aws):
    description = "Amazon Bedrock's Converse API; NAME is the model's id or ARN"
    takes_video = True
    link_schemes = ("s3",)
    base_url_env = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
    service = "bedrock"
    address_pattern = "https://bedrock-runtime.{region}.amazonaws.com"
    hard_limits = Limits(images=20, image_bytes=as_base64(3_750_000), image_side=8000)
    options_type: ClassVar[type[Options]] = ConverseOptions
    options: ConverseOptions

    def path(self, access: Access) -> str:
        return f"/model/{quote(self.model.model_id, safe='')}/converse"

    def own_limits(self, images: int) -> Limits:
        if "nova" in self.base_model:
            return replace(self.hard_limits, videos=1, request_bytes=25 * MB)
        return self.hard_limits

    def own_cache_minimum(self) -> int | None:
        """Other models refuse a cache point."""
        if "claude" in self.base_model:
            return maker_cache_minimum(self.base_model)
        return 1024 if "nova" in self.base_model else None

    def own_billing(self) -> Billing:
        # No tier prices are confirmed, so none counts as cheaper.
        billing = replace(super().own_billing(), tiers={"priority": 2.0})
        return billing.with_long_cache() if self.options.cache_ttl == "1h" else billing

    def asked_service(self) -> Service:
        return Service(lowered(table(self.model.extra_body.get("serviceTier")).get("type")))

    def _reasoning(self) -> Json:
        model, effort = self.model, self.model.reasoning_effort
        if effort == "none" and "claude" not in self.base_model:
            raise UsageError(
                f"Bedrock has no common switch for reasoning. Leave out {model.flag('reasoning-effort')}, "
                f"and put the model's own in additionalModelRequestFields with {model.flag('extra-body')}."
            )
        budget = self.options.thinking_budget
        own = claude_thinking(model, self.base_model, budget) if budget or "claude" in self.base_model else {}
        return given(
            outputConfig={"effort": effort} if effort and effort != "none" else None,
            additionalModelRequestFields={"thinking": own["thinking"]} if own else None,
        )

    def settings(self) -> Json:
        model = self.model
        return self._reasoning() | given(
            system=[{"text": model.system}] if model.system else None,
            inferenceConfig=given(
                maxTokens=model.max_output_tokens, temperature=model.temperature, topP=model.top_p
            ),
        )

    def prompt(self, request: Request) -> Json:
        content = [_block(part) for part in request.parts]
        if self.cache_minimum and (mark := self.cache_mark(request)) is not None:
            ttl = "1h" if self.options.cache_ttl == "1h" else None
            content.insert(mark + 1, {"cachePoint": given(type="default", ttl=ttl)})
        return {"messages": [{"role": "user", "content": content}]}

    def reply(self, data: Json, request_id: str | None) -> Reply | Failure:
        usage = _usage(table(data.get("usage")))
        output = table(data.get("output") if usage else data["output"])
        blocks = tables(table(output.get("message")).get("content"))
        thoughts = [table(block.get("reasoningContent")).get("reasoningText") for block in blocks]
        reply = Reply(
            text="".join(texts(blocks)),
            reasoning="\n\n".join(texts(thoughts)),
            finish=string(data.get("stopReason")),
            usage=usage,
            service=Service(lowered(table(data.get("serviceTier")).get("type"))),
            request_id=request_id,
        )
        return self.by_finish_reason(reply) if blocks or reply.finish else no_reply(reply, self.model)


class BedrockClaudeOptions(AwsOptions, MessagesOptions):
    pass


class BedrockClaude(Aws, Messages):
    description = "Claude on Amazon Bedrock in Anthropic's format, which takes more than 20 images"
    base_url_env = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"
    service = "bedrock-mantle"
    address_pattern = "https://bedrock-mantle.{region}.api.aws/anthropic"
    options_type: ClassVar[type[Options]] = BedrockClaudeOptions
    options: BedrockClaudeOptions

    def own_limits(self, images: int) -> Limits:
        return replace(super().own_limits(images), image_bytes=5 * MB)
