"""What `asynceval demo` evaluates, and the quota and faults that it meets."""

from collections.abc import Iterator
from pathlib import Path

from asynceval.core.settings import Config, Judge, Model, Price
from asynceval.engine.planning import Variation, ablations
from asynceval.simulator.settings import QUICK_FAULTS, SimulatorSettings

SETTINGS = SimulatorSettings(rpm=3000, window=1, latency=0.05, fault_rate=0.03, faults=QUICK_FAULTS)


def demo_studies(data: dict[str, Path], folder: Path, url: str) -> Iterator[tuple[Config, list[Variation]]]:
    """Two models on Video-TT's protocol, then one on GameplayQA's with its ablations."""

    def model(name: str) -> Model:
        price = Price(input=SETTINGS.input_price, output=SETTINGS.output_price)
        return Model(
            name=f"openai-compatible/simulated-{name}", base_url=f"{url}/v1", rpm=SETTINGS.rpm, price=price
        )

    def config(task: str, *names: str) -> Config:
        return Config(
            task=task,
            data=data[task],
            models=tuple(map(model, names)),
            judge=Judge(**dict(model("judge"))),
            out=folder / task,
            cache_dir=folder / "cache",
        )

    yield config("video-tt", "large", "small"), [{}]
    gameplay = config("gameplayqa", "large")
    yield gameplay, ablations()
