"""The two ways in which a scenario does not pass."""

import asyncio
from collections.abc import Awaitable, Iterable


class Broken(AssertionError):
    """A promise was not kept."""


class Skipped(Exception):
    """This machine cannot stage the fault."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Broken(otherwise)


async def side_by_side(parts: Iterable[Awaitable[None]]) -> None:
    """Lets every part end and clean up, then raises the first failure."""
    for outcome in await asyncio.gather(*parts, return_exceptions=True):
        if outcome is not None:
            raise outcome
