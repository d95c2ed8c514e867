"""Putting the page together. The report's file and `asynceval view` both show it."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from asynceval.core.layout import published_figure
from asynceval.core.text import counted, dollars, printable
from asynceval.core.version import __version__
from asynceval.report import leaderboard
from asynceval.report.html import charts, facts, standings, throughput
from asynceval.report.html.axes import PERCENT
from asynceval.report.html.grouping import Benchmark
from asynceval.report.html.progress import Progress

_PACKAGE = "asynceval.report.html"
_STYLES = ("page.css", "charts.css", "questions.css")
_SCRIPTS = ("dom.js", "address.js", "search.js", "media.js", "question.js", "browser.js", "page.js")


@dataclass(frozen=True)
class _Tab:
    benchmarks: list[Benchmark]
    inputs: list[object]
    above: Markup
    below: Markup


class Page:
    """Keeps what it has drawn, and draws again only the parts whose runs have changed."""

    def __init__(self, *, live: bool) -> None:
        self._live, self._environment = live, _environment()
        self._script = "".join(map(_asset, ("served.js" if live else "embedded.js", *_SCRIPTS)))
        self._style = "".join(map(_asset, _STYLES))
        self._tabs: dict[str, _Tab] = {}

    @property
    def policy(self) -> str:
        script = base64.b64encode(hashlib.sha256(self._script.encode()).digest()).decode()
        loads = (
            "img-src 'self' data:; media-src 'self'; connect-src 'self'" if self._live else "img-src data:"
        )
        return (
            f"default-src 'none'; {loads}; style-src 'unsafe-inline'; script-src 'sha256-{script}'; "
            "base-uri 'none'; form-action 'none'"
        )

    def render(
        self,
        benchmarks: list[Benchmark],
        progress: Progress,
        *,
        problems: Sequence[str] = (),
        notes: Sequence[str] = (),
        **embedded: str,
    ) -> str:
        """`problems` head the page, and `notes` the questions. A file has `questions` and `thumbnails`."""
        alone = len(benchmarks) < 2
        tabs = {} if alone else {"table": self._tab("table", "table.html", benchmarks)}
        for one in benchmarks:
            tabs[one.key] = self._tab(one.key, "benchmark.html", [one], benchmark=one, alone=alone)
        self._tabs = tabs
        return self._environment.get_template("report.html").render(
            embedded,
            live=self._live,
            benchmarks=benchmarks,
            progress=progress,
            problems=problems,
            notes=notes,
            parts=tabs,
            policy=self.policy,
            style=Markup(self._style),
            script=Markup(self._script),
            version=__version__,
            written=datetime.fromtimestamp(progress.now, UTC),
        )

    def _tab(self, key: str, template: str, benchmarks: list[Benchmark], **given: Any) -> _Tab:
        runs = [run for benchmark in benchmarks for run in benchmark.runs]
        inputs = [*(benchmark.state for benchmark in benchmarks), given.get("alone")]
        if (tab := self._tabs.get(key)) and tab.inputs == inputs:
            return replace(tab, benchmarks=benchmarks)
        context = {"key": key, "runs": runs, "benchmarks": benchmarks, **given}
        drawn: Any = self._environment.get_template(template).make_module(context)
        return _Tab(benchmarks, inputs, drawn.above, drawn.below)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_PACKAGE, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(charts=charts, facts=facts, standings=standings, throughput=throughput)
    environment.globals.update(PERCENT=PERCENT, published_figure=published_figure, leaderboard=leaderboard)
    environment.filters.update(points=facts.points, p_value=facts.p_value, dollars=dollars, counted=counted)
    environment.filters.update(thousands="{:,.0f}".format, compact=_compact)
    return environment


def _asset(name: str) -> str:
    return (files(_PACKAGE) / "assets" / name).read_text(encoding="utf-8")


def _compact(number: float) -> str:
    size, suffix = (1e6, "M") if number >= 1e6 else (1e3, "k") if number >= 1e3 else (1, "")
    return f"{number / size:g}{suffix}".replace("-", "−")
