"""What the page asks about questions: all of a benchmark's, those that changed, or one in full."""

import sys

from asynceval.report.html.frames import Strips
from asynceval.report.html.questions import QuestionRows, Row, benchmark_row
from asynceval.report.html.thumbnails import video_length
from asynceval.report.view.media import Media
from asynceval.report.view.watching import Listing
from asynceval.store.lines import JOURNAL

_SEARCHED_BYTES = 200_000_000
"""What a browser holds, and searches in under a second."""
_SHORTEST_TEXT = 500


def news(listing: Listing, version: int, since: int) -> Row:
    """For a page that has the questions as they were at the version `since`."""
    benchmark = listing.benchmark
    rows = QuestionRows(None, _text_limit(listing))
    if not listing.since <= since <= version:
        found = benchmark_row(benchmark, rows)
    else:
        ids = {name for name, changed in listing.changed.items() if changed > since}
        asked = enumerate(benchmark.questions if ids else ())
        changed = {place: answers for place, answers in asked if answers[0][1].question.id in ids}
        found = {"changed": list(zip(changed, rows.read(benchmark, changed.values()), strict=True))}
    if rows.longest > rows.text_limit:
        found["note"] = (
            f"Search sees the first and last {rows.text_limit // 2:,} characters of a long text. "
            "An open question shows all of it."
        )
    return found | {"version": version}


def in_full(listing: Listing, position: int, question_id: str, media: Media) -> Row:
    """Raises LookupError if that question is no longer there."""
    answers = listing.benchmark.questions[position]
    [row] = QuestionRows(strips := Strips(video_length)).read(listing.benchmark, [answers])
    if row["id"] != question_id:
        raise LookupError(question_id)
    # A run without video may have hashed none.
    run, result = min(answers, key=lambda pair: not any(pair[0].files.sent[pair[1].question.id].digests))
    clips = zip(result.question.clips, run.files.sent[result.question.id].digests, strict=False)
    return {
        "question": row,
        "strips": [media.strip_row(strip) for strip in strips.numbers],
        "players": [media.player_row(clip, digest) for clip, digest in clips],
    }


def _text_limit(listing: Listing) -> int:
    runs = [run.data for run in listing.benchmark.runs]
    if sum((run.path / JOURNAL).stat().st_size for run in runs) <= _SEARCHED_BYTES:
        return sys.maxsize
    return max(_SHORTEST_TEXT, _SEARCHED_BYTES // 2 // sum(len(run.results) for run in runs))
