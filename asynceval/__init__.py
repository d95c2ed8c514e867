"""Evaluate hosted video models on benchmarks, within a quota and a budget."""

from typing import TYPE_CHECKING, Any

from asynceval.core.errors import AsyncevalError, UsageError
from asynceval.core.version import __version__

__all__ = ["AsyncevalError", "Run", "UsageError", "__version__", "load_run", "run", "run_async"]

if TYPE_CHECKING:
    from asynceval.api import Run, load_run, run, run_async
else:

    def __getattr__(name: str) -> Any:
        """The API is imported on first use, which keeps `asynceval --help` quick."""
        if name not in __all__:
            raise AttributeError(f"module 'asynceval' has no attribute {name!r}")
        from asynceval import api

        return getattr(api, name)
