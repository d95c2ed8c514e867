"""What a request will count against a token quota, corrected by the usage of earlier replies."""

from dataclasses import dataclass

from asynceval.core.reply import Usage
from asynceval.pool.quota import Cost
from asynceval.providers.base import QuotaRules

FIRST_OUTPUT_GUESS = 512
MEMORY = 0.98


@dataclass(slots=True)
class Ratio:
    """Of two sums that fade, so that it follows a change in the questions."""

    value: float
    _above: float = 0.0
    _below: float = 0.0

    def add(self, above: float, below: float) -> None:
        self._above = self._above * MEMORY + above
        self._below = self._below * MEMORY + below
        if self._below:
            self.value = self._above / self._below


class Estimator:
    def __init__(self, rules: QuotaRules, output_cap: int) -> None:
        self._rules = rules
        self._least = output_cap if rules.counts_output_cap else 0
        self._output = Ratio(min(output_cap, FIRST_OUTPUT_GUESS))
        self._input = {False: Ratio(1.0), True: Ratio(1.0)}
        """By whether the prefix should be a cache read, which some providers do not count."""

    def cost(self, tokens: int, cached: bool) -> Cost:
        return 1, max(self._least, tokens * self._input[cached].value), self._output.value

    def settle(self, tokens: int, cached: bool, usage: Usage) -> Cost:
        counted = usage.input if self._rules.counts_cached_input else usage.input - usage.cached
        self._input[cached].add(counted, tokens)
        self._output.add(usage.output, 1)
        return 1, max(self._least, counted), usage.output
