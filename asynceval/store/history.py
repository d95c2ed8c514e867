"""The journal folded into what is known: replies, verdicts, failures, open attempts and money."""

from collections.abc import Iterable
from functools import lru_cache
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
from asynceval.store import first_release, lines
from asynceval.store.questions import Entry

WARNINGS_LISTED = 5
_ROUNDING = 1e-9


class KnownReply(NamedTuple):
    serial: int
    status: ReplyStatus
    max_output_tokens: int | None
    cost: float
    latency: float | None
    offset: int
    input_tokens: int | None
    expected_input: int | None
    expected_text: int | None
    images: int | None


class KnownVerdict(NamedTuple):
    choice: str | None
    score: float | None
    value: float | None
    cost: float
    offset: int | None
    """Only for a judge's."""


@lru_cache(1024)
def _by_rule(choice: str | None, score: float | None, value: float | None) -> KnownVerdict:
    """Its record says nothing more, so all that chose one letter can share an object."""
    return KnownVerdict(choice, score, value, 0.0, None)


class History:
    """Holds no reply's text, only where to find it, so that a long run stays small."""

    def __init__(self) -> None:
        self.invocation: InvocationRecord | None = None
        self.stop: StopRecord | None = None
        self.replies: dict[str, KnownReply] = {}
        self.verdicts: dict[str, KnownVerdict] = {}
        self.unread: dict[str, KnownVerdict] = {}
        """Whole replies of a judge that no verdict has been read from yet."""
        self.said: dict[tuple[int, str], KnownVerdict] = {}
        """What a judge said of a reply, by the reply's serial and the hash of what the judge was asked."""
        self.given_up: dict[str, tuple[str, str]] = {}
        """The cause and the message, by reply key or verdict key."""
        self.open_attempts: dict[int, AttemptRecord] = {}
        self.batches: dict[str, BatchRecord] = {}
        self.working_graders: set[str] = set()
        self.served_by: dict[str, int] = {}
        self.spend = Spend()
        self.overrun = {"model": 1.0, "judge": 1.0}
        """The most that an attempt was billed, as a multiple of its estimated worst case."""
        self.without_usage = 0
        """Replies that stay counted at their worst case, since the host did not say what they used."""
        self.last_reply_time: float | None = None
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
                    self.given_up[record["key"]] = record["cause"], record["message"]
            case "probe":
                self._settle(record, record["role"])
            case "batch":
                self.batches[record["batch"]] = record
            case "invocation":
                self.invocation, self.stop = record, None
            case "warning":
                self.video_warnings[record["message"]] = None
            case "stop":
                self.stop = record

    def reply(self, key: str, max_output_tokens: int | None) -> KnownReply | None:
        """A reply is bought again only if it was cut off and the output cap has since been raised."""
        reply = self.replies.get(key)
        if (
            reply
            and reply.status == "truncated"
            and (reply.max_output_tokens or 0) < (max_output_tokens or 0)
        ):
            return None
        return reply

    def verdict(self, entry: Entry, reply: KnownReply, graders: Iterable[str]) -> KnownVerdict | str:
        """The first verdict that finds an answer stands. Until there is one, the grader whose turn it is."""
        verdict = _by_rule(NO_CHOICE, None, None)
        for grader in graders:
            if (found := self.verdicts.get(entry.verdict_key(reply.serial, grader))) is None:
                return grader
            if (verdict := found).choice != NO_CHOICE:
                break
        return verdict

    def result(self, entry: Entry, trial: int, grading: Grading) -> Result:
        question, key = entry.question, entry.reply_key(trial)
        result = Result(question, trial)
        reply = self.reply(key, self.invocation["max_output_tokens"] if self.invocation else None)
        if reply is None:
            if key in self.given_up:
                result.outcome, (result.cause, result.error) = "failed", self.given_up[key]
            return result
        result.cost, result.latency, result.reply_at = reply.cost, reply.latency, reply.offset
        result.input_tokens, result.expected_input, result.expected_text, result.images = reply[-4:]
        result.outcome = reply.status
        if reply.status == "answered":
            graders = grading.get("graders") or first_release.graders(grading)
            verdict = self.verdict(entry, reply, graders.get(question.grader_name, ()))
            if isinstance(verdict, str):
                why = self.given_up.get(entry.verdict_key(reply.serial, verdict))
                result.outcome = "unjudged" if why else "pending"
                result.cause, result.error = why or (None, None)
                return result
            result.cost += verdict.cost
            result.verdict_at = verdict.offset
            result.graded_by = "rules" if verdict.offset is None else "judge"
            if verdict.choice == NO_CHOICE:
                result.outcome = "no_choice"
            else:
                result.choice, result.score, result.value = verdict[:3]
        # A plugin's own rubric can judge a reply with no gold answer to go by.
        if not question.answer and (question.options or question.grader):
            result.outcome = "unscored"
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
            record["usage"].get("input") if "usage" in record else None,
            record.get("expected_input"),
            record.get("expected_text"),
            record.get("images"),
        )
        self.last_reply_time = record["time"]
        if model := record.get("model"):
            self.served_by[model] = self.served_by.get(model, 0) + 1

    def _apply_verdict(self, record: Any, offset: int) -> None:
        key = record["key"]
        # If damage took the reply, a new one must not get its serial and inherit this verdict.
        self._note_number(serial := int(key.partition(":")[0]))
        if record["grader"] == RULES or (record["attempt"] is None and "text" not in record):
            self.verdicts[key] = _by_rule(record.get("choice"), record.get("score"), record.get("value"))
            return
        cost = self._settle(record, "judge")
        verdict = KnownVerdict(record.get("choice"), record.get("score"), record.get("value"), cost, offset)
        asked = serial, record.get("asked")
        if asked[1] and record.get("status") == "answered":
            self.said[asked] = verdict
        if verdict[:3] != (None, None, None):
            self.working_graders.add(record["grader"])
            earlier = self.unread.pop(key, None) or self.said.get(asked)
            self.verdicts[key] = verdict._replace(cost=earlier.cost) if earlier and not cost else verdict
        elif record.get("status") == "answered":
            self.unread[key] = verdict

    def _settle(self, record: Any, role: str) -> float:
        """A record without a cost leaves its attempt's worst case counted as spent."""
        if not self.simulated:
            self.simulated = record.get("simulated") or first_release.simulated(record, self.invocation)
        if "origin" in record:
            self.spend.copied += role == "model"
            return record["origin"]["cost"] or 0.0
        attempt = self.open_attempts.pop(record["attempt"], None)
        spend, tokens = self.spend, self.spend.tokens[role]
        for name, count in record.get("usage", {}).items():
            tokens[name] = tokens.get(name, 0) + count
        reserved = attempt["reserved"] if attempt else None
        cost: float | None = record.get("cost")
        if cost is None:
            spend.unpriced += reserved is None and record["attempt"] is not None
            self.without_usage += reserved is not None and record["type"] != "failure"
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
