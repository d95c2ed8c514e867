"""The user's own questions, from a table in any format (docs/custom-data.md)."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from asynceval.core.errors import UsageError
from asynceval.core.layout import Breakdown
from asynceval.core.question import Question
from asynceval.core.text import counted
from asynceval.tasks.answers import GRADER, AnswerFormat, Answers, grader_named
from asynceval.tasks.base import Dataset
from asynceval.tasks.files import IMAGE_SUFFIXES, absolute, is_video, question_files, source_finder
from asynceval.tasks.graded import GradedTask
from asynceval.tasks.grading import GradingOptions
from asynceval.tasks.options import reading
from asynceval.tasks.reading import IMAGE, MAX_BREAKDOWN_VALUES, Label, QuestionReader, as_label
from asynceval.tasks.tables import Columns, Problems, Row
from asynceval.tasks.tables.header import column_name
from asynceval.tasks.tables.patterns import Derived, columns_in, find_cell, is_pattern
from asynceval.tasks.tables.values import as_list, shown

BY_NAME = ("id", "question", "answer", "options", "video", "start", "end", "group")
"""The columns that their name is enough for. A column called `image` or `grader` may well be a label."""
ALIASES = {
    "id": ("qid", "question_id"),
    "answer": ("gold", "correct_answer"),
    "options": ("choices", "candidates"),
    "video": ("videos", "video_path", "video_file"),
    "start": ("start_time", "start_seconds", "video_start"),
    "end": ("end_time", "end_seconds", "video_end"),
}
MAX_EXAMPLES = 100
ROWS_SEARCHED_FOR_MEDIA = 200
_ABOUT_VIDEO = re.compile(r"vid|clip|movie|film|file|path|^key\d$")
_IMAGE_COLUMN = re.compile(r"(image|img|picture|photo)s?(_?(path|file|name|file_?name)s?)?")


class Options(GradingOptions):
    id_column: str | None = reading()
    question_column: str | None = reading()
    answer_column: str | None = reading()
    options_column: str | None = reading()
    video_column: str | None = reading()
    image_column: str | None = reading()
    start_column: str | None = reading()
    end_column: str | None = reading()
    group_column: str | None = reading()
    grader_column: str | None = reading()
    option_columns: tuple[str, ...] | str = reading(())
    """A column for each option, in order: a list, or names between commas."""
    option_separator: str | None = reading()
    answer_format: AnswerFormat = reading("auto")
    grader: str | None = reading()
    files: str | None = reading()
    """A glob pattern for the tables in the data's folder, if there are several."""
    examples: str | None = reading()
    """A table of few-shot examples, beside the questions."""


class Custom(GradedTask):
    description = "Your own questions, from CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
    has_protocol = False
    options_type = Options
    options: Options

    def __init__(self, options: Mapping[str, Any], templates: Mapping[str, Path]) -> None:
        super().__init__(options, templates)
        if self.options.examples:  # With and without examples are two runs.
            self.request_options["examples"] = Path(self.options.examples).name
        try:
            self.grader = grader_named(self.options.grader, self.graders) if self.options.grader else None
        except ValueError as error:
            raise UsageError(f"Task option 'grader': {error}") from None

    def load(self, data: Path) -> Dataset:
        pattern = self.options.files
        root, files = question_files(data, *([pattern] if pattern else ["questions.*", "*"]))
        shots = absolute(root / self.options.examples) if self.options.examples else None
        files = [path for path in files if path != shots] or files
        if len(files) > 1 and not pattern:
            raise UsageError(
                f"{root} holds several tables ({', '.join(path.name for path in files[:10])}). Point --data "
                "at one of them, or read them as one with --task-option 'files=*'."
            )
        table = _Table(self, root, files)
        questions, notes = table.questions, table.problems.notes + table.notes()
        if shots:
            shots = shots if shots.exists() else absolute(self.options.examples or "")
            questions = _with_examples(questions, _Table(self, shots.parent, [shots]), shots, notes)
            self.left_out = len(table.problems.bad_rows)  # Not the examples'.
        breakdowns: list[Breakdown] = [
            {"tag": tag, "title": tag.replace("_", " ").capitalize()}
            for tag, values in sorted(table.tag_values.items())
            if len(values) <= MAX_BREAKDOWN_VALUES
        ]
        title = files[0].stem if len(files) == 1 else root.name
        return Dataset(questions=questions, layout={"title": title, "breakdowns": breakdowns}, notes=notes)


