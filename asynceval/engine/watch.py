"""Watches one run's results as they settle: progress, warnings, and reasons to stop early."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from asynceval.core.errors import RunStopped
from asynceval.core.reply import Reply
from asynceval.core.results import PassMark
from asynceval.core.settings import Config
from asynceval.engine.run import Job, Run
from asynceval.scoring.planning import PrecisionRule
from asynceval.store.history import WARNINGS_LISTED

CUT_OFF_LIMIT = 8
"""A run stops if this many replies come back and every one spent its cap before saying anything."""
UNJUDGED_LIMIT = 8
"""A run stops if this many replies go unjudged before the judge has given one readable verdict."""
FAILURES_NAMED = 5


@dataclass
class Progress:
    label: str
    total: int
    done: int = 0
    done_before: int = 0
    scored: int = 0
    correct: int = 0
    failed: int = 0
    rate_limited: int = 0
    spent: float | None = None


class Watch:
    def __init__(self, run: Run, config: Config, notify: Callable[[str], None]) -> None:
        precision, budgeted = config.precision, config.budget is not None
        self._run, self._notify = run, notify
        self._history = history = run.folder.history
        self._pass_mark = PassMark.parse(run.judging.grading["pass_mark"])
        self._progress = Progress(run.manifest["label"], sum(map(len, run.units)) * run.trials)
        self._rate_limited_before = history.spend.rate_limited
        self._overrun_reported = bool(history.spend.overruns) or not budgeted
        self._names = set(history.served_by)
        self._cut_off = self._unjudged = self._warnings_seen = 0
        self._heard = any(reply.status == "answered" for reply in history.replies.values())
        self._unsettled = [0] * len(run.units)
        for index, unit in enumerate(run.units):
            for job in run.jobs(unit):
                if run.needs_work(job):
                    self._unsettled[index] += 1
                else:
                    self._count(job)
        self._progress.done_before = self._progress.done
        assert history.invocation
        self._rule = precision and PrecisionRule(precision, history.invocation["population"]["units"])
        self._prefix = 0
        self.precise_at: int | None = None
        """How many units made the score precise enough."""
        self._extend_prefix()

    @property
    def progress(self) -> Progress:
        spend = self._history.spend
        self._progress.rate_limited = spend.rate_limited - self._rate_limited_before
        self._progress.spent = spend.model + spend.judge or None
        return self._progress

    @property
    def finished(self) -> bool:
        return self._progress.done == self._progress.total

    def may_start(self, index: int) -> bool:
        """What is bought beyond a precision stop is wasted, so a slow reply must not let the rest run on."""
        return not self._rule or index < 1.25 * self._prefix + 40

    def settled(self, index: int, job: Job) -> None:
        """Raises RunStopped if the judge is being paid for nothing."""
        self._count(job)
        self._unsettled[index] -= 1
        self._extend_prefix()
        self._pass_on_video_warnings()
        if self._history.spend.overruns and not self._overrun_reported:
            self._overrun_reported = True
            self._notify(
                "The provider billed a request above its worst case, so the budget may be passed by that "
                "much. Later requests reserve more."
            )
        if (
            self._unjudged >= UNJUDGED_LIMIT
            and self._run.judging.grading["grader"] not in self._history.working_graders
        ):
            raise RunStopped(
                "The judge has not given one readable verdict. The replies are kept: run again with another "
                "--judge or judge prompt."
            )

    def replied(self, reply: Reply) -> None:
        """Raises RunStopped if the output cap leaves no room for any answer."""
        if reply.model and reply.model not in self._names:
            if self._names:
                before = ", ".join(sorted(self._names))
                self._notify(f"The model has changed: replies named {before}, and now name {reply.model}.")
            self._names.add(reply.model)
        if reply.status != "truncated" or reply.text.strip():
            self._heard = True
            return
        self._cut_off += 1
        advice = "Raise --max-output-tokens: only the truncated replies are asked again."
        if self._cut_off == 1:
            self._notify(f"A reply spent its whole output cap on reasoning, and counts as wrong. {advice}")
        if self._cut_off >= CUT_OFF_LIMIT and not self._heard:
            raise RunStopped(f"Every reply so far spent its whole output cap before answering. {advice}")

    def _pass_on_video_warnings(self) -> None:
        composer = self._run.composer
        if composer is None or composer.viewing.blind:
            return
        for message in composer.media.warnings[self._warnings_seen :]:
            self._warnings_seen += 1
            if message not in self._history.video_warnings:
                self._run.folder.record({"type": "warning", "time": time.time(), "message": message})
                if len(self._history.video_warnings) <= WARNINGS_LISTED:
                    self._notify(message)

    def _count(self, job: Job) -> None:
        result, progress = self._run.result(job), self._progress
        correct = result.correct(self._pass_mark)
        progress.done += 1
        if correct is not None:
            progress.scored += 1
            progress.correct += correct
        elif result.error:
            progress.failed += 1
            self._unjudged += result.outcome == "unjudged"
            if progress.failed <= FAILURES_NAMED:
                what = "failed" if result.outcome == "failed" else "was not judged"
                self._notify(f"Question {result.question.id} {what}: {result.error}")

    def _extend_prefix(self) -> None:
        """Units are judged strictly in sample order, so fast replies cannot bias where the run stops."""
        units = self._run.units
        while self._rule and self.precise_at is None and self._prefix < len(units):
            if self._unsettled[self._prefix]:
                return
            marks = [
                self._run.result(job).correct(self._pass_mark) for job in self._run.jobs(units[self._prefix])
            ]
            self._prefix += 1
            if self._rule.add(marks.count(True), len(marks) - marks.count(None)) and self._prefix < len(
                units
            ):
                self.precise_at = self._prefix
