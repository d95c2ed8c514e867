"""Prompt prefixes that a host remembers. Pure: it takes the time."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from asynceval.simulator.exchange import Prompt
from asynceval.simulator.settings import SimulatorSettings

_HOUR = 3600.0


@dataclass(slots=True)
class _Entry:
    ready: float
    expires: float


class PromptCache:
    def __init__(self) -> None:
        self._entries: OrderedDict[str, _Entry] = OrderedDict()

    def lookup(self, prompt: Prompt, totals: Sequence[int], settings: SimulatorSettings, now: float) -> int:
        """The tokens of the longest prefix that can be read. `totals` are cumulative, part by part."""
        for length in reversed(_cacheable(prompt, totals, settings)):
            entry = self._entries.get(prompt.prefixes[length - 1])
            if entry and entry.ready <= now < entry.expires:
                return totals[length - 1]
        return 0

    def store(
        self, prompt: Prompt, totals: Sequence[int], settings: SimulatorSettings, now: float, ready: float
    ) -> int:
        """Write or renew the prefixes, and return the longest's tokens.

        A new one is readable only from `ready`, when its reply begins: requests sent together all miss.
        """
        while self._entries and next(iter(self._entries.values())).expires <= now:
            self._entries.popitem(last=False)
        expires = ready + (_HOUR if prompt.long_cache else settings.cache_seconds)
        lengths = _cacheable(prompt, totals, settings)
        for length in lengths:
            prefix = prompt.prefixes[length - 1]
            old = self._entries.pop(prefix, None)
            self._entries[prefix] = _Entry(
                min(old.ready, ready) if old and now < old.expires else ready, expires
            )
        return totals[lengths[-1] - 1] if lengths else 0


def _cacheable(prompt: Prompt, totals: Sequence[int], settings: SimulatorSettings) -> list[int]:
    if not settings.prompt_cache:
        return []
    lengths = prompt.marks
    if lengths is None:
        lengths = [length for length, part in enumerate(prompt.parts) if length and isinstance(part, str)]
    return [length for length in lengths if totals[length - 1] >= settings.cache_min_tokens]
