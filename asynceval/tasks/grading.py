"""The task options that say how answers are graded."""

import math
import re

from pydantic import field_validator

from asynceval.scoring.graders.number import Tolerance
from asynceval.scoring.graders.verdicts import Scale
from asynceval.tasks.options import TaskOptions, reading

_BETWEEN = re.compile(r"\s*(?:,|\.\.|\bto\b|(?<=\d)[-–])\s*")


class GradingOptions(TaskOptions):
    """A task whose options derive from these has its `scale` and `tolerance` set by them."""

    scale: Scale | None = reading()
    tolerance: Tolerance | None = reading()

    @field_validator("scale", mode="plain")
    @classmethod
    def _scale(cls, given: object) -> Scale:
        ends = given if isinstance(given, list | tuple) else _BETWEEN.split(str(given).strip("[]() "))
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -1e6 < low < high < 1e6:
            raise ValueError("write the lowest score and then the highest, such as 0,3")
        return low, high

    @field_validator("tolerance", mode="plain")
    @classmethod
    def _tolerance(cls, given: object) -> Tolerance:
        return Tolerance.parse(str(given))
