"""Plans that ask no model: a second judge on a stored run, and replies that were made elsewhere."""

import time
from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.reply import Cause
from asynceval.core.results import RunResults
from asynceval.core.settings import Config
from asynceval.core.text import counted, well_formed
from asynceval.engine.attempts import giving_up
from asynceval.engine.plan import RunPlan
from asynceval.engine.planning import Notify, Planner
from asynceval.engine.runner import Runner
from asynceval.engine.sample import first_questions
from asynceval.store import read_records, read_run
from asynceval.store.questions import from_row, read_rows
from asynceval.store.writing import open_folder
from asynceval.tasks.predictions import read_predictions


async def second_opinion(stored: RunResults, config: Config, runner: Runner) -> tuple[RunResults, RunResults]:
    """The run as graded by its own judge and by `config.judge`. The budget covers the second judge alone."""
    if config.judge is None:
        raise UsageError("Name the second judge with --judge PROVIDER/NAME.")
    path, planner = stored.path, Planner(runner.notify)
    task = planner.task(config.replace(models=()))
    in_order = [result.question for result in stored.results if result.trial == 0]
    units = first_questions(
        [list(unit) for _, unit in groupby(in_order, lambda one: one.unit)], config.sample
    )
    questions = [question for unit in units for question in unit]
    graders = planner.graders(task, questions, config)
    if (graders.record["grader"], config.extraction) == (
        stored.grading["grader"],
        stored.grading["extraction"],
    ):
        raise UsageError(
            f"{path} was graded by this same judge and prompt. Name another --judge, or give a --template."
        )
    entries = {row["id"]: from_row(row) for row in read_rows(path)}
    plan = RunPlan(
        path=path,
        manifest=stored.manifest,
        invocation=stored.invocation | {"budget": config.budget},
        task=task,
        entries=[entries[question.id] for question in questions],
        graders=graders,
        prompter=None,
        purpose="audit",
        uncounted=stored.spend.total - _spent_by(path, graders.judge_ids),
        earlier_requests={},
    )
    [second] = await runner.run([plan], config)
    size = len(questions) * stored.invocation["trials"]
    return read_run(path), replace(second, results=second.results[:size])


def import_replies(
    path: Path, columns: tuple[str | None, str | None], name: str, config: Config, notify: Notify
) -> RunPlan:
    """`columns` are those of the id and the reply, where the user named them.

    Journals the replies, and gives the plan that grades them. A question with none is failed, not wrong.
    """
    planner, notes = Planner(notify), list[str]()
    task = planner.task(config.replace(models=()))
    benchmark = planner.benchmark(task, config, videos=False)
    replies = read_predictions(
        path,
        *columns,
        questions=benchmark.selection.dataset.questions,
        encoding=task.options.encoding,
        sheet=task.options.sheet,
        notes=notes,
    )
    for note in notes:
        notify(note)
    known = {question.id for question in benchmark.selection.dataset.questions}
    if unknown := [question_id for question_id in replies if question_id not in known]:
        found = f"{counted(len(unknown), 'reply', 'replies')} match no question, such as {unknown[0]!r}"
        if len(unknown) == len(replies):
            raise UsageError(
                f"All {found}; ids look like {min(known)!r}. Check the task, --data and --id-column."
            )
        notify(f"Leaving out what is not in the benchmark: {found}.")
    deviations = ["The replies were made elsewhere, so what the model saw is not recorded."]
    plan = planner.plan(benchmark, config, f"imported/{name}", name, {}, deviations)
    texts = [well_formed(replies.get(entry.question.id, "\0")) for entry in plan.entries]
    entries = [
        replace(entry, request=digest(entry.request, text))
        for entry, text in zip(plan.entries, texts, strict=True)
    ]
    with open_folder(plan.path) as folder:
        for entry, text in zip(entries, texts, strict=True):
            question, key = entry.question.id, entry.reply_key(0)
            if question not in replies:
                folder.record(
                    giving_up("model", question, key, Cause.NOT_IMPORTED, "the file has no reply for it")
                )
            elif key not in folder.history.replies:
                folder.record(
                    {
                        "type": "reply",
                        "time": time.time(),
                        "attempt": None,
                        "key": key,
                        "question": question,
                        "serial": folder.history.next_number(),
                        "status": "answered" if text.strip() else "empty",
                        "text": text,
                    }
                )
    return replace(plan, entries=entries)


def _spent_by(path: Path, graders: Collection[str]) -> float:
    spent: dict[int | None, float] = {}
    for record in read_records(path):
        if record["type"] == "attempt" and any(f":{grader}:" in record["key"] for grader in graders):
            spent[record["attempt"]] = record["reserved"] or 0.0
        elif record["type"] in ("verdict", "failure") and record["attempt"] in spent:
            cost = record.get("cost")
            spent[record["attempt"]] = spent[record["attempt"]] if cost is None else cost
    return sum(spent.values())
