"""The quota and the prompt cache that one key has for one model. Pure: it takes the time."""

import math
from dataclasses import dataclass

from asynceval.simulator.exchange import Rejection
from asynceval.simulator.limiters import MINUTE, FixedWindow, Quota
from asynceval.simulator.prompt_cache import PromptCache
from asynceval.simulator.settings import SimulatorSettings


@dataclass(frozen=True, slots=True)
class Gauge:
    """What a rate-limit header says about one limit."""

    limit: int
    remaining: int
    reset: float


class Account:
    def __init__(self, settings: SimulatorSettings, now: float) -> None:
        self.cache = PromptCache()
        self._settings = settings
        self._quota = Quota(settings.limiter, {}, settings.window)
        self._today = FixedWindow(math.inf, settings.day_seconds)
        self.adopt(settings, now)

    def adopt(self, settings: SimulatorSettings, now: float) -> None:
        """New limits apply to what is already used; a new mechanism starts afresh."""
        if (settings.limiter, settings.window) != (self._settings.limiter, self._settings.window):
            self._quota = Quota(settings.limiter, {}, settings.window)
        if settings.day_seconds != self._settings.day_seconds:
            self._today = FixedWindow(math.inf, settings.day_seconds)
        self._settings = settings
        limits = {"requests": settings.rpm, "tokens": settings.tpm, "output_tokens": settings.output_tpm}
        self._per_minute = {name: limit for name, limit in limits.items() if limit}
        # Headers and errors go on naming the whole limit, of which another program leaves only a part.
        share = (1 - settings.quota_taken) * settings.window / MINUTE
        for name, limit in limits.items():
            self._quota.set_limit(name, limit and limit * share, now)
        self._today.set_limit(math.inf if settings.rpd is None else settings.rpd, now)

    def admit(self, tokens: int, now: float) -> None:
        settings = self._settings
        if wait := self._today.wait(1, now):
            message = f"The quota of requests per day is spent, limit: {settings.rpd}."
            raise Rejection("daily", message, retry_after=min(wait, settings.day_seconds))
        if settings.tpm and tokens > settings.tpm:
            message = (
                f"Request too large for tokens per min (TPM): Limit {settings.tpm:.0f}, Requested {tokens}."
            )
            raise Rejection("over_quota", message, param="tokens")
        # Output is counted afterwards, so a request needs only some of it to be left.
        wanted = {"requests": 1, "tokens": tokens, "output_tokens": 1}
        # What exceeds a short window's share passes when the window is empty, and leaves a debt.
        fitted = {name: min(wanted[name], limiter.limit) for name, limiter in self._quota.limiters.items()}
        if refusal := self._quota.admit(fitted, now):
            if settings.rejections_count:
                self._quota.take({"requests": 1}, now)
            limit = self._per_minute[refusal.name]
            message = f"Rate limit reached on {refusal.name.replace('_', ' ')} per min: Limit {limit:.0f}."
            raise Rejection("rate", message, retry_after=refusal.wait, param=refusal.name)
        self._quota.take({name: wanted[name] - amount for name, amount in fitted.items()}, now)
        self._today.take(1, now)

    def count_output(self, tokens: int, now: float) -> None:
        self._quota.take({"output_tokens": max(0, tokens - 1)}, now)

    def gauges(self, now: float) -> dict[str, Gauge]:
        return {
            name: Gauge(int(self._per_minute[name]), int(limiter.remaining(now)), limiter.reset(now))
            for name, limiter in self._quota.limiters.items()
        }
