"""A model or a judge: its settings, its wire protocol and its prices."""

import re
from dataclasses import dataclass, replace
from typing import Any

from asynceval.core.errors import UsageError
from asynceval.core.records import Role
from asynceval.core.reply import Failure, Reply
from asynceval.core.request import Shape
from asynceval.core.settings import Config, Model
from asynceval.providers import load_provider
from asynceval.providers.base import Provider
from asynceval.providers.pricing import Tariff, find_tariff

_SETTING = re.compile("`(patience|timeout|api_key_env)`")
_SHAPES_REQUESTS = ("temperature", "top_p", "reasoning_effort", "system")
_SECRET = re.compile(r"(api|access|auth)[_-]?(key|token)|secret|password|authorization", re.IGNORECASE)


@dataclass(frozen=True)
class Party:
    role: Role
    model: Model
    provider: Provider
    tariff: Tariff | None
    batch: bool

    @classmethod
    def hire(cls, role: Role, model: Model, config: Config) -> "Party":
        provider, tariff = load_provider(model), find_tariff(model)
        party = cls(role, model, provider, tariff, config.batch and provider.batches is not None)
        if config.budget is not None and tariff is None:
            raise UsageError(
                f"No price is known for {model.name}, so --budget cannot be kept. "
                f"Give it with {party.flag('price')} IN,OUT in dollars per million tokens (0,0 if free)."
            )
        if config.batch and role == "model" and not party.batch:
            raise UsageError(
                f"{model.provider} has no batch API here; openai, anthropic and gemini do. Leave out --batch."
            )
        return party

    def at_endpoint(self, index: int) -> "Party":
        """The same party, answering at once and through one of its endpoints only."""
        members = self.model.members
        model = self.model.model_copy(update={"endpoints": (members[min(index, len(members) - 1)],)})
        return replace(self, model=model, provider=load_provider(model), batch=False)

    def flag(self, name: str) -> str:
        return f"--judge-{name}" if self.role == "judge" else f"--{name}"

    def with_flags(self, message: str) -> str:
        """A pool names a setting in backticks, since it cannot know whether it serves a model or a judge."""
        return _SETTING.sub(lambda found: self.flag(found[1].replace("_", "-")), message)

    @property
    def request_settings(self) -> dict[str, Any]:
        """The output cap is not among them: a reply that ended by itself stands under any higher cap."""
        given = {name: getattr(self.model, name) for name in _SHAPES_REQUESTS}
        given["extra_body"] = _without_secrets(self.model.extra_body)
        given["provider_options"] = self.provider.request_options
        return {name: value for name, value in given.items() if value not in (None, {})}

    @property
    def quota(self) -> dict[str, float]:
        """The limits that every endpoint gives, summed over accounts."""
        accounts = {member.account or index: member for index, member in enumerate(self.model.members)}
        limits = {
            name: [getattr(member, name) for member in accounts.values()]
            for name in ("rpm", "tpm", "output_tpm", "rpd")
        }
        return {name: sum(values) for name, values in limits.items() if None not in values}

    def worst_case(self, shape: Shape) -> float | None:
        if self.tariff is None:
            return None
        return self.tariff.worst_case(
            self.provider.estimate(shape).worst,
            self.model.max_output_tokens,
            batch=self.batch,
            cache_write=True,
        )

    def cost(self, result: Reply | Failure, *, batch: bool) -> float | None:
        """None where it cannot be known, so that the worst case stays counted."""
        if result.cost is not None:
            return result.cost
        if result.usage is None:
            return 0.0 if isinstance(result, Failure) and not result.maybe_billed else None
        served_by = result.model if isinstance(result, Reply) else None
        return self.tariff.cost(result.usage, batch=batch, served_by=served_by) if self.tariff else None


def _without_secrets(value: Any) -> Any:
    """Some gateways take their key in the body. It does not shape the reply, and must not be stored."""
    if not isinstance(value, dict):
        return value
    return {name: _without_secrets(inner) for name, inner in value.items() if not _SECRET.search(name)}
