"""MVBench (arXiv 2311.17005): 20 temporal tasks of 200 questions, each with a question file of its own."""

from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.framing import FrameRule
from asynceval.core.question import Clip, Question
from asynceval.core.text import counted
from asynceval.tasks.base import Dataset, Release
from asynceval.tasks.choices import lettered, published_gold
from asynceval.tasks.files import VideoFinder, question_files
from asynceval.tasks.graded import GradedTask
from asynceval.tasks.prompts import CHOICE_TEMPLATES
from asynceval.tasks.tables import Columns, Problems, Row

STAR, CLEVRER, PERCEPTION = "star/Charades_v1_480", "clevrer/video_validation", "perception/videos"
TVQA, TVQA_FPS = "tvqa/frames_fps3_hq", 3
FOLDERS = {
    "action_sequence": STAR,
    "action_prediction": STAR,
    "action_antonym": "ssv2_video",
    "fine_grained_action": "Moments_in_Time_Raw/videos",
    "unexpected_action": "FunQA_test/test",
    "object_existence": CLEVRER,
    "object_interaction": STAR,
    "object_shuffle": PERCEPTION,
    "moving_direction": CLEVRER,
    "action_localization": "sta/sta_video",
    "scene_transition": "scene_qa/video",
    "action_count": PERCEPTION,
    "moving_count": CLEVRER,
    "moving_attribute": CLEVRER,
    "state_change": PERCEPTION,
    "fine_grained_pose": "nturgbd",
    "character_order": PERCEPTION,
    "egocentric_navigation": "vlnqa",
    "episodic_reasoning": TVQA,
    "counterfactual_inference": CLEVRER,
}
WINDOWED = (STAR, TVQA, "sta/sta_video")
NTU_TASK = "fine_grained_pose"
NTU_NOTE = (
    "{} of fine_grained_pose lack their NTU RGB+D videos, which the release's main branch no longer holds. "
    "Request them from NTU's ROSE Lab and put them in {}, or choose the other tasks with --where task=NAME."
)
COLUMNS = Columns(("video", "question", "candidates", "answer"), ("start", "end"))


class MVBench(GradedTask):
    description = "MVBench: 4,000 multiple-choice questions in 20 temporal tasks"
    checked = "real rows"
    frame_rule = FrameRule(count=16, max_side=720)
    strata = ("task",)
    has_protocol = False
    default_templates = CHOICE_TEMPLATES

    @property
    def release(self) -> Release:
        return Release(
            repositories=("OpenGVLab/MVBench",),
            questions=("json/*.json",),
            archives=("video/*.zip",),
            within=_origin,
        )

    def load(self, data: Path) -> Dataset:
        root, files = question_files(data, "*", home="json")
        tasks = {path.stem.lower(): path for path in files if path.stem.lower() in FOLDERS}
        if not tasks:
            raise UsageError(f"{data}: MVBench's files are named after its tasks, such as action_count.json.")
        problems = Problems()
        videos = VideoFinder(root, problems.notes)
        questions = []
        for task in filter(tasks.__contains__, FOLDERS):
            for row in self.rows(tasks[task], COLUMNS, problems):
                question = _question(row, task, _clip(row, FOLDERS[task], videos))
                questions += [] if row.failed else [question]
        self.settle(problems, len(questions))
        posed = (question.clips[0].source for question in questions if question.tag("task") == NTU_TASK)
        if absent := sum(not Path(source.path).exists() for source in posed):
            problems.notes.append(
                NTU_NOTE.format(counted(absent, "question"), root / "video" / FOLDERS[NTU_TASK])
            )
        if len(tasks) < len(FOLDERS):
            problems.notes.append(f"This copy of MVBench holds {len(tasks)} of its {len(FOLDERS)} tasks.")
        return Dataset(
            questions=questions,
            layout={
                "title": "MVBench",
                "breakdowns": [{"tag": "task", "title": "Task", "values": list(FOLDERS)}],
            },
            notes=problems.notes,
        )


def _question(row: Row, task: str, clip: Clip) -> Question:
    texts = row.items("candidates")
    if len(texts) == 1:
        row.flaw("candidates", "has one option only, and is asked with it.")
    options = {"A": texts[0]} if len(texts) == 1 else lettered(row, "candidates", texts)
    return Question(
        id=f"{task}-{row.position}",
        text=row.text("question"),
        answer=published_gold(row, "answer", options),
        options=options,
        clips=(clip,),
        tags={"task": task},
    )


def _origin(usual: str) -> str:
    """The data set that a video came from. They reuse each other's file names."""
    return usual.split("/")[1]


def _clip(row: Row, folder: str, videos: VideoFinder) -> Clip:
    usual = f"video/{folder}/{row.name('video')}"
    source = videos.find_frames(usual, TVQA_FPS) if folder == TVQA else videos.find(usual, _origin(usual))
    return Clip(source, *row.window("start", "end")) if folder in WINDOWED else Clip(source)
