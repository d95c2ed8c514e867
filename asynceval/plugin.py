"""The names that another package needs to add a task, a grader or a provider (docs/extending.md)."""

from asynceval.core.framing import FrameRule, VideoRule
from asynceval.core.question import Clip, Question, Source
from asynceval.core.reply import Reply, Usage
from asynceval.core.request import Image, Request, Text
from asynceval.providers.base import Access, Limits
from asynceval.providers.bodies import Inline
from asynceval.providers.compatible import Compatible
from asynceval.providers.error_rules import NO_CREDIT, Rule
from asynceval.providers.json_provider import JsonProvider
from asynceval.scoring.graders import Grader, Verdict
from asynceval.tasks.base import Dataset, Task
from asynceval.tasks.graded import GradedTask

__all__ = [
    "NO_CREDIT",
    "Access",
    "Clip",
    "Compatible",
    "Dataset",
    "FrameRule",
    "GradedTask",
    "Grader",
    "Image",
    "Inline",
    "JsonProvider",
    "Limits",
    "Question",
    "Reply",
    "Request",
    "Rule",
    "Source",
    "Task",
    "Text",
    "Usage",
    "Verdict",
    "VideoRule",
]
