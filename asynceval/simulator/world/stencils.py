"""What each shape looks like."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


@cache
def stencil(shape: str, side: int) -> NDArray[np.bool_]:
    """A mask that touches all four edges of its square."""
    steps = (np.arange(side) + 0.5) / side * 2 - 1
    x, y = np.meshgrid(steps, steps)
    radius = np.hypot(x, y)
    masks: dict[str, NDArray[np.bool_]] = {
        "square": radius < 2,
        "circle": radius <= 1,
        "triangle": abs(x) <= (y + 1.1) / 2,
        "diamond": abs(x) + abs(y) <= 1.05,
        "cross": (abs(x) < 0.25) | (abs(y) < 0.25),
        "ring": (radius <= 1) & (radius > 0.55),
    }
    return masks[shape]
