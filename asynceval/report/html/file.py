"""The page as one file that holds its questions and pictures, within a size that can be mailed."""

import time
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from markupsafe import Markup

from asynceval.core.errors import UsageError
from asynceval.core.paths import replace_file
from asynceval.core.results import RunResults
from asynceval.report.html.grouping import group_runs
from asynceval.report.html.page import Page
from asynceval.report.html.privacy import Privacy
from asynceval.report.html.progress import Progress
from asynceval.report.html.questions import pack_questions
from asynceval.report.html.thumbnails import Thumbnails, make_thumbnails, video_length

LIMIT_BYTES = 24_000_000
_NOTES_BYTES = 1_000
_TEXT_SHARE = 0.6


def write_file(runs: Sequence[RunResults], path: Path, *, thumbnails: bool, cache_dir: Path | None) -> None:
    if not runs:
        raise UsageError("There is nothing to report on. Give at least one run folder.")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"The report is an HTML file, and {path} is not. Use a name such as report.html.")
    content = _content(runs, thumbnails, cache_dir)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [content], sync=False)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Choose another place with --out."
        ) from error


def _content(runs: Sequence[RunResults], with_thumbnails: bool, cache_dir: Path | None) -> bytes:
    """The scores come first, then the questions' text, and thumbnails take the room that is left."""
    privacy = Privacy(runs)
    benchmarks = group_runs([privacy.run(run) for run in runs])
    progress = Progress([run for one in benchmarks for run in one.runs], time.time(), privacy.text)
    render = partial(Page(live=False).render, benchmarks, progress)
    room = LIMIT_BYTES - len(render(questions="", thumbnails="").encode()) - _NOTES_BYTES
    length_of = cache(video_length) if with_thumbnails else lambda _: None
    packed, sources, notes = pack_questions(benchmarks, int(_TEXT_SHARE * room), length_of)
    if with_thumbnails:
        thumbnails = make_thumbnails(sources, room - len(packed), cache_dir)
    else:
        thumbnails = Thumbnails(notes=["This report was written without thumbnails."])
    notes = [*map(privacy.text, thumbnails.notes), *notes]
    return render(notes=notes, questions=Markup(packed), thumbnails=Markup(thumbnails.as_json())).encode()
