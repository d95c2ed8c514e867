"""questions.jsonl: what scoring needs of each question, and the keys that its records go by."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from asynceval.core.errors import UsageError
from asynceval.core.paths import replace_file
from asynceval.core.question import Clip, Question, Source

QUESTIONS = "questions.jsonl"
_REQUIRED = frozenset({"id", "request", "gold", "text", "answer"})
_MEDIA = ("clips", "images")


class Media(NamedTuple):
    clip: Clip
    digest: str
    is_image: bool


@dataclass(slots=True)
class Entry:
    question: Question
    request: str
    """A hash of the question's id and of all that shapes its request."""
    gold: str
    """A hash of what a grader is told besides the reply."""
    digests: tuple[str | None, ...] = ()
    """Of the content of each of the question's `sources`. None where one could not be read."""
    plain: tuple[str, str] = ("", "")
    """The hashes of a plugin's `arrange` and `judge_prompt` that the keys leave out."""

    def reply_key(self, trial: int) -> str:
        return f"{self.request}:{trial}"

    def verdict_key(self, serial: int, grader: str | None) -> str:
        return f"{serial}:{grader}:{self.gold}"


def to_row(entry: Entry, prompt: str, digests: Iterable[str | None], before: str = "") -> dict[str, Any]:
    """`before` is the text that precedes the prompt."""
    question, digests = entry.question, iter(digests)
    return _present(
        id=question.id,
        request=entry.request,
        gold=entry.gold,
        text=question.text,
        answer=question.answer,
        options=dict(question.options or {}) or None,
        group=question.group,
        tags=dict(question.tags or {}) or None,
        distractors=dict(question.distractors or {}) or None,
        grader=question.grader,
        alternatives=list(question.alternatives) or None,
        fields=dict(question.fields or {}) or None,
        rotation_of=question.rotation_of,
        bundle=question.bundle,
        **_media(question, digests),
        examples=[_media(example, digests) for example in question.examples] or None,
        plain=entry.plain,
        before=before or None,
        prompt=prompt,
    )


def _media(question: Question, digests: Iterator[str | None]) -> dict[str, Any]:
    clips = [
        _present(
            path=clip.source.path,
            member=clip.source.member,
            fps=clip.source.fps,
            digest=digest,
            start=clip.start,
            end=clip.end,
            label=clip.label,
        )
        for clip, digest in zip(question.clips, digests, strict=False)
    ]
    images = [
        _present(path=image.path, member=image.member, digest=digest)
        for image, digest in zip(question.images, digests, strict=False)
    ]
    return _present(clips=clips or None, images=images or None)


def from_row(row: dict[str, Any]) -> Entry:
    question = Question(
        id=row["id"],
        text=row["text"],
        answer=row["answer"],
        options=row.get("options"),
        clips=tuple(map(_clip, row["clips"])) if "clips" in row else (),
        images=tuple(map(_source, row["images"])) if "images" in row else (),
        group=row.get("group"),
        tags=row.get("tags"),
        distractors=row.get("distractors"),
        grader=row.get("grader"),
        alternatives=row.get("alternatives", ()),
        fields=row.get("fields"),
        rotation_of=row.get("rotation_of"),
        bundle=row.get("bundle"),
    )
    return Entry(question, row["request"], row["gold"])


def source_digests(row: dict[str, Any]) -> list[str | None]:
    shown = (row, *row.get("examples", ()))
    return [source.get("digest") for one in shown for kind in _MEDIA for source in one.get(kind, ())]


def example_media(row: dict[str, Any]) -> list[Media]:
    """Of the few-shot examples, in order."""
    return [
        Media(clip, source.get("digest", ""), is_image=kind == "images")
        for number, example in enumerate(row.get("examples", ()), 1)
        for kind in _MEDIA
        for source in example.get(kind, ())
        for clip in [_clip(source | {"label": f"Example {number} {source.get('label', '')}".strip()})]
    ]


def read_rows(folder: Path) -> Iterator[dict[str, Any]]:
    """A damaged row is passed over: the next run writes it again from the dataset."""
    path = folder / QUESTIONS
    if not path.exists():
        return
    try:
        with path.open("rb") as file:
            for line in file:
                try:
                    row = orjson.loads(line)
                except orjson.JSONDecodeError:
                    continue
                if isinstance(row, dict) and row.keys() >= _REQUIRED:
                    yield row
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def merge_rows(folder: Path, rows: Iterable[dict[str, Any]]) -> None:
    """Replace the rows of the same id, and keep the rest for a later, wider selection."""

    def merged() -> Iterator[dict[str, Any]]:
        written = set()
        for row in rows:
            written.add(row["id"])
            yield row
        yield from (row for row in read_rows(folder) if row["id"] not in written)

    replace_file(folder / QUESTIONS, (orjson.dumps(row) + b"\n" for row in merged()))


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _source(row: dict[str, Any]) -> Source:
    return Source(row["path"], row.get("member"), row.get("fps"))


def _clip(row: dict[str, Any]) -> Clip:
    return Clip(_source(row), row.get("start"), row.get("end"), row.get("label"))
