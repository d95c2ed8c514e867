"""Follows one run's results as they settle: progress, notices, and reasons to stop early."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from asynceval.core.errors import RunStopped
from asynceval.core.records import StopReason, StopRecord
from asynceval.core.reply import Reply
from asynceval.core.results import PassMark, Result
from asynceval.core.text import counted
from asynceval.engine.budget import without_usage
from asynceval.engine.plan import RunPlan, Step
from asynceval.media import MediaLibrary
from asynceval.scoring.caveats import find_caveats
from asynceval.scoring.precision import PrecisionRule
from asynceval.store.history import WARNINGS_LISTED
from asynceval.store.manifest import MANIFEST, read_manifest
from asynceval.store.reading import FolderView
from asynceval.store.writing import RunFolder

CUT_OFF_LIMIT = 8
"""A run stops if this many replies come back and every one spent its cap before saying anything."""
UNJUDGED_LIMIT = 8
"""A run stops if this many replies go unjudged before the judge has given one readable verdict."""
FAILURES_NAMED = 5
CAVEAT_LOOKS = (1, 2, 3, 5, 10, 20, 40, 80, 160)
"""After this many of a command's results, so that a doubt is raised while little is spent."""
_SAID_OTHERWISE = ("model_changed", "no_media")


@dataclass
class Progress:
    label: str
    total: int
    benchmark: str = ""
    model: str = ""
    """The label without its condition."""
    done: int = 0
    done_before: int = 0
    scored: int = 0
    worth: float = 0
    failed: int = 0
    sent: int = 0
    rate_limited: int = 0
    spent: float = 0.0
    """These three count this command's requests, not the folder's."""
    waiting_for: str | None = None


