"""A local stand-in for the hosted APIs, and the demo's data."""

from typing import TYPE_CHECKING, Any

from asynceval.simulator.settings import SimulatorSettings

if TYPE_CHECKING:
    from asynceval.simulator.server import Simulator

__all__ = ["Simulator", "SimulatorSettings"]


def __getattr__(name: str) -> Any:
    # The command line reads the settings for `--help`, and must not wait for aiohttp.
    if name == "Simulator":
        from asynceval.simulator.server import Simulator

        return Simulator
    raise AttributeError(name)
