"""What a journal says of a run's requests over time. It is a fold, so a viewer can keep it up to date."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asynceval.store import read_records


@dataclass(slots=True)
class Attempt:
    time: float
    outcome: str = "other"
    input: int = 0
    output: int = 0
    """Tokens."""


@dataclass
class Stretch:
    """A time in which requests were going out, under one quota."""

    quota: dict[str, float]
    attempts: list[Attempt] = field(default_factory=list)


class Activity:
    def __init__(self) -> None:
        self.stretches = [Stretch({})]
        """One for each invocation. They leave out the judge, which has its own quota, and batches."""
        self.errors: Counter[str] = Counter()
        """The latest invocation's attempts that brought no reply, by cause, whether or not a retry did."""
        self.waiting: str | None = None
        self.last_time = 0.0
        self._unsettled: dict[int, Attempt] = {}

    @classmethod
    def read(cls, folder: Path) -> "Activity":
        activity = cls()
        for record in read_records(folder):
            with suppress(KeyError, TypeError):  # The scores report damaged lines.
                activity.apply(record)
        return activity

    def apply(self, record: Any) -> None:
        self.last_time = record.get("time", self.last_time)
        match record["type"]:
            case "invocation":
                self.stretches.append(Stretch(record["quota"]))
                self.errors, self.waiting = Counter(), None
            case "waiting":
                self.waiting = record["reason"]
            case "attempt" if record["role"] == "model" and "batch" not in record:
                self._unsettled[record["attempt"]] = attempt = Attempt(record["time"])
                self.stretches[-1].attempts.append(attempt)
            case "reply":
                self._settle(record, "replied")
            case "failure":
                self.errors[record["cause"]] += 1
                self._settle(record, "limited" if record["cause"] == "rate_limit" else "other")

    def _settle(self, record: Any, outcome: str) -> None:
        if attempt := self._unsettled.pop(record["attempt"], None):
            usage = record.get("usage", {})
            attempt.outcome = outcome
            attempt.input, attempt.output = usage.get("input", 0), usage.get("output", 0)
