"""A model or a judge: its settings, its wire protocol and its prices."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from asynceval.core.errors import UsageError
from asynceval.core.records import Role
from asynceval.core.reply import Failure, Reply
from asynceval.core.request import Shape
from asynceval.core.settings import Invocation, Judge, Model
from asynceval.providers import load_provider
from asynceval.providers.base import Provider
from asynceval.providers.pricing import Tariff, find_tariff

_SHAPES_REPLIES = ("temperature", "top_p", "reasoning_effort", "system", "checkpoint")
_SECRET = re.compile(r"(api|access|auth)[_-]?(key|token)|secret|password|authorization", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class HostedModel:
    role: Role
    settings: Model
    provider: Provider
    tariff: Tariff | None
    batch: bool

    @classmethod
    def load(cls, model: Model, invocation: Invocation) -> "HostedModel":
        provider, tariff = load_provider(model), find_tariff(model)
        role: Role = "judge" if isinstance(model, Judge) else "model"
        if invocation.budget is not None and tariff is None:
            raise UsageError(
                f"No price is known for {model.name}, so --budget cannot be kept. "
                f"Give it with {model.flag('price')} IN,OUT in dollars per million tokens (0,0 if free)."
            )
        if invocation.batch and role == "model" and provider.batches is None:
            raise UsageError(
                f"{model.provider} has no batch API here; openai, azure, anthropic and gemini do. "
                "Leave out --batch."
            )
        return cls(role, model, provider, tariff, invocation.batch and provider.batches is not None)

    def at_endpoint(self, index: int) -> "HostedModel":
        """The same model, answering at once and through one of its endpoints only."""
        members = self.settings.members
        model = self.settings.model_copy(update={"endpoints": (members[min(index, len(members) - 1)],)})
        return replace(self, settings=model, provider=load_provider(model), batch=False)

    def base_urls(self) -> list[str]:
        """Without any credentials. Raises UsageError if a key or an address is missing."""
        accesses = [self.provider.access(member, os.environ) for member in self.settings.members]
        return sorted({public_url(access.base_url) for access in accesses})

    @property
    def request_settings(self) -> dict[str, Any]:
        """The output cap is not among them: a reply that ended by itself stands under any higher cap."""
        given = {name: getattr(self.settings, name) for name in _SHAPES_REPLIES}
        given["extra_body"] = without_secrets(self.settings.extra_body)
        given["provider_options"] = self.provider.request_options
        return {name: value for name, value in given.items() if value not in (None, {})}

    @property
    def quota(self) -> dict[str, float]:
        """The limits that every endpoint gives, summed over accounts."""
        accounts = {member.account or index: member for index, member in enumerate(self.settings.members)}
        limits = {
            name: [getattr(member, name) for member in accounts.values()]
            for name in ("rpm", "tpm", "output_tpm", "rpd")
        }
        return {name: sum(values) for name, values in limits.items() if None not in values}

    def worst_case(self, shape: Shape, most_input: int | None = None) -> float | None:
        """`most_input` is a bound on the input tokens that is known from what was billed."""
        if self.tariff is None:
            return None
        tokens = self.provider.estimate(shape).worst
        return self.tariff.worst_case(
            min(tokens, most_input) if most_input and not shape.is_guess else tokens,
            self.settings.max_output_tokens,
            batch=self.batch,
            cache_write=True,
        )

    def cost(self, result: Reply | Failure, *, batch: bool) -> float | None:
        """None where it cannot be known, so that the worst case stays counted."""
        if result.cost is not None:
            return result.cost
        if result.usage is None:
            return 0.0 if isinstance(result, Failure) and not result.maybe_billed else None
        if self.tariff is None:
            return None
        served_by = result.model if isinstance(result, Reply) else None
        return self.tariff.cost(result.usage, batch=batch, served_by=served_by, service=result.service)


def public_url(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def without_secrets(value: Any) -> Any:
    """Some gateways take their key in the body. It does not shape the reply, and must not be stored."""
    if not isinstance(value, dict):
        return value
    return {name: without_secrets(inner) for name, inner in value.items() if not _SECRET.search(name)}
