"""Hosts that speak Chat Completions, and differ in little but their address, limits and errors."""

from dataclasses import replace

from asynceval.providers.base import Billing, Limits
from asynceval.providers.bodies import Json
from asynceval.providers.compatible import UNKNOWN_REASONING, Compatible
from asynceval.providers.error_rules import (
    BAD_KEY,
    BLOCKED_AFTER_WORK,
    DAY_SPENT,
    NO_CREDIT,
    NO_MODEL,
    OVER_CONTEXT,
    Rule,
)
from asynceval.providers.limits import MB, as_base64
from asynceval.providers.parsing import number
from asynceval.providers.streams import Fold, UnaskedUsageFold


class Hosted(Compatible):
    key_required = True


class XAI(Hosted):
    description = "xAI (Grok)"
    takes_video = False
    default_base_url = "https://api.x.ai/v1"
    base_url_env = "XAI_BASE_URL"
    key_envs = ("XAI_API_KEY",)
    price_list = "x-ai"
    hard_limits = Limits(image_bytes=as_base64(20 * 2**20))
    uncapped_reasoning = UNKNOWN_REASONING
    error_rules = (
        Rule(BAD_KEY, (400,), message="incorrect API key"),
        Rule(NO_MODEL, (400,), message="^model not found"),
    )

    def reported_cost(self, usage: Json) -> float | None:
        ticks = number(usage.get("cost_in_usd_ticks"))
        return None if ticks is None else ticks / 1e10


class Mistral(Hosted):
    description = "Mistral AI"
    takes_video = False
    default_base_url = "https://api.mistral.ai/v1"
    base_url_env = "MISTRAL_BASE_URL"
    key_envs = ("MISTRAL_API_KEY",)
    price_list = "mistral"
    hard_limits = Limits(likely_images=8)
    error_rules = (Rule(NO_MODEL, code="invalid_model"),)

    def stream_fold(self) -> type[Fold]:
        return UnaskedUsageFold

    def reasoning_beyond_cap(self) -> int:
        return UNKNOWN_REASONING if self.model.reasoning_effort or "magistral" in self.base_model else 0


class Together(Hosted):
    description = "Together AI; NAME is as in maker/model"
    default_base_url = "https://api.together.ai/v1"
    base_url_env = "TOGETHER_BASE_URL"
    key_envs = ("TOGETHER_API_KEY",)
    price_list = "together"
    error_rules = (Rule(NO_MODEL, code="model_not_available"),)


class ThinksByDefault(Hosted):
    uncapped_reasoning = UNKNOWN_REASONING

    def reasoning(self, effort: str) -> Json:
        return {"thinking": {"type": "disabled"}} if effort == "none" else super().reasoning(effort)


class Moonshot(ThinksByDefault):
    description = "Moonshot AI (Kimi)"
    default_base_url = "https://api.moonshot.ai/v1"
    base_url_env = "MOONSHOT_BASE_URL"
    key_envs = ("MOONSHOT_API_KEY",)
    price_list = "moonshotai"
    error_rules = (Rule(DAY_SPENT, (429,), message=r"\bTPD\b"),)


class Zhipu(ThinksByDefault):
    description = "Zhipu AI and Z.ai (GLM)"
    default_base_url = "https://api.z.ai/api/paas/v4"
    base_url_env = "ZAI_BASE_URL"
    key_envs = ("ZAI_API_KEY", "ZHIPUAI_API_KEY")
    hard_limits = Limits(likely_images=50, image_bytes=as_base64(5 * MB))
    error_rules = (
        Rule(NO_CREDIT, code="111[0-3]|1121|1308|1309|1310"),
        Rule(NO_MODEL, code="1211|1311"),
        Rule(OVER_CONTEXT, code="1261"),
        Rule(BLOCKED_AFTER_WORK, code="1301"),
        Rule(DAY_SPENT, code="1304"),
    )

    @property
    def _is_in_china(self) -> bool:
        return any("bigmodel.cn" in address for address in self.addresses_given)

    def own_limits(self, images: int) -> Limits:
        return replace(self.hard_limits, images=50 if self._is_in_china else None)

    def own_billing(self) -> Billing:
        return replace(super().own_billing(), price_list="zhipuai" if self._is_in_china else "zai")


class HuggingFace(Hosted):
    description = "Hugging Face's router; NAME is as in maker/model:backend"
    default_base_url = "https://router.huggingface.co/v1"
    base_url_env = "HF_ROUTER_BASE_URL"
    key_envs = ("HF_TOKEN",)
    error_rules = (Rule(NO_MODEL, code="model_not_supported"),)

    @property
    def _backend(self) -> str | None:
        backend = self.model.model_id.partition(":")[2]
        return None if backend in ("", "auto", "fastest", "cheapest", "preferred") else backend

    def own_billing(self) -> Billing:
        price_list = self._backend and f"huggingface_{self._backend}"
        return replace(
            super().own_billing(), price_list=price_list, listed_as=self.model.model_id.partition(":")[0]
        )

    def notices_before_paying(self) -> list[str]:
        mixing = (
            f"The router picks a backend for each request to {self.model.name}, so a score can mix several. "
            "Name one, as in maker/model:backend."
        )
        return super().notices_before_paying() + ([] if self._backend else [mixing])
