"""NExT-QA (arXiv 2105.08276), multiple choice: causal, temporal and descriptive questions."""

from pathlib import Path
from typing import Literal

from asynceval.core.framing import FrameRule
from asynceval.core.layout import Layout
from asynceval.core.question import Clip, Question
from asynceval.tasks.base import Dataset, Release
from asynceval.tasks.choices import gold_at_index, lettered
from asynceval.tasks.files import VideoFinder, question_files
from asynceval.tasks.graded import GradedTask
from asynceval.tasks.options import TaskOptions
from asynceval.tasks.prompts import CHOICE_TEMPLATES
from asynceval.tasks.tables import Columns, Problems
from asynceval.tasks.tables.values import plain, shown

OPTIONS = ("a0", "a1", "a2", "a3", "a4")
COLUMNS = Columns(("video", "qid", "question", "answer", "type", *OPTIONS))
CATEGORIES = {"C": "Causal", "T": "Temporal", "D": "Descriptive"}
TYPES = {
    "CW": "Why",
    "CH": "How",
    "TN": "Before and after",
    "TP": "Before and after",
    "TC": "When",
    "DC": "Count",
    "DL": "Location",
    "DO": "Other",
}
LAYOUT: Layout = {
    "title": "NExT-QA",
    "breakdowns": [
        {"tag": "category", "title": "Category", "values": list(CATEGORIES.values())},
        {"tag": "type", "title": "Type", "values": list(dict.fromkeys(TYPES.values()))},
    ],
}


class Options(TaskOptions):
    split: Literal["test", "val"] | None = None
    """By default `test`, or `val` if the folder holds no other."""


class NextQA(GradedTask):
    description = "NExT-QA: multiple-choice questions on causes and order in everyday videos"
    checked = "a published score"
    frame_rule = FrameRule(count=32, max_side=720)
    strata = ("type",)
    has_protocol = False
    default_templates = CHOICE_TEMPLATES
    options_type = Options
    options: Options

    @property
    def release(self) -> Release:
        return Release(
            repositories=("lmms-eval/NExTQA", "lmms-lab/NExTQA"),
            questions=(f"MC/{self.options.split or 'test'}*.parquet",),
            archives=("videos*.zip",),
        )

    def load(self, data: Path) -> Dataset:
        splits = [self.options.split] if self.options.split else ["test", "val"]
        root, files = question_files(data, *(f"{split}*" for split in splits), home="MC")
        problems = Problems()
        videos = VideoFinder(root, problems.notes)
        questions = []
        seen: dict[str, int] = {}
        for row in (row for path in files for row in self.rows(path, COLUMNS, problems)):
            video, code = row.whole_number("video"), plain(row.text("type")).upper()
            if code not in TYPES:
                row.fail("type", f"{shown(code)} is not one of {', '.join(TYPES)}.")
            options = lettered(row, "a0", [row.text(column) for column in OPTIONS])
            question = Question(
                id=row.claim("qid", f"{video}_{row.whole_number('qid')}", seen),
                text=row.text("question"),
                answer=gold_at_index(row, "answer", options),
                options=options,
                clips=(Clip(videos.find(f"NExTVideo/{video}.mp4")),),
                tags={"category": CATEGORIES.get(code[:1], ""), "type": TYPES.get(code, "")},
            )
            questions += [] if row.failed else [question]
        self.settle(problems, len(questions))
        title = f"NExT-QA ({files[0].stem.partition('-')[0]})"
        return Dataset(questions=questions, layout={**LAYOUT, "title": title}, notes=problems.notes)
