"""Video-MME (arXiv 2405.21075): short, medium and long videos, with or without subtitles."""

from collections.abc import Sequence
from pathlib import Path

from asynceval.core.framing import FrameRule
from asynceval.core.layout import Layout
from asynceval.core.question import Clip, Question
from asynceval.core.request import Image, Part, Text, Video
from asynceval.tasks.base import Dataset, Release, Task
from asynceval.tasks.choices import gold_letter, lettered, without_letters
from asynceval.tasks.files import VideoFinder, question_files
from asynceval.tasks.options import TaskOptions
from asynceval.tasks.prompts import CHOICE_TEMPLATES, SUBTITLES, fill
from asynceval.tasks.subtitle_files import read_subtitles
from asynceval.tasks.subtitles import spoken, srt_cues, timeline
from asynceval.tasks.tables import Columns, Problems

TAGS = ("duration", "domain", "sub_category", "task_type")
COLUMNS = Columns(("question_id", "videoid", "question", "options", "answer"), ("video_id", *TAGS))
LAYOUT: Layout = {
    "title": "Video-MME",
    "breakdowns": [
        {"tag": "duration", "title": "Duration", "values": ["short", "medium", "long"]},
        {"tag": "domain", "title": "Domain"},
        {"tag": "sub_category", "title": "Sub-category"},
        {"tag": "task_type", "title": "Task type"},
    ],
}


class Options(TaskOptions):
    subtitles: bool = False


class VideoMME(Task):
    description = "Video-MME: 2,700 multiple-choice questions on videos of up to an hour"
    frame_rule = FrameRule(count=32, max_side=720)
    strata = ("duration", "task_type")
    has_protocol = False
    default_templates = CHOICE_TEMPLATES | {"subtitles": SUBTITLES}
    options_type = Options
    options: Options

    @property
    def release(self) -> Release:
        return Release(
            repositories=("lmms-eval/Video-MME", "lmms-lab/Video-MME"),
            questions=("videomme/test*.parquet", *["subtitle.zip"] * self.options.subtitles),
            archives=("video*.zip",),
        )

    def load(self, data: Path) -> Dataset:
        root, files = question_files(data, "test*", home="videomme")
        problems = Problems()
        videos = VideoFinder(root, problems.notes)
        rows = [row for path in files for row in self.rows(path, COLUMNS, problems)]
        names = {f"{row.name('videoid')}.srt" for row in rows}
        texts = (
            read_subtitles(root, "subtitle", names, problems.notes) if self.options.subtitles and rows else ()
        )
        subtitles = {name: timeline(srt_cues(text)) for name, text in texts}
        questions = []
        seen: dict[str, int] = {}
        for row in rows:
            options = lettered(row, "options", without_letters(row.items("options")))
            question = Question(
                id=row.claim("question_id", row.name("question_id"), seen),
                text=row.text("question"),
                answer=gold_letter(row, "answer", options),
                options=options,
                clips=(Clip(videos.find(f"data/{row.name('videoid')}.mp4")),),
                tags=row.tags(*TAGS),
                subtitles=subtitles.get(f"{row.name('videoid')}.srt", ()),
            )
            questions.append(question)
        problems.check()
        title = "Video-MME with subtitles" if self.options.subtitles else "Video-MME"
        return Dataset(questions=questions, layout={**LAYOUT, "title": title}, notes=problems.notes)

    def arrange(self, question: Question, views: Sequence[Sequence[Image | Video]]) -> list[Part]:
        parts = super().arrange(question, views)
        if lines := spoken(question.subtitles, views):
            parts.append(Text(fill(self.templates["subtitles"], subtitles=lines)))
        return parts
