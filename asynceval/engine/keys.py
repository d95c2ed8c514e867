"""The keys of a question's request and gold answer. Changing a recipe makes old folders pay again."""

from collections.abc import Callable, Mapping, Sequence

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.links import NoBytes
from asynceval.core.question import Question, Source
from asynceval.core.request import Image, Text
from asynceval.engine.prompt import Prompter
from asynceval.store.questions import Entry
from asynceval.tasks.graded import GradedTask

_NO_METHODS = ("", "")

Stored = tuple[str, Sequence[str | None], Sequence[str] | None]
"""What a folder holds of a question: its request's key, its files' digests and its plugin's hashes."""


def key_questions(
    task: GradedTask,
    questions: Sequence[Question],
    prompter: Prompter | None,
    settings: str,
    seen: Mapping[Source, str | None],
    stored: Mapping[str, Stored],
) -> list[Entry]:
    """`settings` is the run's identity, and `seen` holds the digests of the files that it shows."""
    entries = []
    theirs = is_plugins(task.arrange), is_plugins(task.judge_prompt)
    for question in questions:
        _, before, plain = stored.get(question.id, ("", [], _NO_METHODS))
        digests = tuple(map(seen.get, question.sources))
        if None in digests and len(before) == len(digests):
            # A video that has gone missing keeps its last digest, so that its paid replies still count.
            digests = tuple(new or old for new, old in zip(digests, before, strict=True))
        shown, told = _beyond_the_basics(task, question, digests, prompter)
        methods = _plugin_methods(task, question, prompter, *theirs) if any(theirs) else _NO_METHODS
        # The first release keyed neither method, so its rows are taken to stand for them as they are.
        plain = methods if plain is None or tuple(plain) == methods else (plain[0], plain[1])
        shown += [methods[0]] if methods[0] != plain[0] else []
        told += [methods[1]] if methods[1] != plain[1] else []
        clips = [
            (video, clip.source.fps, clip.start, clip.end, clip.label)
            for video, clip in zip(digests, question.clips, strict=False)
        ]
        request = digest(settings, question.id, task.prompt(question), clips, question.subtitles, *shown)
        gold = digest(question.text, question.answer, *told, length=8)
        entries.append(Entry(question, request, gold, digests, plain))
    return entries


def _beyond_the_basics(
    task: GradedTask, question: Question, digests: Sequence[str | None], prompter: Prompter | None
) -> tuple[list[object], list[object]]:
    """What else the model is shown, and a grader is told. Most questions have none, and keep their keys."""
    shown: list[object] = []
    if question.images or question.examples:
        windows = [(clip.start, clip.end, clip.label) for one in question.examples for clip in one.clips]
        shown += [digests[len(question.clips) :], windows, list(map(task.example, question.examples))]
    if prompter and question.clips and prompter.stamps_frames(question):
        shown.append("timestamps")
    told: list[object] = []
    if question.alternatives or question.fields or question.grader not in (None, "choice", "judge-score"):
        told += [question.grader, list(question.alternatives), dict(question.fields or {})]
    return shown, told


def is_plugins(method: Callable[..., object]) -> bool:
    return not method.__module__.startswith("asynceval.")


def _plugin_methods(
    task: GradedTask, question: Question, prompter: Prompter | None, arranges: bool, judges: bool
) -> tuple[str, str]:
    """Hashes of what a plugin's own `arrange` and `judge_prompt` give. Empty where it has none."""
    arranged = ""
    if prompter and arranges:
        count = prompter.viewing.rule_for(question).count if prompter.viewing.input == "frames" else 1
        frames = [Image(base64=NoBytes(), width=1280, height=720, time=float(at)) for at in range(count)]
        try:
            parts = task.arrange(question, [frames] * len(prompter.clips(question)))
        except UsageError:
            raise
        except Exception:  # It needs the real media, so it cannot be keyed beforehand.
            parts = []
        arranged = digest(
            [part.text if isinstance(part, Text) else getattr(part, "time", 0) for part in parts]
        )
    return arranged, digest(task.judge_prompt(question, "reply")) if judges else ""
