"""What has been announced and not yet served, and so what is worth making along with what is asked for."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import dropwhile, islice

from asynceval.core.question import Source
from asynceval.media.instants import Window
from asynceval.media.jobs import Cut, View

# More views than this are likely to leave a cache that is too small before they are asked for.
LOOKAHEAD = 8
# These bound a pass's memory, the wait for its first clip, and the work wasted if the run stops early.
CLIPS_IN_A_PASS = 64
SECONDS_IN_A_PASS = 120


class Demand:
    def __init__(self) -> None:
        self._announced: defaultdict[Source, Counter[View | Cut]] = defaultdict(Counter)
        self._waiting: defaultdict[Source, Counter[View | Cut]] = defaultdict(Counter)

    def announce(self, source: Source, item: View | Cut) -> None:
        self._announced[source][item] += 1

    @contextmanager
    def serving(self, source: Source, item: View | Cut) -> Iterator[None]:
        self._waiting[source][item] += 1
        try:
            yield
        finally:
            for counts in (self._waiting[source], self._announced[source]):
                counts[item] -= 1
                if counts[item] <= 0:
                    del counts[item]

    def views(self, source: Source, asked: View, *, sparing: bool) -> list[View]:
        """All that are still to come or, if `sparing`, only the next few."""
        coming = iter(self._announced[source])
        if sparing:
            coming = islice(dropwhile(lambda item: item != asked, coming), LOOKAHEAD)
        wanted = dict.fromkeys([asked, *self._waiting[source], *coming])
        return [item for item in wanted if isinstance(item, View)]

    def overlapping(self, source: Source, asked: Cut, is_new: Callable[[Cut], bool]) -> list[Cut]:
        """The cut, and then others by the same rule that overlap it, directly or through one another."""
        cuts, (start, end) = [asked], _edges(asked.window)
        longest = max(2 * (end - start), SECONDS_IN_A_PASS)
        others = [
            item
            for item in self._waiting[source] | self._announced[source]
            if isinstance(item, Cut) and item.rule == asked.rule and item != asked
        ]

        def joins(cut: Cut) -> bool:
            first, last = _edges(cut.window)
            return first < end and start < last and max(end, last) - min(start, first) <= longest

        while len(cuts) < CLIPS_IN_A_PASS and (cut := next(filter(joins, others), None)):
            others.remove(cut)
            if is_new(cut):
                cuts.append(cut)
                first, last = _edges(cut.window)
                start, end = min(start, first), max(end, last)
        return cuts


def _edges(window: Window) -> tuple[float, float]:
    return window[0] or 0.0, math.inf if window[1] is None else window[1]
