"""Prompt caching: of the questions on one video, one goes first, and the rest read what it wrote."""

import asyncio
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from asynceval.core.digest import digest
from asynceval.core.question import Question
from asynceval.core.request import Shape
from asynceval.core.settings import Config
from asynceval.engine.composer import Composer
from asynceval.engine.run import Run
from asynceval.providers.base import Provider

T = TypeVar("T")

NEARBY_QUESTIONS = 32
"""Further apart in the order than this, a cache entry may have expired before it is read."""


@dataclass
class Prefix:
    key: str
    warm: bool = False
    _leader: asyncio.Event | None = field(default=None, repr=False)

    @property
    def being_written(self) -> bool:
        return self._leader is not None

    async def take_turn(self) -> bool:
        """Whether the caller leads. If a leader fails, one of those waiting takes over."""
        while self._leader:
            await self._leader.wait()
        if not self.warm:
            self._leader = asyncio.Event()
        return not self.warm

    def release(self, *, warm: bool) -> None:
        self.warm |= warm
        if self._leader:
            self._leader.set()
            self._leader = None


def shared_prefixes(run: Run, config: Config) -> dict[str, Prefix]:
    """By reply key, for the requests whose media another request will read soon after."""
    if run.composer is None:
        return {}
    units = (
        [(job[0].question, job[0].reply_key(job[1])) for job in run.jobs(unit) if run.needs_reply(job)]
        for unit in run.units
    )
    prefixes: dict[str, Prefix] = {}
    for chain in cache_chains(run.composer, units, config):
        prefixes |= dict.fromkeys(chain, Prefix(digest(chain[0])))
    return prefixes


def cache_chains(
    composer: Composer, units: Iterable[Iterable[tuple[Question, T]]], config: Config
) -> list[list[T]]:
    """The requests that can share a cached prefix, in order.

    A run that may stop early shares only within a unit, since the next may never be sent.
    """
    party = composer.party
    if party.batch or composer.viewing.draws_at_random:
        return []
    if not party.model.prompt_cache or party.provider.cache_minimum is None:
        return []
    may_stop_early = config.budget is not None or config.precision is not None
    chains: list[list[T]] = []
    latest: dict[Hashable, tuple[int, list[T]]] = {}
    position = 0
    for index, unit in enumerate(units):
        for question, name in unit:
            if not composer.shows_video(question):
                continue
            position += 1
            media = (question.clips, question.subtitles, index if may_stop_early else None)
            seen_at, chain = latest.get(media, (0, []))
            if not chain or position - seen_at > NEARBY_QUESTIONS:
                chains.append(chain := [])
            chain.append(name)
            latest[media] = position, chain
    return [chain for chain in chains if len(chain) > 1]


def cacheable_tokens(provider: Provider, shape: Shape) -> int:
    """The tokens of a request's media, or 0 if they are too few for the provider to cache."""
    tokens = provider.estimate(replace(shape, text_bytes=0)).expected
    return tokens if tokens >= (provider.cache_minimum or 0) else 0
