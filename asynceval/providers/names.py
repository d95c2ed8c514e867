"""What a model's name says about it. Hosts spell one model in many ways."""

import re

from asynceval.providers.base import Billing


def version(name: str, family: str) -> float | None:
    """4.5 for `claude-sonnet-4-5-20250929` in the family `claude`; None if the name gives none."""
    found = re.search(rf"{family}[-_]?(?:[a-z]+-)?(\d)(?![\db])(?:[-._p](\d)(?![\db]))?", name.lower())
    return float(f"{found[1]}.{found[2] or 0}") if found else None


def has_cache_breakpoints(name: str) -> bool:
    """These OpenAI models take explicit cache marks, and bill cache writes."""
    return (version(name, "gpt") or 0) >= 5.6


def maker_billing(name: str) -> Billing:
    """The cache prices of the model's maker; no discount where none is known."""
    if "claude" in name:
        return Billing(cache_read_share=0.1, cache_write_share=1.25, writes_unasked=False)
    if "gemini" in name:
        return Billing(cache_read_share=0.1)
    if gpt := version(name, "gpt"):
        return Billing(
            cache_read_share=0.1 if gpt >= 5 else 0.5,
            cache_write_share=1.25 if has_cache_breakpoints(name) else 1.0,
        )
    return Billing()
