"""The user's own questions, from a table in any format (docs/custom-data.md)."""

import difflib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Literal

import orjson

from asynceval.core.errors import UsageError
from asynceval.core.layout import Breakdown
from asynceval.core.question import Clip, Question, Source
from asynceval.core.text import counted
from asynceval.tasks.base import Dataset, Task
from asynceval.tasks.choices import (
    LETTERED,
    LETTERS,
    gold_at_index,
    gold_letter,
    lettered,
    letters_with_text,
    without_letters,
)
from asynceval.tasks.files import is_video, question_files, source_finder
from asynceval.tasks.options import TaskOptions, reading
from asynceval.tasks.tables import Columns, Problems, Row
from asynceval.tasks.tables.header import column_name
from asynceval.tasks.tables.values import PLACEHOLDERS, Damaged, as_text, plain, shown

REQUIRED = ("id", "question", "answer")
OPTIONAL = ("options", "video", "start", "end", "group")
ALIASES = {
    "id": ("qid", "question_id"),
    "answer": ("gold", "correct_answer"),
    "options": ("choices", "candidates"),
    "video": ("videos", "video_path", "video_file"),
    "start": ("start_time", "start_seconds", "video_start"),
    "end": ("end_time", "end_seconds", "video_end"),
}
MAX_BREAKDOWN_VALUES = 50
_OPTION_COLUMN = re.compile(r"(?:options?|choices?|opt)_?([a-w]|\d\d?)")


class Options(TaskOptions):
    id_column: str | None = reading()
    question_column: str | None = reading()
    answer_column: str | None = reading()
    options_column: str | None = reading()
    video_column: str | None = reading()
    start_column: str | None = reading()
    end_column: str | None = reading()
    group_column: str | None = reading()
    option_columns: tuple[str, ...] | str = reading(())
    """A column for each option, in order: a list, or names between commas."""
    option_separator: str | None = reading()
    answer_format: Literal["auto", "letter", "text", "index0", "index1"] = reading("auto")


class Custom(Task):
    description = "Your own questions, from CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
    has_protocol = False
    options_type = Options
    options: Options

    def load(self, data: Path) -> Dataset:
        root, files = question_files(data, "questions.*", "*")
        if len(files) > 1:
            names = ", ".join(path.name for path in files[:10])
            raise UsageError(f"{root} holds several tables ({names}). Point --data at one of them.")
        problems = Problems()
        reader = _Reader(self.options, source_finder(root), problems)
        questions = [reader.question(row) for row in self.rows(files[0], reader.columns, problems)]
        problems.check()
        if reader.unmet:
            names = " or ".join(map(shown, reader.unmet))
            raise UsageError(f"{files[0]} has no column {names}. Check the task options that name columns.")
        breakdowns: list[Breakdown] = [
            {"tag": tag, "title": tag.replace("_", " ").capitalize()}
            for tag, values in sorted(reader.tag_values.items())
            if len(values) <= MAX_BREAKDOWN_VALUES
        ]
        return Dataset(
            questions=questions,
            layout={"title": files[0].stem, "breakdowns": breakdowns},
            notes=problems.notes + reader.notes(questions),
        )


