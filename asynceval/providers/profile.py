"""What is known of a model at a host before anything is sent: tokens, limits, prices and notices."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar

from asynceval.core.errors import UsageError
from asynceval.core.reply import Service
from asynceval.core.request import Shape
from asynceval.core.settings import Model
from asynceval.providers.base import (
    Billing,
    Limits,
    Provider,
    TokenEstimate,
)
from asynceval.providers.bodies import given
from asynceval.providers.context import input_room, listed_window, overflow_notice
from asynceval.providers.limits import MB
from asynceval.providers.names import always_thinks, maker_billing, shutdown_notice
from asynceval.providers.options import Options
from asynceval.providers.parsing import lowered
from asynceval.providers.tokens import Family, Fixed, family_of

_SMALLEST_WINDOW = 2**14
_LARGEST_WINDOW = 2**20


def _bytes(megabytes: float | None) -> int | None:
    return None if megabytes is None else max(1, round(megabytes * MB))


class Profile(Provider):
    """The half of a provider that does not depend on its wire format. The options override `own_` facts."""

    options_type: ClassVar[type[Options]] = Options
    hard_limits: ClassVar[Limits] = Limits()
    price_list: ClassVar[str | None] = None
    shutdowns: ClassVar[Mapping[str, str]] = {}
    """By date, the models that this host has said it will stop serving."""
    reroutes: ClassVar[Mapping[str, str]] = {}
    """Names that still answer, each with the model that now serves it."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.options = options = self.options_type.of(model)
        self.named_model = (options.base_model or model.model_id).lower().removeprefix("models/")
        self.base_model = self.reroutes.get(self.named_model, self.named_model)
        """The model that serves, whose name picks the token formula, the limits and the price."""
        if model.reasoning_effort == "none" and always_thinks(self.base_model):
            raise UsageError(
                f"{self.base_model} always thinks, so {model.flag('reasoning-effort')} none cannot be kept. "
                "Give a low effort, or leave it out."
            )
        self.quota_rules = replace(
            self.quota_rules,
            **given(
                counts_output_cap=options.quota_counts_output_cap,
                counts_cached_input=options.quota_counts_cached_input,
            ),
        )
        self.billing = replace(
            self.own_billing(),
            **given(
                price_list=self.price_list,
                listed_as=options.base_model,
                asked=self.asked_service(),
                uncapped_output=options.uncapped_reasoning_tokens,
                surcharge=options.surcharge,
            ),
        )
        self._family = Fixed(options.tokens_per_image) if options.tokens_per_image else self.token_family()
        self._system_bytes = len((model.system or "").encode())
        self._limits: dict[int, Limits] = {}

    def own_limits(self, images: int) -> Limits:
        return self.hard_limits

    def own_cache_minimum(self) -> int | None:
        return None

    def own_billing(self) -> Billing:
        return maker_billing(self.base_model)

    def asked_service(self) -> Service:
        extra = self.model.extra_body
        tier = extra.get("speed") or extra.get("service_tier") or extra.get("serviceTier")
        return Service(lowered(tier), lowered(extra.get("inference_geo")))

    def token_family(self) -> Family:
        return family_of(self.base_model)

    @property
    def request_options(self) -> dict[str, Any]:
        return self.options.that_shape_requests()

    def notices_before_paying(self) -> list[str]:
        name, found = self.model.name, []
        if self.base_model != self.named_model:
            found.append(
                f"{name} is now served and billed as {self.base_model}, so the score is that model's."
            )
        elif shutdown := shutdown_notice(self.base_model, self.shutdowns, datetime.now(UTC).date()):
            found.append(f"{name} {shutdown}")
        if self.billing.uncapped_output and self.options.uncapped_reasoning_tokens is None:
            found.append(
                f"{name} may bill reasoning beyond the output cap, so a budget reserves "
                f"{self.billing.uncapped_output:,} more tokens for each request. "
                f"{self.model.flag('provider-option')} uncapped_reasoning_tokens=N changes that."
            )
        return found

    @cached_property
    def known_context_window(self) -> int | None:
        name = (self.billing.listed_as or self.base_model).lower()
        return self.options.context_window or listed_window(name, self.billing.price_list)

    def request_notices(self, shape: Shape) -> list[str]:
        size = self.estimate(shape).expected + self.model.max_output_tokens
        # The list is slow to load, and no model in use has a window as small as that.
        if (size < _SMALLEST_WINDOW and not self.options.context_window) or not (
            window := self.known_context_window
        ):
            return []
        room = input_room(self.base_model, window, self.model.max_output_tokens)
        return [notice] if (notice := overflow_notice(self, shape, room, window)) else []

    def estimate(self, shape: Shape) -> TokenEstimate:
        estimate = self._family.estimate(shape, self._system_bytes)
        if shape.is_guess:
            return replace(estimate, worst=max(estimate.worst, self.known_context_window or _LARGEST_WINDOW))
        return estimate

    def limits(self, images: int) -> Limits:
        if images not in self._limits:
            overrides = given(
                images=self.model.max_images,
                request_bytes=_bytes(self.model.max_request_mb),
                image_bytes=_bytes(self.options.max_image_mb),
                image_side=self.options.max_image_side,
                videos=self.options.max_videos if self.takes_video else 0,
                video_bytes=_bytes(self.options.max_video_mb),
            )
            self._limits[images] = replace(self.own_limits(images), **overrides)
        return self._limits[images]

    @property
    def cache_minimum(self) -> int | None:
        return (self.options.cache_minimum or self.own_cache_minimum()) if self.model.prompt_cache else None
