"""What every protocol shares: settings, keys, limits, the cache, the model and the bill."""

import asyncio
import math
import time
from collections import Counter
from dataclasses import replace
from itertools import accumulate
from typing import Any

from asynceval.core.reply import Usage
from asynceval.simulator import model, trimming
from asynceval.simulator.accounts import Account
from asynceval.simulator.exchange import Answer, Finish, Prompt, Rejection, happens, seeded
from asynceval.simulator.ledger import Entry, Ledger
from asynceval.simulator.protocols.base import Protocol
from asynceval.simulator.settings import SimulatorSettings, listed
from asynceval.simulator.tokens import BYTES_PER_TOKEN, audio_tokens, part_tokens, text_tokens

MB = 1_000_000
_LEDGER_TEXT = 4000


class Host:
    def __init__(self, settings: SimulatorSettings) -> None:
        self.ledger = Ledger()
        self._settings: dict[str | None, SimulatorSettings] = {None: settings}
        self._overrides: dict[str, dict[str, Any]] = {}
        self._accounts: dict[tuple[str, str], Account] = {}
        self._arrivals: Counter[tuple[str, str]] = Counter()
        self._started = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._started

    def settings(self, name: str | None = None) -> SimulatorSettings:
        return self._settings.get(name) or self._settings[None]

    def configure(self, name: str | None, changes: dict[str, Any]) -> None:
        changed = self.settings(name).replace(**changes)
        if name is not None:
            self._overrides.setdefault(name, {}).update(changes)
        general = self.settings() if name is not None else changed
        self._settings = {None: general}
        self._settings.update({each: general.replace(**own) for each, own in self._overrides.items()})
        for (_, each), account in self._accounts.items():
            account.adopt(self.settings(each), self.now())

    def account(self, key: str, name: str) -> Account:
        settings = self.settings(name)
        owner = ("" if settings.shared_quota else key, name)
        if owner not in self._accounts:
            self._accounts[owner] = Account(settings, self.now())
        return self._accounts[owner]

    def check_access(self, key: str, name: str | None = None) -> None:
        settings = self.settings(name)
        since = self.now() - settings.outage_start
        if settings.down or (
            since >= 0 and since % (settings.outage_every or math.inf) < settings.outage_seconds
        ):
            raise Rejection("overloaded", "The service is unavailable.", code="outage")
        if settings.keys and key not in listed(settings.keys):
            # Some hosts do echo a bad key, and a client has to keep it out of its logs.
            raise Rejection("auth", f"Incorrect API key provided: {key or '(none)'}.")
        if name is not None and settings.models and name not in listed(settings.models):
            raise Rejection("model", f"The model {name} does not exist.")

    def check_credit(self, name: str | None = None) -> None:
        credit = self.settings(name).credit
        if credit is not None and self.ledger.cost >= credit:
            raise Rejection("credit")

    def receive(self, entry: Entry, prompt: Prompt) -> int:
        """Note the prompt in the ledger, and return how often this model has had it before."""
        entry.model, entry.prompt, entry.text = prompt.model, prompt.digest, prompt.text[:_LEDGER_TEXT]
        entry.images, entry.videos = len(prompt.pictures), len(prompt.films)
        self._arrivals[prompt.model, prompt.digest] += 1
        return self._arrivals[prompt.model, prompt.digest] - 1

    def trimmed(self, protocol: Protocol, prompt: Prompt) -> Prompt:
        """What reaches the model, and is billed."""
        settings = self.settings(prompt.model)
        if settings.kept_frames is not None:
            prompt = trimming.keep_frames(prompt, settings.kept_frames)
        if settings.cut_context:
            prompt = trimming.keep_end(prompt, settings.context_tokens, protocol.family)
        return prompt

    def latency(self, prompt: Prompt, attempt: int) -> float:
        settings = self.settings(prompt.model)
        if not settings.latency:
            return 0.0
        spread = seeded("latency", settings.seed, prompt.model, prompt.digest, attempt).uniform(-1, 1)
        return settings.latency * (1 + settings.jitter * spread)

    def admit(self, protocol: Protocol, key: str, prompt: Prompt, size: int, latency: float | None) -> Usage:
        """Count the input against every limit. A batch's request has no latency, and no quota."""
        settings, now = self.settings(prompt.model), self.now()
        self.check_credit(prompt.model)
        totals = list(accumulate(part_tokens(part, prompt.model, protocol.family) for part in prompt.parts))
        _check_size(protocol, prompt, size, totals[-1], settings)
        account = self.account(key, prompt.model)
        cached = account.cache.lookup(prompt, totals, settings, now)
        audio = sum(audio_tokens(film, prompt.model, protocol.family) for film in prompt.films)
        usage = Usage(input=totals[-1], cached=cached, audio=audio)
        if latency is not None:
            account.admit(protocol.quota_tokens(usage, prompt.cap if settings.cap_counts else None), now)
        stored = account.cache.store(prompt, totals, settings, now, now + (latency or 0))
        if prompt.marks is None:
            return replace(usage, cached=cached - cached % protocol.cache_step)
        return replace(usage, cache_write=stored - cached)

    async def answer(
        self, protocol: Protocol, key: str, prompt: Prompt, usage: Usage, entry: Entry, attempt: int
    ) -> Answer:
        """Billed from here on, whether or not the client stays to hear it."""
        settings = self.settings(prompt.model)
        finish: Finish = "stop"
        if happens(settings.block_rate, "block", settings.seed, prompt.digest):
            if protocol.rejects_blocked:
                raise Rejection("blocked", "The prompt was flagged by the content filter.")
            text, finish = "", "blocked"
        elif happens(settings.refusal_rate, "refusal", settings.seed, prompt.digest):
            text, finish = "I can't help with that request.", "refusal"
        elif settings.reply is not None:
            text = settings.reply
        elif model.needs_to_look(prompt):
            text = await asyncio.to_thread(model.respond, prompt, attempt)
        else:
            text = model.respond(prompt, attempt)
        reasoning = 0 if finish == "blocked" else settings.reasoning_tokens
        output = reasoning + text_tokens(text)
        cap = _whole_cap(prompt, settings.output_cap, reasoning)
        if cap is not None and output > cap:
            output, reasoning = cap, min(reasoning, cap)
            finish = "stop" if settings.output_cap == "unreported" else "length"
            text = text.encode()[: (cap - reasoning) * BYTES_PER_TOKEN].decode(errors="ignore")
        usage = replace(usage, output=output, reasoning=reasoning)
        if entry.batch is None:
            self.account(key, prompt.model).count_output(output, self.now())
        self.ledger.bill(entry, usage, settings, long_cache=prompt.long_cache)
        entry.reply = text[:_LEDGER_TEXT]
        return Answer(
            id=f"sim{entry.number:08d}",
            model=settings.served_by or prompt.model,
            text=text,
            finish=finish,
            usage=usage,
            reasoning=model.REASONING if reasoning and prompt.shows_reasoning else "",
            tier=None if entry.batch else settings.tier,
            reports_usage=settings.report_usage,
        )


def _whole_cap(prompt: Prompt, treatment: str, reasoning: int) -> int | None:
    """The most output, reasoning included, that the host lets through."""
    if prompt.cap is None or treatment == "ignored":
        return None
    return prompt.cap + (reasoning if treatment == "answer-only" and not prompt.cap_names_reasoning else 0)


def _check_size(
    protocol: Protocol, prompt: Prompt, size: int, tokens: int, settings: SimulatorSettings
) -> None:
    megabytes = protocol.max_request_mb if settings.max_request_mb is None else settings.max_request_mb
    if size > megabytes * MB:
        raise Rejection("too_large", f"The request exceeds the maximum size of {megabytes:g} MB.")
    images = protocol.image_limit(prompt.model) if settings.max_images is None else settings.max_images
    if len(prompt.pictures) > images:
        raise Rejection("invalid", f"Too many images in the request: the maximum is {images}.")
    if tokens > settings.context_tokens:
        raise Rejection(
            "context", f"The prompt is too long: {tokens} tokens > {settings.context_tokens} maximum."
        )