class _Table:
    """Works out what the columns of the user's files are, and reads them."""

    def __init__(self, task: Custom, root: Path, files: Sequence[Path]) -> None:
        options = task.options
        self.problems = Problems()
        self._video_at = source_finder(root)
        self._several_files = len(files) > 1
        self._placeholders = task.placeholders
        self._tag_columns: dict[tuple[str, ...], list[str]] = {}
        listed = options.option_columns
        self._answers = Answers(
            graders=task.graders,
            grader=task.grader,
            form=options.answer_format,
            option_columns=[
                column_name(n) for n in (listed.split(",") if isinstance(listed, str) else listed)
            ],
            option_separator=options.option_separator,
        )
        self._columns, self._patterns = _mapping(options)
        reader = QuestionReader(
            self.problems,
            self._answers,
            video_at=self._video_at,
            image_at=source_finder(root, IMAGE_SUFFIXES),
            labels=self._labels,
            placeholders=task.placeholders,
            several_files=self._several_files,
            takes_links=task.takes_links,
            cache_dir=task.cache_dir,
        )
        rows = (row for path in files for row in task.rows(path, self._columns, self.problems))
        first = list(islice(rows, ROWS_SEARCHED_FOR_MEDIA))
        self._find_media(first)
        self._derived = Derived(self._patterns)
        self.questions = reader.read(map(self._derived.add_to, chain(first, rows)))
        self.tag_values = reader.tag_values
        if self._tag_columns:
            self._check_named_columns(files[0])
        task.settle(self.problems, len(self.questions))

    def _find_media(self, rows: list[Row]) -> None:
        """Takes a column whose name suggests videos or images for them, if its cells bear that out."""
        names = {ours: column_name(name) for row in rows for ours, name in row.origin.headings.items()}
        keys = {f"key{depth}" for row in rows for depth in range(1, len(row.keys) + 1)}
        for name in [*names.values(), *sorted(keys)]:
            cells = (cell for row in rows for cell in _cells(row, name))
            unused = name in names and IMAGE not in self._patterns  # Not with video_column=image.
            if unused and _IMAGE_COLUMN.fullmatch(name) and any(map(_is_image, cells)):
                self._patterns[IMAGE] = [name]
            elif "video" in {*names, *self._patterns, *self._columns.chosen} or not _ABOUT_VIDEO.search(name):
                continue
            elif name in ("video", *ALIASES["video"]) or any(map(self._is_video_here, cells)):
                self._patterns["video"] = [name]
                self.problems.notes.append(f"The videos are taken from '{name}'.")

    def _is_video_here(self, cell: object) -> bool:
        text = as_label(cell)
        path = self._video_at(text).path if isinstance(text, str) and text.isprintable() and text else ""
        return is_video(path) and os.path.isfile(path)  # noqa: PTH113 (Path raises on a name that is too long)

    def _labels(self, row: Row) -> Iterator[tuple[str, Label]]:
        if (shape := tuple(row.cells)) not in self._tag_columns:
            spent = [*self._patterns.get(IMAGE, ()), *self._patterns.get("answer", ())]
            used = {*BY_NAME, IMAGE, GRADER, *self._answers.spread(shape), *chain(*map(columns_in, spent))}
            self._tag_columns[shape] = sorted(set(shape) - used)
        if self._several_files and "file" not in row.cells:
            yield "file", row.origin.path.stem
        for name in self._tag_columns[shape]:
            yield name, as_label(row.cells[name])

    @property
    def _met(self) -> set[str]:
        return {name for shape in self._tag_columns for name in shape}

    def _check_named_columns(self, path: Path) -> None:
        fix = "Check the task options that name columns."
        sought = {**self._columns.chosen, **{name: name for name in self._answers.option_columns}}
        if unmet := [theirs for name, theirs in sought.items() if name not in self._met]:
            raise UsageError(f"{path} has no column {' or '.join(map(shown, unmet))}. {fix}")
        for name in self._derived.unmet:
            if self._patterns[name]:
                raise UsageError(f"{path}: {name.split()[0]}_column {self._derived.lacking(name)} {fix}")

    def notes(self) -> list[str]:
        notes = []
        absent = [name for name in BY_NAME if name not in self._met and name != "answer"]
        for tag, values in sorted(self.tag_values.items()):
            meant = difflib.get_close_matches(tag, absent, n=1, cutoff=0.75)
            if "video" in absent and any(map(is_video, values)):
                meant = ["video"]
            if tag == "grader" and GRADER not in self._patterns and values <= set(self._answers.graders):
                meant = ["grader"]
            if meant:
                notes.append(
                    f"The column '{tag}' is only a label. If it is the {meant[0]} column, add "
                    f"--task-option {meant[0]}_column={tag}."
                )
            elif len(values) > MAX_BREAKDOWN_VALUES and tag not in self._placeholders:
                notes.append(
                    f"The column '{tag}' has over {MAX_BREAKDOWN_VALUES} values, so it is no breakdown."
                )
        unseen = sum(not (question.clips or question.images) for question in self.questions)
        if unseen == len(self.questions):
            notes.append("No question has a video or an image, so all are asked as text only.")
        elif unseen:
            notes.append(f"{counted(unseen, 'question')} without a video will be asked as text only.")
        return notes


