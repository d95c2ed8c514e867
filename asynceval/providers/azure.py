"""Azure OpenAI. The model's name is that of a deployment."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal
from urllib.parse import quote, urlencode

from asynceval.core.settings import Endpoint
from asynceval.providers.access import variable
from asynceval.providers.base import Access, Limits
from asynceval.providers.error_rules import BLOCKED_AFTER_WORK, Rule
from asynceval.providers.names import version
from asynceval.providers.openai import Gpt, GptOptions
from asynceval.providers.options import Options

_TOKEN_ENV = "AZURE_OPENAI_AD_TOKEN"


class AzureOptions(GptOptions):
    neutral: ClassVar[tuple[str, ...]] = ("api_version", "auth")

    api: Literal["responses", "chat"] = "chat"
    api_version: str | None = None
    auth: Literal["api-key", "bearer"] | None = None


class Azure(Gpt):
    description = "Azure OpenAI; NAME is the deployment"
    base_url_env = "AZURE_OPENAI_ENDPOINT"
    base_url_suffixes = ("/v1", "/openai")
    key_envs = ("AZURE_OPENAI_API_KEY", _TOKEN_ENV)
    price_list = "azure"
    shutdowns: ClassVar[Mapping[str, str]] = {
        "2026-11-19": "o1 o3 o3-pro o4-mini",
        "2027-01-14": "gpt-4o-2024-05-13",
        "2027-02-09": "gpt-5 gpt-5-nano",
        "2027-04-14": "gpt-4.1 gpt-4.1-mini gpt-4.1-nano gpt-4o gpt-4o-mini",
        "2027-07-13": "gpt-5-mini gpt-5.1",
    }
    # Nothing says that a filtered prompt is free here, so a budget counts it.
    error_rules = (
        Rule(BLOCKED_AFTER_WORK, code="content_filter|ResponsibleAIPolicyViolation"),
        *Gpt.error_rules,
    )
    options_type: ClassVar[type[Options]] = AzureOptions
    options: AzureOptions

    def access(self, endpoint: Endpoint, environ: Mapping[str, str]) -> Access:
        access = super().access(endpoint, environ)
        # The portal shows a deployment's whole address, with its path and version.
        access = replace(access, base_url=re.sub(r"(?<!/)/openai/.*", "", access.base_url))
        api_version = self.options.api_version or (
            None if access.query else variable(environ, "OPENAI_API_VERSION")
        )
        if api_version is None:
            return access
        return replace(access, query="" if api_version == "v1" else urlencode({"api-version": api_version}))

    def own_limits(self, images: int) -> Limits:
        # Documented up to GPT-4.1, which a deployment that names no model may be.
        is_later = (version(self.base_model, "gpt") or 0) >= 5
        return Limits(likely_images=50) if is_later else Limits(images=50)

    def path(self, access: Access) -> str:
        route = super().path(access)
        if "api-version=" not in access.query:
            return f"/openai/v1{route}"
        if self.options.api == "responses":
            return f"/openai{route}"
        return f"/openai/deployments/{quote(self.model.model_id, safe='')}{route}"

    def own_headers(self, access: Access) -> dict[str, str]:
        auth = self.options.auth or ("bearer" if access.key_env == _TOKEN_ENV else "api-key")
        return {"api-key": access.key} if access.key and auth == "api-key" else super().own_headers(access)
