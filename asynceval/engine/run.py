"""One run with its folder open. What is left to ask and to grade is always derived from the journal."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.question import Question, Source
from asynceval.core.records import InvocationRecord, Manifest
from asynceval.core.results import Result, RunResults
from asynceval.core.settings import Config
from asynceval.core.text import counted
from asynceval.core.version import __version__
from asynceval.engine.composer import Composer
from asynceval.engine.folders import Identity, check_continues
from asynceval.engine.judging import Judging
from asynceval.engine.selection import Selection
from asynceval.store.history import is_due
from asynceval.store.questions import Entry, read_rows, to_row, video_digests
from asynceval.store.reading import assemble
from asynceval.store.writing import RunFolder

Job = tuple[Entry, int]
"""A question and a trial of it."""


@dataclass
class Run:
    folder: RunFolder
    manifest: Manifest
    units: list[list[Entry]]
    trials: int
    judging: Judging
    composer: Composer | None
    """None if the replies are all there is to be, and only grading is left."""

    def jobs(self, unit: list[Entry]) -> list[Job]:
        return [(entry, trial) for entry in unit for trial in range(self.trials)]

    def result(self, job: Job) -> Result:
        return self.folder.history.result(*job, self.judging.grading)

    def needs_reply(self, job: Job) -> bool:
        if self.composer is None:
            return False
        reply = self.folder.history.replies.get(job[0].reply_key(job[1]))
        return is_due(reply, self.composer.party.model.max_output_tokens)

    def needs_work(self, job: Job) -> bool:
        if self.needs_reply(job):
            return True
        result = self.result(job)
        return result.reply_at is not None and result.outcome in ("pending", "unjudged")

    def unanswered(self) -> Iterator[Question]:
        return (e.question for unit in self.units for e in unit if any(map(self.needs_reply, self.jobs([e]))))

    def results(self) -> RunResults:
        entries = {entry.question.id: entry for unit in self.units for entry in unit}
        return assemble(self.folder.path, self.manifest, self.folder.history, entries, None)


class Enrolment:
    """Keys the selected questions against what the folder holds, and then writes them into it."""

    def __init__(
        self,
        folder: RunFolder,
        identity: Identity,
        selection: Selection,
        judging: Judging,
        digests: Mapping[Source, str],
    ) -> None:
        check_continues(identity, folder.path)  # Again, now that no other process can change it.
        self._folder, self._identity, self._selection, self._judging = folder, identity, selection, judging
        self._digests = digests
        self._stored = {row["id"]: (row["request"], video_digests(row)) for row in read_rows(folder.path)}
        if self._stored and not any(question.id in self._stored for question in selection.dataset.questions):
            raise UsageError(f"{folder.path} holds a run on other questions. Choose another --out.")
        self.manifest = identity.manifest(folder.path, selection.origin, selection.dataset.layout)
        settings = identity.digest
        self.units = [[self._entry(settings, question) for question in unit] for unit in selection.units]

    def commit(self, run: Run, config: Config, deviations: list[str], notify: Callable[[str], None]) -> None:
        entries = [entry for unit in self.units for entry in unit]
        self._report_changes(entries, config, notify)
        prompt = self._judging.task.prompt
        rows = (to_row(entry, prompt(entry.question), self._videos(entry.question)) for entry in entries)
        self._folder.describe(self.manifest, rows)
        model = run.composer.party if run.composer else None
        invocation: InvocationRecord = {
            "type": "invocation",
            "time": time.time(),
            "version": __version__,
            "selected": [entry.question.id for entry in entries],
            "population": self._selection.population,
            "seed": config.seed,
            "trials": run.trials,
            "grading": self._judging.grading,
            "max_output_tokens": self._identity.max_output_tokens,
            "base_urls": self._identity.base_urls,
            "quota": model.quota if model else {},
            "prices": {
                party.role: party.tariff.rates if party.tariff else None
                for party in (model, self._judging.judge)
                if party
            },
            "budget": config.budget,
            "deviations": deviations,
            "notes": self._selection.dataset.notes,
        }
        self._folder.record(invocation)

    def _videos(self, question: Question) -> list[str | None]:
        """A video that has gone missing keeps its last digest, so that its paid replies still count."""
        now = [self._digests.get(clip.source) for clip in question.clips]
        if None in now and len(before := self._stored.get(question.id, ("", []))[1]) == len(now):
            return [new or old or None for new, old in zip(now, before, strict=True)]
        return now

    def _entry(self, settings: str, question: Question) -> Entry:
        clips = [
            (video, clip.source.fps, clip.start, clip.end, clip.label)
            for video, clip in zip(self._videos(question), question.clips, strict=True)
        ]
        request = digest(
            settings, question.id, self._judging.task.prompt(question), clips, question.subtitles
        )
        return Entry(question, request, digest(question.text, question.answer, length=8))

    def _report_changes(self, entries: list[Entry], config: Config, notify: Callable[[str], None]) -> None:
        history = self._folder.history
        changed = [
            entry.question.id
            for entry in entries
            if (stored := self._stored.get(entry.question.id))
            and stored[0] != entry.request
            and Entry(entry.question, stored[0], "").reply_key(0) in history.replies
        ]
        if changed:
            notify(
                f"The text or video of {counted(len(changed), 'answered question')} has changed (such as "
                f"{changed[0]}). They are asked again; the old replies stay in the journal."
            )
        if history.invocation and history.invocation["base_urls"] != self._identity.base_urls:
            before, now = ", ".join(history.invocation["base_urls"]), ", ".join(self._identity.base_urls)
            notify(f"Continuing at {now}; earlier replies came from {before}.")
        if config.budget is not None and history.spend.unpriced:
            notify(
                f"{counted(history.spend.unpriced, 'earlier request')} in this folder had no known price, "
                "and the budget cannot count them."
            )
        for warning in history.warnings:
            notify(warning)