def _mapping(options: Options) -> tuple[Columns, dict[str, list[str]]]:
    """The columns that only need renaming, and the patterns of those that are made from others."""
    chosen: dict[str, str] = {}
    patterns: dict[str, list[str]] = {}
    for name in (*BY_NAME, IMAGE, GRADER):
        if not (theirs := getattr(options, f"{name.split()[0]}_column")):
            continue
        taken = column_name(theirs) in map(column_name, chosen.values())
        if name not in BY_NAME or is_pattern(theirs) or taken:
            patterns[name] = [theirs]
            if name in ("question", "answer"):
                chosen[name] = columns_in(theirs)[0]
        else:
            chosen[name] = theirs
    in_gold = {name for pattern in patterns.get("answer", ()) for name in columns_in(pattern)}
    for edge in ("start", "end"):
        if in_gold & {edge, *ALIASES[edge]}:  # A window on the gold span would give it away.
            patterns.setdefault(edge, [])
    required = ["id"] * ("id" in chosen) + ["question"] + ["answer"] * (options.answer_format != "none")
    optional = [name for name in BY_NAME if name not in required and name not in patterns]
    fix = "Rename a column, or choose one with --task-option {column}_column=NAME."
    no_answers = {"answer": " If the file has none, add --task-option answer_format=none."}
    return Columns(required, optional, ALIASES, chosen, fix, no_answers), patterns


def _cells(row: Row, name: str) -> list[object]:
    try:
        cell = find_cell(row, name)
        return as_list(cell) if isinstance(cell, str | list) else [cell]
    except KeyError:
        return []


def _is_image(cell: object) -> bool:
    packed = isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell)
    return packed or str(as_label(cell)).lower().endswith(IMAGE_SUFFIXES)


def _with_examples(questions: list[Question], table: _Table, path: Path, notes: list[str]) -> list[Question]:
    examples = tuple(table.questions)
    if len(examples) > MAX_EXAMPLES or not examples[0].answer:
        raise UsageError(f"{path} must hold at most {MAX_EXAMPLES} examples, each with its answer.")
    notes += table.problems.notes

    def others(question: Question) -> tuple[Question, ...]:
        """A question is never shown its own answer."""
        asked = question.text, question.clips, question.images
        kept = tuple(one for one in examples if (one.text, one.clips, one.images) != asked)
        return examples if len(kept) == len(examples) else kept

    return [replace(question, examples=others(question)) for question in questions]
