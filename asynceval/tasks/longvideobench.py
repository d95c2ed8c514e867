"""LongVideoBench (arXiv 2407.15754), validation split: long videos, with subtitles among the frames."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from asynceval.core.errors import UsageError
from asynceval.core.framing import FrameRule
from asynceval.core.layout import Layout
from asynceval.core.question import Clip, Question
from asynceval.core.request import Image, Part, Text, Video
from asynceval.tasks.base import Dataset, Release
from asynceval.tasks.choices import gold_at_index, lettered
from asynceval.tasks.files import VideoFinder, question_files
from asynceval.tasks.graded import GradedTask
from asynceval.tasks.options import TaskOptions
from asynceval.tasks.prompts import CHOICE_TEMPLATES
from asynceval.tasks.subtitle_files import read_subtitles
from asynceval.tasks.subtitles import Cue, Timeline, lines_at_frames, spoken, timeline
from asynceval.tasks.tables import Columns, Problems, Row
from asynceval.tasks.tables.values import as_seconds

OFFSET = "starting_timestamp_for_subtitles"
OPTIONS = tuple(f"option{number}" for number in range(5))
TAGS = ("question_category", "topic_category")
COLUMNS = Columns(
    ("id", "video_path", "question", "correct_choice", "duration_group", "question_category"),
    ("candidates", "subtitle_path", "duration", "video_id", OFFSET, *OPTIONS, *TAGS),
)
DURATIONS = {15: "8 to 15 s", 60: "15 to 60 s", 600: "3 to 10 min", 3600: "15 to 60 min"}
LAYOUT: Layout = {
    "title": "LongVideoBench",
    "breakdowns": [
        {"tag": "duration", "title": "Duration", "values": list(DURATIONS.values())},
        {"tag": "level", "title": "Level"},
        {"tag": "question_category", "title": "Question category"},
        {"tag": "topic_category", "title": "Topic"},
    ],
}


class Options(TaskOptions):
    subtitles: bool = True


class LongVideoBench(GradedTask):
    description = "LongVideoBench: 1,337 multiple-choice questions on subtitled videos of up to an hour"
    checked = "real rows"
    frame_rule = FrameRule(count=32, fps=1, max_side=720)
    strata = ("duration", "question_category")
    has_protocol = False
    default_templates = CHOICE_TEMPLATES
    options_type = Options
    options: Options

    @property
    def release(self) -> Release:
        return Release(
            repositories=("longvideobench/LongVideoBench",),
            questions=("lvb_val.json", *["subtitles.tar"] * self.options.subtitles),
            archives=("videos.tar*",),
        )

    def load(self, data: Path) -> Dataset:
        root, files = question_files(data, "lvb_val.*", "validation*")
        problems = Problems()
        videos = VideoFinder(root, problems.notes)
        rows = [row for path in files for row in self.rows(path, COLUMNS, problems)]
        subtitles = _subtitles(root, rows, problems.notes) if self.options.subtitles and rows else {}
        questions = []
        seen: dict[str, int] = {}
        for row in rows:
            # The Parquet copy pads to five options with N/A.
            texts = row.items("candidates") or [text for text in map(row.optional, OPTIONS) if text != "N/A"]
            options = lettered(row, "candidates", texts)
            group = row.whole_number("duration_group")
            level = "L1-Perception" if row.text("question_category")[1:2] == "2" else "L2-Relation"
            question = Question(
                id=row.claim("id", row.name("id"), seen),
                text=row.text("question"),
                answer=gold_at_index(row, "correct_choice", options),
                options=options,
                clips=(Clip(videos.find(f"videos/{row.name('video_path')}"), end=row.seconds("duration")),),
                tags={"duration": DURATIONS.get(group, str(group)), "level": level, **row.tags(*TAGS)},
                subtitles=subtitles.get(_subtitle_key(row), ()),
            )
            questions += [] if row.failed else [question]
        self.settle(problems, len(questions))
        title = "LongVideoBench" if self.options.subtitles else "LongVideoBench without subtitles"
        return Dataset(questions=questions, layout={**LAYOUT, "title": title}, notes=problems.notes)

    def arrange(self, question: Question, views: Sequence[Sequence[Image | Video]]) -> list[Part]:
        parts: list[Part] = []
        if views and (lines := lines_at_frames(question.subtitles, views[0])):
            for frame, line in zip(views[0], lines, strict=True):
                parts += [frame, Text(line)] if line else [frame]
            return parts
        text = spoken(question.subtitles, views)
        return super().arrange(question, views) + ([Text(text)] if text else [])


def _subtitle_key(row: Row) -> tuple[str, float, float]:
    return row.optional("subtitle_path"), row.seconds(OFFSET) or 0, row.seconds("duration") or math.inf


def _subtitles(root: Path, rows: list[Row], notes: list[str]) -> dict[tuple[str, float, float], Timeline]:
    """A file can cover a longer recording, of which the video is the part from an offset on."""
    parts: dict[str, set[tuple[float, float]]] = {}
    for name, offset, duration in map(_subtitle_key, rows):
        parts.setdefault(name, set()).add((offset, duration))
    timelines = {}
    for name, text in read_subtitles(root, "subtitles", parts, notes):
        try:
            cues = [_cue(entry) for entry in orjson.loads(text)]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"The subtitle file {name} is damaged ({error}). Fetch it again.") from error
        for offset, duration in parts[name]:
            timelines[name, offset, duration] = timeline(
                (start - offset, min(end - offset, duration), line)
                for start, end, line in cues
                if end > offset
            )
    return timelines


def _cue(entry: dict[str, Any]) -> Cue:
    start, end = map(as_seconds, entry.get("timestamp") or (entry["start"], entry["end"]))
    start, end = start or 0, math.inf if end is None else end
    widening = max(0, 1 - (end - start)) / 2  # As in the authors' loader, a line lasts at least a second.
    return start - widening, end + widening, str(entry.get("text") or entry.get("line") or "")
