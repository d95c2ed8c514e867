"""The task that a benchmark's TOML file declares."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar
from urllib.parse import unquote

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.framing import FrameRule, VideoRule
from asynceval.core.layout import Breakdown, Layout
from asynceval.core.question import Question, Source
from asynceval.core.request import Image, Part, Text, Video
from asynceval.core.results import PassMark
from asynceval.core.text import printable
from asynceval.scoring.layouts import with_default_metrics
from asynceval.tasks.answers import GRADER, Answers, grader_named
from asynceval.tasks.base import Dataset, Release
from asynceval.tasks.declaration import Declaration, Frames, mistakes, read_declaration, unknown, values_named
from asynceval.tasks.files import IMAGE_SUFFIXES, VideoFinder, matching_files, source_finder
from asynceval.tasks.graded import GradedTask
from asynceval.tasks.grading import GradingOptions
from asynceval.tasks.prompts import (
    CHOICE_TEMPLATES,
    SPARE_TEMPLATES,
    SUBTITLES,
    TEMPLATES,
    check_template,
    fill,
)
from asynceval.tasks.reading import IMAGE, Label, QuestionReader, as_label
from asynceval.tasks.subtitle_files import read_subtitles
from asynceval.tasks.subtitles import Cue, spoken, srt_cues, timeline
from asynceval.tasks.tables import Columns, Problems, Row
from asynceval.tasks.tables.patterns import Derived, columns_in

_ON_THE_HUB = re.compile(r"^https://huggingface\.co/datasets/[^/]+/[^/]+/(?:resolve|blob)/[^/]+/")


class SubtitleOptions(GradingOptions):
    subtitles: bool = False


class Declared(GradedTask):
    """`declare` makes a subclass for each file. One whose layout is particular overrides `rows`."""

    path: ClassVar[Path]
    declaration: ClassVar[Declaration]
    file_notes: ClassVar[list[str]]

    def __init__(self, options: Mapping[str, Any], templates: Mapping[str, Path]) -> None:
        declared = self.declaration
        grading = declared.model_dump(include={"scale", "tolerance"}, exclude_none=True)
        self._check("scale or tolerance", lambda: GradingOptions.parse(grading))
        super().__init__(grading | dict(options), templates)
        self.notes += self.file_notes
        self._subtitled = getattr(self.options, "subtitles", False)
        self._grader = declared.grader and self._check(
            "grader", lambda: grader_named(declared.grader or "", self.graders)
        )
        for key, metric in declared.metrics.items():
            if "grader" in metric and metric["grader"] not in self.graders:
                raise mistakes(
                    self.path, unknown(f"metrics.{key}.grader", metric["grader"], "grader", self.graders)
                )
        if mark := declared.pass_mark:
            self.pass_mark = str(self._check("pass_mark", lambda: PassMark.parse(mark, self.scale)))
        if not declared.release:
            self.default_data = self.path.parent

    def _check(self, key: str, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except (UsageError, ValueError) as error:
            raise mistakes(self.path, f"{key}: {str(error).replace('Task option ', '')}") from None

    @property
    def release(self) -> Release | None:
        if not (hub := self.declaration.release):
            return None
        subtitles = [hub.subtitles] if hub.subtitles and self._subtitled else []
        return Release(
            repositories=tuple(hub.repositories),
            questions=(tuple(self.declaration.files), *subtitles),
            archives=tuple(hub.archives),
            within=self._within,
        )

    def _within(self, usual: str) -> str:
        """Where a row names the folder, other folders may hold other videos of the same name."""
        path = PurePosixPath(usual)
        fixed = any(path.parent.name in pattern.split("/") for pattern in self.declaration.columns.video)
        return "" if fixed or path.parent.name in path.name else f"/{path.parent.name}/"

    def load(self, data: Path) -> Dataset:
        declared, problems = self.declaration, Problems()
        root, files = matching_files(data, declared.files)
        derived = self._derived()
        videos, local = VideoFinder(root, problems.notes), source_finder(root)
        subtitle_files: dict[str, str] = {}

        def video_at(written: str) -> Source:
            found = local(written) if not declared.release else None
            return (
                found if found and Path(found.path).exists() else videos.find(written, self._within(written))
            )

        def rows() -> Iterator[Row]:
            for row in (row for path in files for row in self.rows(path, self._columns(), problems)):
                row = derived.add_to(row)
                if not any(
                    row.optional(f"out {name}") in values for name, values in declared.leave_out.items()
                ):
                    if isinstance(video := row.cells.get("video"), str) and _ON_THE_HUB.match(video):
                        row.cells["video"] = unquote(_ON_THE_HUB.sub("", video))
                    if self._subtitled:
                        subtitle_files[row.optional_name("video")] = row.optional_name("subtitles")
                    yield row

        reader = QuestionReader(
            problems,
            Answers(
                graders=self.graders,
                grader=self._grader,
                form=declared.answer_format,
                published=bool(declared.release),
            ),
            video_at=video_at,
            image_at=source_finder(root, IMAGE_SUFFIXES),
            labels=self._labels,
            placeholders=self.placeholders,
            takes_links=self.takes_links and not declared.release,
            cache_dir=self.cache_dir,
            several_files=len(files) > 1,
        )
        questions = reader.read(rows())
        self.settle(problems, len(questions))
        if not questions:
            raise UsageError(
                f"{self.path.name} leaves out every row of {data}. Check --data and `leave_out`."
            )
        if self._subtitled:
            names = {video_at(video): name for video, name in subtitle_files.items()}
            questions = self._with_subtitles(questions, root, names, problems.notes)
        self._check_unmet(derived, problems.notes)
        if not declared.release:
            problems.notes += self._values_unmet(questions)
        layout = self._layout(reader.tag_values)
        self._check("metrics", lambda: with_default_metrics(layout, questions))
        return Dataset(questions=questions, layout=layout, notes=problems.notes)

    def _columns(self) -> Columns:
        first, *others = (columns_in(pattern)[0] for pattern in self.declaration.columns.question)
        used = [
            name for patterns in self._derived().patterns.values() for p in patterns for name in columns_in(p)
        ]
        return Columns(
            ("question",),
            [name for name in used if name not in (first, *others)],
            {"question": [first, *others]},
            {} if others else {"question": first},
            f"Check columns.question in {self.path.name}.",
        )

    def _derived(self) -> Derived:
        declared = self.declaration
        ours = {"image": IMAGE, "grader": GRADER}
        patterns = {ours.get(name, name): patterns for name, patterns in declared.columns}
        patterns |= {f"tag {name}": tag.column for name, tag in declared.breakdowns.items()}
        patterns |= {f"out {name}": [name] for name in declared.leave_out}
        stated = declared.columns.model_fields_set & {"id", "video"}
        return Derived(patterns, [*stated, *["answer"] * (declared.answer_format != "none")])

    def _labels(self, row: Row) -> Iterator[tuple[str, Label]]:
        for name, tag in self.declaration.breakdowns.items():
            label = as_label(row.cells.get(f"tag {name}"))
            values = [label] if isinstance(label, str) else label
            yield name, tuple(tag.names.get(value, value) for value in values if value)

    def _check_unmet(self, derived: Derived, notes: list[str]) -> None:
        """A release has mirrors and copies, and not all of them have every column."""
        declared = self.declaration
        keys = {f"tag {name}": f"breakdowns.{name}" for name in declared.breakdowns}
        if declared.release:
            if lacking := [name.removeprefix("tag ") for name in derived.unmet if name in keys]:
                notes.append(f"This copy lacks the columns for the breakdowns by {', '.join(lacking)}.")
            return
        keys |= {f"out {name}": f"leave_out.{name}" for name in declared.leave_out}
        stated = declared.columns.model_fields_set
        keys |= {name: f"columns.{key}" for name in derived.patterns if (key := name.split()[0]) in stated}
        if unmet := [name for name in derived.unmet if name in keys and derived.patterns[name]]:
            raise mistakes(self.path, *(f"{keys[name]}: {derived.lacking(name)}" for name in unmet))

    def _values_unmet(self, questions: Sequence[Question]) -> Iterator[str]:
        """Not an error, since the data may be a part of the benchmark."""
        for key, tag, values in values_named(self.declaration):
            found = {value for question in questions for value in question.tag_values(tag)}
            if lacking := [value for value in values if value not in found]:
                yield printable(
                    f"{self.path.name}, {key}: no question's {tag} is {' or '.join(map(repr, lacking))}."
                    + did_you_mean(lacking[0], found)
                )

    def _layout(self, tags: Mapping[str, object]) -> Layout:
        declared = self.declaration
        layout: Layout = {"title": declared.title + " with subtitles" * self._subtitled, "breakdowns": []}
        for name, tag in declared.breakdowns.items():
            breakdown: Breakdown = {"tag": name, "title": tag.title or name.replace("_", " ").capitalize()}
            if order := tag.values or list(dict.fromkeys(tag.names.values())):
                breakdown["values"] = order
            layout["breakdowns"] += [breakdown] * (name in tags)
        stated = declared.model_fields_set & {"metrics", "headline", "published", "source", "submission"}
        layout.update(declared.model_dump(include=stated))  # type: ignore[typeddict-item]
        return layout

    def _with_subtitles(
        self, questions: list[Question], root: Path, files: Mapping[Source, str], notes: list[str]
    ) -> list[Question]:
        paths = {source: PurePosixPath(name) for source, name in files.items()}
        folder = str(next(iter(paths.values())).parent)
        texts = read_subtitles(root, folder, {path.name for path in paths.values()}, notes)
        timelines = {name: timeline(self.cues(name, text)) for name, text in texts}
        by_video = {source: timelines.get(path.name, ()) for source, path in paths.items()}
        return [
            replace(one, subtitles=by_video.get(one.clips[0].source, ())) if one.clips else one
            for one in questions
        ]

    def cues(self, name: str, text: str) -> list[Cue]:
        return srt_cues(text)

    def arrange(self, question: Question, views: Sequence[Sequence[Image | Video]]) -> list[Part]:
        parts = super().arrange(question, views)
        if lines := spoken(question.subtitles, views):
            parts.append(Text(fill(self.templates["subtitles"], subtitles=lines)))
        return parts


def declare(path: Path, base: type[Declared] = Declared) -> type[Declared]:
    notes: list[str] = []
    declared = read_declaration(path, notes)
    frames, video = declared.frames or Frames(), declared.video
    attributes = {
        "path": path,
        "declaration": declared,
        "file_notes": notes,
        "description": ": ".join(filter(None, [declared.title, declared.description])),
        "checked": declared.checked,
        "deviations": tuple(declared.deviations),
        "frame_rule": FrameRule(**dict(frames)),
        "video_rule": VideoRule(
            max_side=video.max_side, audio=video.sound != "removed", as_is=not video.max_side
        ),
        "native_video": video.native,
        "needs_sound": video.sound == "needed",
        "strata": tuple(declared.stratify),
        "has_protocol": declared.frames is not None,
        "default_templates": _templates(path, declared, base),
        "options_type": SubtitleOptions if declared.columns.subtitles else GradingOptions,
    }
    return type(base.__name__, (base,), attributes)


def _templates(path: Path, declared: Declaration, base: type[Declared]) -> dict[str, str]:
    templates = dict(CHOICE_TEMPLATES if declared.grader == "choice" else base.default_templates)
    templates |= {"subtitles": SUBTITLES} if declared.columns.subtitles else {}
    known = TEMPLATES | SPARE_TEMPLATES | templates
    for name, text in declared.prompts.items():
        if name not in known:
            raise mistakes(path, unknown("prompts", name, "prompt", known))
        templates[name] = text.strip()
        check_template(name, text, known[name], f"{path}, prompts.{name}")
    return templates
