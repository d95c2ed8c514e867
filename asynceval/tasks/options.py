"""A task's own settings: `--task-option KEY=VALUE`, or `[task_options]` in a config."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, ValidationError

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.settings import Settings


def reading(default: Any = None) -> Any:
    """An option that only says how to read the data, so that changing it does not start another run."""
    return Field(default=default, exclude=True)


class TaskOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    encoding: str | None = reading()
    """Of the question file, where it cannot be told from the bytes."""
    sheet: str | None = reading()
    skip_bad_rows: bool = reading(False)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        known = cls.model_fields
        try:
            return cls.model_validate({key.replace("-", "_"): value for key, value in given.items()})
        except ValidationError as error:
            lines = []
            for problem in error.errors():
                name = str(problem["loc"][0]) if problem["loc"] else ""
                if name in known or not name:
                    why = problem["msg"].removeprefix("Value error, ")
                    why = why[:1].upper() + why[1:]
                    lines.append(f"Task option '{name}' cannot be {problem['input']!r}. {why}.")
                else:
                    hint = did_you_mean(name, known)
                    lines.append(f"Unknown task option '{name}'.{hint} Known: {', '.join(known)}.")
            raise UsageError("\n".join(lines)) from None