class _Reader:
    """Turns rows into questions. Rows share their equal tags and clips, which keeps a long file lean."""

    def __init__(self, options: Options, source_at: Callable[[str], Source], problems: Problems) -> None:
        self._problems = problems
        self._options = options
        self._source_at = source_at
        self._seen: dict[str, int] = {}
        self._shapes: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}
        self._shared_tags = lru_cache(4096)(self._tags)
        self._shared_clips = lru_cache(4096)(self._clips)
        self.tag_values: dict[str, set[str]] = {}

        chosen = {
            name: theirs for name in REQUIRED + OPTIONAL if (theirs := getattr(options, f"{name}_column"))
        }
        fix = "Rename a column, or choose one with --task-option {column}_column=NAME."
        self.columns = Columns(REQUIRED, OPTIONAL, ALIASES, chosen, fix)
        listed = options.option_columns
        self._listed = [
            column_name(name) for name in (listed.split(",") if isinstance(listed, str) else listed)
        ]

    @property
    def _met(self) -> set[str]:
        return {name for shape in self._shapes for name in shape}

    @property
    def unmet(self) -> list[str]:
        """The columns that the task's options name and no row has."""
        sought = {**self.columns.chosen, **{name: name for name in self._listed}}
        return [theirs for name, theirs in sought.items() if name not in self._met]

    def question(self, row: Row) -> Question:
        shape = tuple(row.cells)
        if shape not in self._shapes:
            spread = self._listed or _option_columns(shape)
            self._shapes[shape] = spread, sorted(set(shape) - {*REQUIRED, *OPTIONAL, *spread})
        spread, others = self._shapes[shape]
        name, text = row.claim("id", row.name("id"), self._seen), row.text("question")
        options = self._read_options(row, spread)
        return Question(
            id=name,
            text=text,
            answer=row.text("answer") if options is None else self._read_answer(row, options),
            options=options,
            clips=self._read_clips(row),
            group=row.optional_name("group") or None,
            tags=self._shared_tags(tuple((tag, _tag_text(row.cells[tag])) for tag in others)),
        )

    def notes(self, questions: list[Question]) -> list[str]:
        notes = []
        absent = [name for name in OPTIONAL if name not in self._met]
        for tag, values in sorted(self.tag_values.items()):
            meant = difflib.get_close_matches(tag, absent, n=1, cutoff=0.75)
            if "video" in absent and any(map(is_video, values)):
                meant = ["video"]
            if meant:
                notes.append(
                    f"The column '{tag}' is only a label. If it is the {meant[0]} column, add "
                    f"--task-option {meant[0]}_column={tag}."
                )
            elif len(values) > MAX_BREAKDOWN_VALUES:
                notes.append(
                    f"The column '{tag}' has over {MAX_BREAKDOWN_VALUES} values, so it is no breakdown."
                )
        if 0 < (unseen := sum(not question.clips for question in questions)) < len(questions):
            notes.append(f"{counted(unseen, 'question')} without a video will be asked as text only.")
        return notes

    def _tags(self, pairs: tuple[tuple[str, str], ...]) -> dict[str, str] | None:
        tags = {tag: self._problems.one_spelling(tag, value) for tag, value in pairs if value}
        for tag, value in tags.items():
            if len(values := self.tag_values.setdefault(tag, set())) <= MAX_BREAKDOWN_VALUES:
                values.add(value)
        return tags or None

    def _clips(self, paths: tuple[str, ...], start: float | None, end: float | None) -> tuple[Clip, ...]:
        return tuple(Clip(self._source_at(path), start, end) for path in paths)

    def _read_clips(self, row: Row) -> tuple[Clip, ...]:
        paths = [path for path in row.items("video") if path.lower() not in PLACEHOLDERS]
        if len(paths) == 1 and "," in paths[0]:
            parts = [part.strip() for part in paths[0].split(",")]
            paths = parts if all(map(is_video, parts)) else paths
        for path in paths:
            if path.startswith(("http://", "https://")):
                row.fail("video", "is a web address. Download the video, and give its path.")
            elif "\0" in path or "\t" in path or "\r" in path:
                row.fail("video", f"{shown(path)} holds a control character. Write \\ in a path as /.")
        start, end = row.window("start", "end")
        if not paths and (start or end):
            row.fail(
                "video", "is empty, though the row has a start or an end. Name the video, or clear them."
            )
        return self._shared_clips(tuple(paths), start, end)

    def _read_options(self, row: Row, spread: list[str]) -> dict[str, str] | None:
        cell = row.cells.get("options")
        if isinstance(cell, str) and cell.lstrip().startswith("{"):
            with suppress(orjson.JSONDecodeError):
                cell = orjson.loads(cell)
        texts: list[str]
        if isinstance(cell, dict):
            texts = row.read("options", lambda _: _by_letter(cell), [])
        else:
            texts = row.items("options", self._options.option_separator)
        if len(texts) == 1 and texts[0].lower() in PLACEHOLDERS:
            texts = []
        in_columns = [row.optional(column) for column in spread]
        if any(texts) and any(in_columns):
            row.fail(
                "options", f"is filled in, and so is a column such as '{spread[0]}'. Keep one of the two."
            )
        if any(texts):
            return lettered(row, "options", without_letters(texts))
        return lettered(row, spread[0], without_letters(in_columns)) if any(in_columns) else None

    def _read_answer(self, row: Row, options: Mapping[str, str]) -> str:
        form = self._options.answer_format
        if form == "letter":
            return gold_letter(row, "answer", options)
        if form in ("index0", "index1"):
            return gold_at_index(row, "answer", options, first=int(form[-1]))
        answer = row.text("answer")
        readings = set(letters_with_text(answer, options))
        if form == "auto":
            if (letter := plain(answer).strip("().:").upper()) in options:
                readings = {letter} if letter in readings else readings | {letter}
            elif (both := LETTERED.fullmatch(answer)) and not readings:
                readings = {both[1].upper()} & set(letters_with_text(both[2], options))
        if len(readings) == 1:
            return readings.pop()
        if readings:
            row.fail(
                "answer",
                f"{shown(answer)} could mean option {' or '.join(sorted(readings))}. Give letters with "
                "--task-option answer_format=letter, or texts with answer_format=text.",
            )
        elif len(options) > 1:
            hint = " For positions, add --task-option answer_format=index0 or index1." * answer.isdecimal()
            letters = ", ".join(options)
            row.fail("answer", f"{shown(answer)} is neither a letter ({letters}) nor an option's text.{hint}")
        return ""


def _option_columns(names: tuple[str, ...]) -> list[str]:
    """`option_a`, `choice1` and the like, or plain `A`, `B`, ..., in the options' order."""
    keyed = {found[1].zfill(2): name for name in names if (found := _OPTION_COLUMN.fullmatch(name))}
    if len(keyed) > 1:
        if not all(key[1].isalpha() for key in keyed):
            return [keyed[key] for key in sorted(keyed)]
        # A JSON row can leave an option out, and the later ones must keep their letters.
        return [keyed.get(f"0{letter}", "") for letter in LETTERS.lower() if f"0{letter}" <= max(keyed)]
    for series in (LETTERS.lower(), [f"a{number}" for number in range(len(LETTERS))]):
        if len(present := list(takewhile(names.__contains__, series))) > 1:
            return present
    return []


def _by_letter(options: Mapping[str, object]) -> list[str]:
    texts = {key.strip().upper(): as_text(text) for key, text in options.items()}
    if not set(texts) <= set(LETTERS):
        raise ValueError(f"must be a list, or an object whose keys are letters from A to {LETTERS[-1]}.")
    return [texts.get(letter, "") for letter in LETTERS]


def _tag_text(cell: object) -> str:
    """A column that we only carry along never stops a run."""
    if isinstance(cell, list):
        return ", ".join(map(_tag_text, cell))
    return "" if isinstance(cell, dict | bytes | Damaged) else as_text(cell)
