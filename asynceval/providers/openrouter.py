"""OpenRouter, which passes each request to one of a model's backends."""

from dataclasses import replace
from typing import ClassVar

from pydantic import field_validator

from asynceval.core.reply import Action, Cause
from asynceval.providers.anthropic import claude_limits
from asynceval.providers.base import Limits
from asynceval.providers.bodies import Json
from asynceval.providers.compatible import Compatible, HostOptions
from asynceval.providers.error_rules import BAD_REQUEST, BLOCKED, NO_MODEL, SERVER_FAULT, Remedy, Rule
from asynceval.providers.limits import MB
from asynceval.providers.names import has_cache_breakpoints, maker_cache_minimum
from asynceval.providers.options import Options
from asynceval.providers.parsing import number, table

_NO_BACKEND = Remedy(
    Action.STOP,
    Cause.MODEL,
    "Check the backends option, and that one of them takes this input and these settings.",
)


class OpenRouterOptions(HostOptions):
    backends: tuple[str, ...] = ()

    @field_validator("backends", mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return (
            [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value
        )


class OpenRouter(Compatible):
    description = "OpenRouter; NAME is as in maker/model"
    default_base_url = "https://openrouter.ai/api/v1"
    base_url_env = "OPENROUTER_BASE_URL"
    key_envs = ("OPENROUTER_API_KEY",)
    key_required = True
    price_list = "openrouter"
    error_rules = (
        Rule(BLOCKED, (403,), code="moderation"),
        Rule(BAD_REQUEST, code="invalid_prompt"),
        Rule(SERVER_FAULT, (400, 404), code="retryable"),
        Rule(_NO_BACKEND, code="no_endpoints"),
        Rule(_NO_BACKEND, (404,), message="no (allowed )?(endpoints|providers)"),
        Rule(NO_MODEL, code="model_deprecated"),
        Rule(NO_MODEL, (400,), message="not a valid model"),
    )
    options_type: ClassVar[type[Options]] = OpenRouterOptions
    options: OpenRouterOptions

    def settings(self) -> Json:
        fields = super().settings()
        if backends := self.options.backends:
            # Without require_parameters, a backend can be picked that drops a setting in silence.
            fields["provider"] = {
                "only": list(backends),
                "allow_fallbacks": False,
                "require_parameters": True,
            }
        if has_cache_breakpoints(self.base_model):
            fields["prompt_cache_options"] = {"mode": "explicit"}
        return fields

    def reasoning(self, effort: str) -> Json:
        return {"reasoning": {"effort": effort}}

    def mark_cache(self, fields: Json, last_shared: Json, key: str) -> None:
        fields["session_id"] = key  # Keeps a video's questions on the backend that holds its cache.
        if "claude" in self.base_model:
            last_shared["cache_control"] = {"type": "ephemeral"}
        elif has_cache_breakpoints(self.base_model):
            last_shared["prompt_cache_breakpoint"] = {"mode": "explicit"}

    def own_cache_minimum(self) -> int | None:
        return maker_cache_minimum(self.base_model)

    def own_limits(self, images: int) -> Limits:
        if "claude" in self.base_model:
            # The backend may be Bedrock or Vertex, which take smaller images than Anthropic does.
            return replace(claude_limits(self.base_model, images), image_bytes=5 * MB, videos=0)
        return super().own_limits(images)

    def reported_cost(self, usage: Json) -> float | None:
        cost = super().reported_cost(usage)
        if cost is None or not usage.get("is_byok"):
            return cost
        # With the user's own key at the backend, `cost` is only OpenRouter's fee.
        upstream = number(table(usage.get("cost_details")).get("upstream_inference_cost"))
        return None if upstream is None else cost + upstream
