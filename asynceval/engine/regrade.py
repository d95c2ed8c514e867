"""Grading without asking a model: a second judge on a stored run, or replies that were made elsewhere."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.reply import Cause
from asynceval.core.results import RunResults
from asynceval.core.settings import Config
from asynceval.core.text import counted, well_formed
from asynceval.engine.exchange import record_giving_up
from asynceval.engine.folders import Identity, place_runs
from asynceval.engine.judging import Judging
from asynceval.engine.order import first_questions
from asynceval.engine.run import Enrolment, Run
from asynceval.engine.runner import Runner
from asynceval.engine.selection import select
from asynceval.engine.study import base_urls
from asynceval.store import read_records, read_run
from asynceval.store.questions import from_row, read_rows
from asynceval.store.writing import open_folder
from asynceval.tasks import load_task
from asynceval.tasks.predictions import read_predictions


async def second_opinion(stored: RunResults, config: Config, runner: Runner) -> tuple[RunResults, RunResults]:
    """The run as graded by its own judge and by `config.judge`. The budget covers the second judge alone."""
    if config.judge is None:
        raise UsageError("Name the second judge with --judge PROVIDER/NAME.")
    path = stored.path
    task = load_task(config.task, config.task_options, config.templates)
    questions = [result.question for result in stored.results if result.trial == 0]
    in_order = [list(unit) for _, unit in groupby(questions, key=lambda question: question.unit)]
    units = first_questions(in_order, config.sample)
    judging = Judging.arrange(task, config, questions)
    assert judging.judge
    base_urls(judging.judge)
    if all(judging.grading.get(name) == stored.grading.get(name) for name in ("grader", "extraction")):
        raise UsageError(
            f"{path} was graded by this same judge and prompt. Name another --judge, or give a --template."
        )
    with open_folder(path) as folder:
        entries = {row["id"]: from_row(row) for row in read_rows(path)}
        chosen = [[entries[question.id] for question in unit] for unit in units]
        run = Run(folder, stored.manifest, chosen, stored.invocation["trials"], judging, None)
        folder.record({"type": "audit", "time": time.time(), "grading": judging.grading})
        others = folder.history.spend.total - _spent_by(path, judging.grading["grader"])
        await runner.work([run], config, spent=lambda: folder.history.spend.total - others, record_stop=False)
    size = sum(map(len, units)) * run.trials
    first, second = (
        replace(results, results=results.results[:size])
        for results in (read_run(path), read_run(path, judging.grading))
    )
    return first, replace(second, stop=runner.stops[0])


def read_replies(
    path: Path, columns: tuple[str | None, str | None], config: Config, notify: Callable[[str], None]
) -> dict[str, str]:
    """`columns` are those of the id and the reply, where the user named them."""
    options, notes = load_task(config.task, config.task_options).options, list[str]()
    replies = read_predictions(path, *columns, encoding=options.encoding, sheet=options.sheet, notes=notes)
    for note in notes:
        notify(note)
    return replies


async def grade_replies(replies: Mapping[str, str], name: str, config: Config, runner: Runner) -> RunResults:
    """Makes an ordinary run folder of them. A question with no reply is failed, not wrong."""
    task = load_task(config.task, config.task_options, config.templates)
    selection = select(task, config, runner.notify, videos=False)
    known = {question.id for question in selection.dataset.questions}
    if unknown := [question_id for question_id in replies if question_id not in known]:
        found = f"{counted(len(unknown), 'reply', 'replies')} match no question, such as {unknown[0]!r}"
        if len(unknown) == len(replies):
            raise UsageError(
                f"All {found}; ids look like {min(known)!r}. Check the task, --data and --id-column."
            )
        runner.notify(f"Leaving out what is not in the benchmark: {found}.")
    judging = Judging.arrange(task, config, selection.questions)
    if judging.judge:
        base_urls(judging.judge)
    identity = Identity(
        task=config.task,
        model=f"imported/{name}",
        label=name,
        settings={},
        base_urls=[],
        max_output_tokens=None,
    )
    [path] = place_runs([identity], selection.origin, config.out)
    with open_folder(path) as folder:
        enrolment = Enrolment(folder, identity, selection, judging, {})
        for entry in (entry for unit in enrolment.units for entry in unit):
            entry.request = digest(entry.request, well_formed(replies.get(entry.question.id, "\0")))
        run = Run(folder, enrolment.manifest, enrolment.units, 1, judging, None)
        deviations = ["The replies were made elsewhere, so what the model saw is not recorded."]
        enrolment.commit(run, config, deviations + judging.deviations(selection.questions), runner.notify)
        _journal_replies(run, replies)
        await runner.work([run], config)
        return run.results()


def _journal_replies(run: Run, replies: Mapping[str, str]) -> None:
    folder = run.folder
    for entry in (entry for unit in run.units for entry in unit):
        question, key = entry.question.id, entry.reply_key(0)
        if question not in replies:
            record_giving_up(folder, "model", question, key, Cause.REQUEST, "the file has no reply for it")
        elif key not in folder.history.replies:
            folder.record(
                {
                    "type": "reply",
                    "time": time.time(),
                    "attempt": None,
                    "key": key,
                    "question": question,
                    "serial": folder.history.next_number(),
                    "status": "answered" if replies[question].strip() else "empty",
                    "text": well_formed(replies[question]),
                }
            )


def _spent_by(path: Path, grader: str | None) -> float:
    spent: dict[int | None, float] = {}
    for record in read_records(path):
        if record["type"] == "attempt" and f":{grader}:" in record["key"]:
            spent[record["attempt"]] = record["reserved"] or 0.0
        elif record["type"] in ("verdict", "failure") and record["attempt"] in spent:
            cost = record.get("cost")
            spent[record["attempt"]] = spent[record["attempt"]] if cost is None else cost
    return sum(spent.values())
