"""The benchmarks, a file each, and the table reader that they share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asynceval.core.errors import UsageError
from asynceval.core.plugins import load_plugin
from asynceval.tasks.base import Dataset, Task

__all__ = ["Dataset", "Task", "load_task"]


def load_task(
    name: str, options: Mapping[str, Any] | None = None, templates: Mapping[str, Path] | None = None
) -> Task:
    plugin = load_plugin("task", name)
    if not (isinstance(plugin, type) and issubclass(plugin, Task)):
        raise UsageError(f"The entry point of the task '{name}' must name a subclass of asynceval's Task.")
    return plugin(options or {}, templates or {})
