"""Evaluate hosted video models on benchmarks, within a quota and a budget."""

from typing import TYPE_CHECKING, Any

from asynceval.core.errors import AsyncevalError, UsageError
from asynceval.core.version import __version__

__all__ = [
    "AsyncevalError",
    "Experiment",
    "Run",
    "UsageError",
    "__version__",
    "load_experiment",
    "load_run",
    "plan",
    "resume",
    "run",
    "run_async",
    "run_race",
    "run_suite",
    "run_suite_async",
]

if TYPE_CHECKING:
    from asynceval.api import (
        Experiment,
        Run,
        load_experiment,
        load_run,
        plan,
        resume,
        run,
        run_async,
        run_race,
        run_suite,
        run_suite_async,
    )
else:

    def __getattr__(name: str) -> Any:
        """The API is imported on first use, which keeps `asynceval --help` quick."""
        if name not in __all__:
            raise AttributeError(f"module 'asynceval' has no attribute {name!r}")
        from asynceval import api

        return getattr(api, name)
