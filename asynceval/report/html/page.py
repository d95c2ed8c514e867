"""Putting the page together, within its size."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from asynceval.core.errors import UsageError
from asynceval.core.paths import replace_file
from asynceval.core.results import RunResults
from asynceval.core.text import counted, dollars, printable
from asynceval.core.version import __version__
from asynceval.report.html import charts, facts, throughput
from asynceval.report.html.axes import PERCENT
from asynceval.report.html.grouping import Benchmark, group_runs
from asynceval.report.html.questions import QuestionData
from asynceval.report.html.thumbnails import Thumbnails, make_thumbnails

LIMIT_BYTES = 24_000_000
_NOTES_BYTES = 1_000
_TEXT_SHARE = 0.6
_PACKAGE = "asynceval.report.html"


def write_page(runs: Sequence[RunResults], path: Path, *, thumbnails: bool, cache_dir: Path | None) -> None:
    if not runs:
        raise UsageError("There is nothing to report on. Give at least one run folder.")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"The report is an HTML file, and {path} is not. Use a name such as report.html.")
    page = _page(group_runs(runs), thumbnails, cache_dir)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [page], sync=False)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Choose another place with --out."
        ) from error


def _page(benchmarks: list[Benchmark], with_thumbnails: bool, cache_dir: Path | None) -> bytes:
    """The scores come first, then the questions' text, and thumbnails take the room that is left."""
    environment, script = _environment(), _asset("questions.js") + _asset("page.js")
    scores = environment.get_template("scores.html")
    render = partial(
        environment.get_template("report.html").render,
        benchmarks=benchmarks,
        sections=[Markup(scores.render(benchmark=b, key=f"b{n}")) for n, b in enumerate(benchmarks, 1)],
        style=Markup(_asset("page.css") + _asset("charts.css") + _asset("questions.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        written=datetime.now(UTC),
    )
    bare = render(browser_notes=[], questions="", thumbnails="")
    room = LIMIT_BYTES - len(bare.encode()) - _NOTES_BYTES * len(benchmarks)
    questions = QuestionData(benchmarks)
    packed = questions.packed(int(_TEXT_SHARE * room))
    if with_thumbnails:
        thumbnails = make_thumbnails(questions.strips.videos, room - len(packed), cache_dir)
    else:
        thumbnails = Thumbnails(notes=["This report was written without thumbnails."])
    return render(
        browser_notes=thumbnails.notes + questions.notes,
        questions=Markup(packed),
        thumbnails=Markup(thumbnails.as_json()),
    ).encode()


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_PACKAGE, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(charts=charts, facts=facts, throughput=throughput, PERCENT=PERCENT)
    environment.filters.update(
        points=facts.points, dollars=dollars, counted=counted, thousands="{:,.0f}".format, compact=_compact
    )
    return environment


def _asset(name: str) -> str:
    return (files(_PACKAGE) / "assets" / name).read_text(encoding="utf-8")


def _compact(number: float) -> str:
    size, suffix = (1e6, "M") if number >= 1e6 else (1e3, "k") if number >= 1e3 else (1, "")
    return f"{number / size:g}{suffix}".replace("-", "−")
