"""Azure OpenAI. The model's name is that of a deployment."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal
from urllib.parse import quote, urlencode

from asynceval.core.settings import Endpoint, Judge, Model
from asynceval.providers.access import variable
from asynceval.providers.base import Access, Credential, Limits
from asynceval.providers.bodies import given
from asynceval.providers.credentials import Entra
from asynceval.providers.error_rules import BLOCKED_AFTER_WORK, Rule
from asynceval.providers.names import version
from asynceval.providers.openai import Gpt, GptOptions
from asynceval.providers.openai_batches import OpenAIBatches
from asynceval.providers.options import BatchOptions, Options

_TOKEN_ENV = "AZURE_OPENAI_AD_TOKEN"


def _is_dated(access: Access) -> bool:
    return "api-version=" in access.query


class AzureOptions(GptOptions, BatchOptions):
    neutral: ClassVar[tuple[str, ...]] = ("api_version", "auth", "batch_deployment", "batch_url")

    api: Literal["responses", "chat"] = "chat"
    api_version: str | None = None
    auth: Literal["api-key", "bearer", "entra"] | None = None
    batch_deployment: str | None = None
    batch_url: str | None = None


class AzureBatches(OpenAIBatches):
    most_requests = 100_000

    def __init__(self, provider: "Azure") -> None:
        super().__init__(provider, provider.options)
        self.endpoint = provider.options.batch_url or self.endpoint
        self.fields = given(model=provider.options.batch_deployment)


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

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # A judge is also asked outside batches, which a deployment for batches would refuse.
        if self.options.batch_deployment or not isinstance(model, Judge):
            self.batches = AzureBatches(self)

    def own_credential(self, environ: Mapping[str, str]) -> Credential | None:
        return Entra(self.model, environ) if self.options.auth == "entra" else None

    def access(self, endpoint: Endpoint, environ: Mapping[str, str]) -> Access:
        if self.options.auth == "entra":  # A key that is left in the environment must not take its place.
            environ = {name: value for name, value in environ.items() if name not in self.key_envs}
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

    def url(self, access: Access, path: str) -> str:
        return super().url(access, ("/openai" if _is_dated(access) else "/openai/v1") + path)

    def path(self, access: Access) -> str:
        route = super().path(access)
        if _is_dated(access) and self.options.api == "chat":
            return f"/deployments/{quote(self.model.model_id, safe='')}{route}"
        return route

    def header_for_bare_key(self, access: Access) -> str | None:
        is_token = access.credential or access.key_env == _TOKEN_ENV
        return (
            "api-key" if (self.options.auth or ("bearer" if is_token else "api-key")) == "api-key" else None
        )
