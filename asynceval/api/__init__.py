"""The Python API. `asynceval` exports these names; docs/python.md describes them."""

from asynceval.api.results import Experiment, Run, load_experiment, load_run
from asynceval.api.running import plan, resume, run, run_async, run_race, run_suite, run_suite_async

__all__ = [
    "Experiment",
    "Run",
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
