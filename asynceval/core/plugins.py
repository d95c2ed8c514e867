"""Finding tasks and providers by name. The built-in ones register as entry points like any other."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from asynceval.core.errors import UsageError, did_you_mean

Kind = Literal["task", "provider"]


@cache
def registered(kind: Kind) -> dict[str, EntryPoint]:
    points = entry_points(group=f"asynceval.{kind}s")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def load_plugin(kind: Kind, name: str) -> Any:
    known = registered(kind)
    if name not in known:
        raise UsageError(f"Unknown {kind} '{name}'.{did_you_mean(name, known)} Known: {', '.join(known)}.")
    try:
        return known[name].load()
    except Exception as error:
        raise UsageError(
            f"The {kind} '{name}' ({known[name].value}) could not be imported: {error}. "
            "Reinstall the package that provides it."
        ) from error