class Tracker:
    def __init__(
        self,
        plan: RunPlan,
        folder: RunFolder,
        media: MediaLibrary,
        notify: Callable[[str], None],
        *,
        budgeted: bool,
    ) -> None:
        self._plan, self._folder, self._media, self._notify = plan, folder, media, notify
        self._history = history = folder.history
        self._trials, self._pass_mark = range(plan.invocation["trials"]), PassMark.of(plan.graders.record)
        layout, spend = plan.manifest["layout"], history.spend
        self._progress = Progress(
            plan.manifest["label"],
            len(plan.entries) * len(self._trials),
            layout["title"],
            plan.manifest.get("config", {}).get("model", {}).get("label", ""),
        )
        self._before = spend.requests, spend.rate_limited, spend.model + spend.judge
        self._said = {
            *_SAID_OTHERWISE,
            *(() if budgeted else ("overrun", "usage")),
            *["overrun"][: spend.overruns],
        }
        self._names = set(history.served_by)
        self._cut_off = self._unjudged = self._warnings_seen = 0
        self._heard = any(reply.status == "answered" for reply in history.replies.values())
        self._first_results: list[Result] = []
        self._journalled_wait: str | None = None
        self._unsettled = [0] * len(plan.entries)
        for place in range(len(plan.entries)):
            for trial in self._trials:
                if plan.next_step(history, place, trial):
                    self._unsettled[place] += 1
                else:
                    self._count(self._result(place, trial))
        self._progress.done_before = self._progress.done
        self.precise_at: int | None = None
        """How many of the questions made the score precise enough."""
        self._rule: PrecisionRule | None = None
        if plan.precision:
            questions = [entry.question for entry in plan.entries]
            population = plan.invocation["population"]["units"]
            references = plan.invocation.get("references")
            self._rule = PrecisionRule(
                plan.precision, population, layout, self._pass_mark, questions, references
            )
            self._units = [
                list(unit) for _, unit in groupby(range(len(questions)), lambda at: questions[at].unit)
            ]
            self._prefix = 0
            self._extend_prefix(self._rule)

    @property
    def progress(self) -> Progress:
        spend, progress = self._history.spend, self._progress
        progress.sent, progress.rate_limited = (
            spend.requests - self._before[0],
            spend.rate_limited - self._before[1],
        )
        progress.spent = spend.model + spend.judge - self._before[2]
        return progress

    @property
    def finished(self) -> bool:
        return self._progress.done == self._progress.total

    def may_start(self, place: int) -> bool:
        """What is bought beyond a precision stop is wasted, so a slow reply must not let the rest run on."""
        if self._rule is None or (too_far := int(1.25 * self._prefix) + 40) >= len(self._units):
            return True
        return place < self._units[too_far][0]

    def note_wait(self, reason: str | None) -> None:
        """Called every second. The journal gets a wait that has lasted, for those who follow it."""
        kind, before = (text and text.partition(" (")[0] for text in (reason, self._progress.waiting_for))
        self._progress.waiting_for = reason
        if kind == before != self._journalled_wait:
            self._journalled_wait = kind
            self._folder.record({"type": "waiting", "time": time.time(), "reason": kind})

    def settled(self, step: Step) -> None:
        """Raises RunStopped if the judge is being paid for nothing."""
        self._count(result := self._result(step.place, step.trial))
        self._unsettled[step.place] -= 1
        if self._rule:
            self._extend_prefix(self._rule)
        if len(self._first_results) < CAVEAT_LOOKS[-1]:
            self._look_for_caveats(result)
        if len(self._media.warnings) > self._warnings_seen:
            self._pass_on_video_warnings()
        history = self._history
        if history.spend.overruns:
            self._say_once(
                "overrun",
                "The provider billed a request above its worst case, so the budget may be passed by that "
                "much. Later requests reserve more.",
            )
        if history.without_usage and "usage" not in self._said:
            self._say_once("usage", without_usage(history.without_usage))
        if self._unjudged >= UNJUDGED_LIMIT and not self._plan.graders.judge_ids & history.working_graders:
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
        if reply.status != "truncated" or reply.text.strip() or self._plan.tests_cap:
            self._heard = True
            return
        self._cut_off += 1
        advice = "Raise --max-output-tokens: only the truncated replies are asked again."
        self._say_once(
            "truncated", f"A reply spent its whole output cap on reasoning, and counts as wrong. {advice}"
        )
        if self._cut_off >= CUT_OFF_LIMIT and not self._heard:
            raise RunStopped(f"Every reply so far spent its whole output cap before answering. {advice}")

    def stop_record(
        self, stalled: RunStopped | None, no_money: str | None, *, interrupted: bool
    ) -> StopRecord:
        try:
            self._folder.check_writable()
        except RunStopped as error:  # Even if all was asked: not all was kept.
            return _stop("error", str(error))
        if (count := self.precise_at) is not None:
            message = f"The score reached the precision asked for after {count:,} questions."
            return _stop("precision", message) | {"questions": count}
        if self.finished:
            return _stop("finished", "")
        if interrupted:
            return _stop("interrupted", "Interrupted. The same command continues the run.")
        if stalled:
            return _stop("error", str(stalled))
        if no_money:
            return _stop("budget", no_money)
        return _stop("interrupted", "Stopped early. `asynceval run` continues it.")

    def _result(self, place: int, trial: int) -> Result:
        return self._history.result(self._plan.entries[place], trial, self._plan.graders.record)

    def _say_once(self, kind: str, message: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            self._notify(message)

    def _look_for_caveats(self, result: Result) -> None:
        self._first_results.append(result)
        if len(self._first_results) in CAVEAT_LOOKS:
            settings = self._plan.manifest["settings"]
            for caveat in find_caveats(
                self._first_results, pass_mark=self._pass_mark, settings=settings, served_by={}
            ):
                self._say_once(caveat["kind"], f"Warning, {self._progress.label}: {caveat['message']}")

    def _pass_on_video_warnings(self) -> None:
        """Each starts with its video's name, and belongs to the runs that show that video."""
        new, self._warnings_seen = self._media.warnings[self._warnings_seen :], len(self._media.warnings)
        prompter, known = self._plan.prompter, self._history.video_warnings
        names = (
            {clip.source.name for entry in self._plan.entries for clip in prompter.clips(entry.question)}
            if prompter
            else ()
        )
        for message in new:
            if message not in known and any(name in message for name in names):
                self._folder.record({"type": "warning", "time": time.time(), "message": message})
                if len(known) <= WARNINGS_LISTED:
                    self._notify(message)

    def _count(self, result: Result) -> None:
        progress, worth = self._progress, result.worth(self._pass_mark)
        progress.done += 1
        if worth is not None:
            progress.scored += 1
            progress.worth += worth
        elif result.error:
            progress.failed += 1
            self._unjudged += result.outcome == "unjudged"
            if progress.failed <= FAILURES_NAMED:
                what = "failed" if result.outcome == "failed" else "was not judged"
                self._notify(f"Question {result.question.id} {what}: {result.error}")

    def _extend_prefix(self, rule: PrecisionRule) -> None:
        """Units are judged strictly in sample order, so fast replies cannot bias where the run stops."""
        while self.precise_at is None and self._prefix < len(self._units):
            unit = self._units[self._prefix]
            if any(self._unsettled[place] for place in unit):
                return
            self._prefix += 1
            enough = rule.add([self._result(place, trial) for place in unit for trial in self._trials])
            if enough and self._prefix < len(self._units):
                self.precise_at = unit[-1] + 1


def _stop(reason: StopReason, message: str) -> StopRecord:
    return {"type": "stop", "time": time.time(), "reason": reason, "message": message}


def opening_notices(plan: RunPlan, folder: FolderView, *, alone: bool) -> Iterator[str]:
    """How the plan differs from what the folder holds. `alone` says that the command has no other run."""
    history, urls = folder.history, plan.invocation["base_urls"]
    changed = [
        entry.question.id
        for entry in (plan.entries if plan.earlier_requests else ())
        if f"{plan.earlier_requests.get(entry.question.id)}:0" in history.replies
        and entry.reply_key(0) not in history.replies
    ]
    if changed and plan.prompter:
        yield (
            f"The text or video of {counted(len(changed), 'answered question')} has changed (such as "
            f"{changed[0]}). They are asked again; the old replies stay in the journal."
        )
    if history.invocation and history.invocation["base_urls"] != urls:
        before = ", ".join(history.invocation["base_urls"])
        yield f"Continuing at {', '.join(urls)}; earlier replies came from {before}."
    if plan.prompter and history.last_reply_time and not any(plan.asks(history)):
        label = (
            read_manifest(plan.path)["label"] if (plan.path / MANIFEST).exists() else plan.manifest["label"]
        )
        if alone or label != plan.manifest["label"]:
            date = time.strftime("%Y-%m-%d %H:%M", time.localtime(history.last_reply_time))
            yield (
                f"Nothing was asked of the model: {plan.path} already holds every reply, as '{label}', "
                f"the last from {date}. If the server now has other weights under that name, "
                "add --checkpoint NAME."
            )
    if plan.invocation["budget"] is not None and history.spend.unpriced:
        yield (
            f"{counted(history.spend.unpriced, 'earlier request')} in this folder had no known price, "
            "and the budget cannot count them."
        )
    yield from history.warnings
