"""How a benchmark's scores are laid out. The run folder holds a copy, so scoring needs no task."""

from typing import NotRequired, TypedDict


class Breakdown(TypedDict):
    tag: str
    title: str
    values: NotRequired[list[str]]
    """The order to show; values not listed follow, sorted."""


class Robustness(TypedDict):
    """Among groups whose `primary` variant is right, the share with every variant right."""

    tag: str
    primary: str
    variants: list[str]


class Published(TypedDict):
    """Figures from the benchmark's paper, in percent."""

    name: str
    accuracy: float
    robustness: NotRequired[float]
    breakdowns: NotRequired[dict[str, dict[str, float]]]
    """Tag, then value, to accuracy."""


class Layout(TypedDict):
    title: str
    breakdowns: list[Breakdown]
    """The first is the paper's main table."""
    robustness: NotRequired[Robustness]
    published: NotRequired[list[Published]]
    source: NotRequired[str]
    """Where the published figures come from."""
