"""From rows with our column names to questions. `custom` and declared benchmarks both end here."""

from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from pathlib import Path

from asynceval.core.links import link_scheme
from asynceval.core.question import Clip, Question, Source
from asynceval.tasks.answers import Answers
from asynceval.tasks.files import is_video, stored_image
from asynceval.tasks.prompts import check_placeholders
from asynceval.tasks.tables import Problems, Row
from asynceval.tasks.tables.patterns import find_cell
from asynceval.tasks.tables.values import PLACEHOLDERS, Damaged, as_list, as_text, shown

Label = str | tuple[str, ...]
MAX_BREAKDOWN_VALUES = 50
IMAGE = "image source"
"""The cell that holds them, under a name that no header gives."""


class QuestionReader:
    """Questions share their equal tags and clips, which keeps a long file lean."""

    def __init__(
        self,
        problems: Problems,
        answers: Answers,
        *,
        video_at: Callable[[str], Source],
        image_at: Callable[[str], Source],
        labels: Callable[[Row], Iterable[tuple[str, Label]]],
        placeholders: Collection[str],
        several_files: bool,
        takes_links: bool,
        cache_dir: Path | None,
    ) -> None:
        self._problems = problems
        self._answers = answers
        self._video_at = video_at
        self._image_at = image_at
        self._labels = labels
        self._placeholders = placeholders
        self._several_files = several_files
        self._takes_links = takes_links
        self._cache_dir = cache_dir
        self._shared_tags = lru_cache(4096)(self._tags)
        self._shared_clips = lru_cache(4096)(self._clips)
        self._has_ids: bool | None = None
        self._seen: dict[str, int] = {}
        self.tag_values: dict[str, set[str]] = {}
        """Of each tag, its values up to one more than a breakdown may have."""

    def read(self, rows: Iterable[Row]) -> list[Question]:
        """Those of the sound rows. The caller settles the problems of the others."""
        questions, columns, letters, answered = [], set[str](), set[str](), False
        doubtful: list[tuple[Row, Question]] = []
        for row in rows:
            question = self._question(row)
            answered = answered or bool(question.answer) or "answer" in row.failed
            if self._placeholders:
                columns.update(row.cells, question.fields or ())
            if row.failed:
                continue
            questions.append(question)
            letters.update(question.options or ())
            if not question.answer or (
                len(question.answer) == 1 and not (question.options or question.grader)
            ):
                doubtful.append((row, question))
        for row, question in doubtful:
            if question.answer in letters:
                row.fail(
                    "answer",
                    f"is the letter {question.answer}, but the row has no options. Add them or, if the "
                    "question is open-ended, add --task-option grader=judge-score.",
                )
            elif answered and not question.answer:
                row.text("answer")
        if questions:
            check_placeholders(self._placeholders, [name for name in columns if " " not in name])
            if not answered:
                self._problems.notes.append("No question has an answer, so replies are kept but not scored.")
        refused = {question.id for row, question in doubtful if row.failed}
        return [question for question in questions if question.id not in refused]

    def _question(self, row: Row) -> Question:
        name = row.claim("id", self._id(row), self._seen)
        text, options, grader, golds = self._answers.read(row)
        labels, cells = tuple(self._labels(row)), row.cells
        return Question(
            id=name,
            text=text,
            answer=golds[0] if golds else "",
            alternatives=tuple(golds[1:]),
            options=options,
            grader=grader,
            clips=self._read_clips(row) if "video" in cells or "start" in cells or "end" in cells else (),
            images=self._read_images(row) if cells.get(IMAGE) is not None else (),
            group=row.optional_name("group") or None if "group" in cells else None,
            tags=self._shared_tags(labels),
            fields=self._fields(row, dict(labels)) if self._placeholders else None,
        )

    def _id(self, row: Row) -> str:
        """A file gives every row an id, or none."""
        if self._has_ids is None:
            self._has_ids = "id" in row.cells
        if self._has_ids or "id" in row.cells:
            return row.name("id")
        place = "-".join(row.keys) if row.keyed else str(row.position + 1)
        return f"{row.origin.path.stem}-{place}" if self._several_files else place

    def _fields(self, row: Row, labels: dict[str, Label]) -> dict[str, str]:
        fields = {}
        for name in sorted(self._placeholders):
            try:
                cell = labels[name] if name in labels else find_cell(row, name)
            except KeyError:
                continue
            fields[name] = label if isinstance(label := as_label(cell), str) else ", ".join(label)
        return fields

    def _tags(self, labels: tuple[tuple[str, Label], ...]) -> dict[str, Label] | None:
        tags: dict[str, Label] = {}
        for tag, label in labels:
            if label:
                written = [label] if isinstance(label, str) else label
                spelt = tuple(dict.fromkeys(self._problems.one_spelling(tag, value) for value in written))
                tags[tag] = spelt if len(spelt) > 1 else spelt[0]
                if len(values := self.tag_values.setdefault(tag, set())) <= MAX_BREAKDOWN_VALUES:
                    values.update(spelt)
        return tags or None

    def _clips(self, paths: tuple[str, ...], start: float | None, end: float | None) -> tuple[Clip, ...]:
        return tuple(
            Clip(Source(path) if link_scheme(path) else self._video_at(path), start, end) for path in paths
        )

    def _read_clips(self, row: Row) -> tuple[Clip, ...]:
        paths = _paths(row, "video", row.items("video"), links=self._takes_links)
        if len(paths) == 1 and "," in paths[0]:
            parts = [part.strip() for part in paths[0].split(",")]
            paths = parts if all(map(is_video, parts)) else paths
        start, end = row.window("start", "end")
        if not paths and (start or end):
            row.fail(
                "video", "is empty, though the row has a start or an end. Name the video, or clear them."
            )
        return self._shared_clips(tuple(paths), start, end)

    def _read_images(self, row: Row) -> tuple[Source, ...]:
        cell, images = row.cells[IMAGE], []
        items: list[object] = row.read(IMAGE, as_list, []) if isinstance(cell, str | list) else [cell]
        for item in items:
            # Hugging Face's tables hold an image as {"bytes": ..., "path": ...}.
            image = item.get("bytes") or item.get("path") if isinstance(item, dict) else item
            if isinstance(image, bytes):
                images.append(stored_image(image, self._cache_dir))
            else:
                images += map(self._image_at, _paths(row, IMAGE, [str(as_label(image))]))
        return tuple(images)


def _paths(row: Row, column: str, written: list[str], *, links: bool = False) -> list[str]:
    paths = [path for path in written if path.lower() not in PLACEHOLDERS]
    for path in paths:
        if link_scheme(path) and not links:
            fetched = " Or add --input video, for a host that fetches it." if column == "video" else ""
            row.fail(column, f"is a web address. Download the file, and give its path.{fetched}")
        elif "\0" in path or "\t" in path or "\r" in path:
            row.fail(column, f"{shown(path)} holds a control character. Write \\ in a path as /.")
    return paths


def as_label(cell: object) -> Label:
    """A column that we only carry along never stops a run. A list, even as text, is several values."""
    if isinstance(cell, str):
        if not (cell.endswith("]") and cell.startswith(("['", '["', "[]"))):
            return as_text(cell)
        cell = as_list(cell)
    if isinstance(cell, list | tuple):
        labels = [as_label(item) for item in cell]
        return tuple(
            text for label in labels for text in ([label] if isinstance(label, str) else label) if text
        )
    return "" if isinstance(cell, dict | bytes | Damaged) else as_text(cell)
