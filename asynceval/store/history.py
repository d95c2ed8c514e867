"""The journal folded into what is known: replies, verdicts, failures, open attempts and money."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from asynceval.core.errors import UsageError
from asynceval.core.records import (
    NO_CHOICE,
    RULES,
    AttemptRecord,
    BatchRecord,
    Grading,
    InvocationRecord,
    StopRecord,
)
from asynceval.core.reply import ReplyStatus
from asynceval.core.results import Result, Spend
from asynceval.core.text import counted
from asynceval.store import lines
from asynceval.store.questions import Entry

WARNINGS_LISTED = 5
_ROUNDING = 1e-9
_SIMULATED_REQUEST = re.compile(r"(?:.*[_-])?sim\d{8}")


class KnownReply(NamedTuple):
    serial: int
    status: ReplyStatus
    max_output_tokens: int | None
    cost: float
    latency: float | None
    offset: int


def is_due(reply: KnownReply | None, max_output_tokens: int | None) -> bool:
    """A reply is bought again only if it was cut off and the output cap has since been raised."""
    if reply is None:
        return True
    return reply.status == "truncated" and (reply.max_output_tokens or 0) < (max_output_tokens or 0)


class KnownVerdict(NamedTuple):
    choice: str | None
    score: float | None
    cost: float
    offset: int | None


@cache
def _by_rules(choice: str) -> KnownVerdict:
    """Its record says nothing more, so all that chose one letter can share an object."""
    return KnownVerdict(choice, None, 0.0, None)


class History:
    """Holds no reply's text, only where to find it, so that a long run stays small."""

    def __init__(self) -> None:
        self.invocation: InvocationRecord | None = None
        self.stop: StopRecord | None = None
        self.replies: dict[str, KnownReply] = {}
        self.verdicts: dict[str, KnownVerdict] = {}
        self.given_up: dict[str, str] = {}
        """Why, by reply key or verdict key."""
        self.open_attempts: dict[int, AttemptRecord] = {}
        self.batches: dict[str, BatchRecord] = {}
        self.working_graders: set[str] = set()
        self.served_by: dict[str, int] = {}
        self.spend = Spend()
        self.overrun = {"model": 1.0, "judge": 1.0}
        """The most that an attempt was billed, as a multiple of its estimated worst case."""
        self.simulated = False
        """The simulator gave a reply or a verdict, under whatever model's name."""
        self.video_warnings: dict[str, None] = {}
        self.damaged = 0
        self._last_number = 0

    @classmethod
    def read(cls, folder: Path) -> "History":
        history, path = cls(), folder / lines.JOURNAL
        try:
            for offset, record in lines.scan(path):
                try:
                    history.apply(record, offset)
                except (KeyError, TypeError, ValueError):
                    history.damaged += 1
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
        return history

    @property
    def warnings(self) -> list[str]:
        found = list(self.video_warnings)[:WARNINGS_LISTED]
        if (rest := len(self.video_warnings) - len(found)) > 0:
            found.append(f"The journal has {counted(rest, 'more warning')} about videos.")
        if self.damaged:
            found.append(
                f"Passed over {counted(self.damaged, 'damaged line')} in the journal. "
                "Running again asks for whatever is missing."
            )
        return found

    def next_number(self) -> int:
        """Attempts and the serials of replies share one sequence."""
        self._last_number += 1
        return self._last_number

    def apply(self, record: Any, offset: int) -> None:
        """Types that this version does not know are passed over."""
        match record["type"]:
            case "attempt":
                self._note_number(record["attempt"])
                self.open_attempts[record["attempt"]] = record
                self.given_up.pop(record["key"], None)
                self.spend.requests += 1
                self.spend.unsettled += record["reserved"] or 0
            case "reply":
                self._apply_reply(record, offset)
            case "verdict":
                self._apply_verdict(record, offset)
            case "failure":
                self._settle(record, record["role"])
                self.spend.rate_limited += record["cause"] == "rate_limit" and not record["final"]
                if record["final"]:
                    self.given_up[record["key"]] = record["message"]
            case "batch":
                self.batches[record["batch"]] = record
            case "invocation":
                self.invocation, self.stop = record, None
            case "warning":
                self.video_warnings[record["message"]] = None
            case "stop":
                self.stop = record

    def result(self, entry: Entry, trial: int, grading: Grading) -> Result:
        result, key = Result(entry.question, trial), entry.reply_key(trial)
        reply = self.replies.get(key)
        if reply is None or is_due(reply, self.invocation["max_output_tokens"] if self.invocation else None):
            if key in self.given_up:
                result.outcome, result.error = "failed", self.given_up[key]
            return result
        result.cost, result.latency, result.reply_at = reply.cost, reply.latency, reply.offset
        if reply.status != "answered":
            result.outcome = reply.status
            return result
        verdict = None
        if entry.question.options and grading["extraction"] != "judge":
            verdict = self.verdicts.get(entry.verdict_key(reply.serial, RULES))
            result.graded_by = "rules"
            if verdict is None:
                return result
        if verdict is None or (verdict.choice == NO_CHOICE and grading["extraction"] == "auto"):
            key = entry.verdict_key(reply.serial, grading["grader"])
            verdict, result.graded_by = self.verdicts.get(key), "judge"
        if verdict is None:
            result.graded_by = None
            if key in self.given_up:
                result.outcome, result.error = "unjudged", self.given_up[key]
            return result
        result.cost += verdict.cost
        result.verdict_at = verdict.offset
        if verdict.choice == NO_CHOICE:
            result.outcome = "no_choice"
        else:
            result.outcome, result.choice, result.score = "answered", verdict.choice, verdict.score
        return result

    def _note_number(self, number: int) -> None:
        if number > self._last_number:  # On a path this hot, max() costs several times as much.
            self._last_number = number

    def _apply_reply(self, record: Any, offset: int) -> None:
        cost = self._settle(record, "model")
        self._note_number(record["serial"])
        self.replies[record["key"]] = KnownReply(
            record["serial"],
            record["status"],
            record.get("max_output_tokens"),
            cost,
            record.get("latency"),
            offset,
        )
        if model := record.get("model"):
            self.served_by[model] = self.served_by.get(model, 0) + 1

    def _apply_verdict(self, record: Any, offset: int) -> None:
        key, cost = record["key"], 0.0
        # If damage took the reply, a new one must not get its serial and inherit this verdict.
        self._note_number(int(key.partition(":")[0]))
        if record["attempt"] is not None:
            cost = self._settle(record, "judge")
        if record["grader"] == RULES:
            self.verdicts[key] = _by_rules(record["choice"])
        elif "choice" in record or "score" in record:
            self.working_graders.add(record["grader"])
            self.verdicts[key] = KnownVerdict(record.get("choice"), record.get("score"), cost, offset)

    def _settle(self, record: Any, role: str) -> float:
        """A record without a cost leaves its attempt's worst case counted as spent."""
        attempt = self.open_attempts.pop(record["attempt"], None)
        if not self.simulated and "sim" in (request_id := record.get("request_id") or ""):
            self.simulated = bool(_SIMULATED_REQUEST.fullmatch(request_id))
        spend, tokens = self.spend, self.spend.tokens[role]
        for name, count in record.get("usage", {}).items():
            tokens[name] = tokens.get(name, 0) + count
        reserved = attempt["reserved"] if attempt else None
        cost: float | None = record.get("cost")
        if cost is None:
            spend.unpriced += reserved is None and record["attempt"] is not None
            return 0.0
        if role == "model":
            spend.model += cost
        else:
            spend.judge += cost
        if attempt and reserved:
            spend.unsettled = spend.unsettled - reserved if spend.unsettled > reserved + _ROUNDING else 0.0
            if cost > reserved + _ROUNDING:
                spend.overruns += 1
                self.overrun[role] = max(self.overrun[role], attempt.get("margin", 1) * cost / reserved)
        return cost
