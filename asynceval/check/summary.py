"""The check's result, as `--json` prints it and as the terminal shows it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from rich.console import Group, RenderableType
from rich.table import Table

from asynceval.check.evidence import Evidence
from asynceval.check.findings import CHECKS, Status
from asynceval.core.results import RunResults
from asynceval.core.text import counted
from asynceval.report.terminal.parts import facts, heading, price, text, view

_SHOWN = {
    "passed": ("passed", "green", ""),
    "failed": ("FAILED", "bold red", "it would spoil a score or a budget"),
    "unclear": ("unclear", "yellow", "the replies do not settle it"),
    "no": ("note", "cyan", "a limit of this endpoint that a run can live with"),
}
"""For each status: its word, style and meaning."""


class Line(TypedDict):
    name: str
    status: Status
    detail: str
    effect: str | None


class Summary(TypedDict):
    model: str
    path: str
    simulated: bool
    passed: bool
    """It is complete, and nothing failed."""
    stopped: str | None
    """Why it is not complete."""
    checks: list[Line]
    settings: list[str]
    requests: int
    cost: float | None


def summarise(folder: Path, evidence: Evidence, runs: Sequence[RunResults], stop: str | None) -> Summary:
    found = {name: check(evidence) for name, check in CHECKS.items()}
    lost = next((each for each in evidence.returns.values() if each.status == "failed"), None)
    stop = stop or (lost.account if lost else None)
    return {
        "model": runs[0].manifest["model"],
        "path": str(folder),
        "simulated": any(run.manifest["simulated"] for run in runs),
        "passed": not stop and all(finding.status != "failed" for finding in found.values()),
        "stopped": stop,
        "checks": [
            {"name": name, "status": finding.status, "detail": finding.detail, "effect": finding.effect}
            for name, finding in found.items()
        ],
        "settings": [flag for finding in found.values() for flag in finding.settings],
        "requests": sum(run.spend.requests for run in runs),
        "cost": None if any(run.spend.unpriced for run in runs) else sum(run.spend.total for run in runs),
    }


def summary_view(summary: Summary) -> RenderableType:
    lines = Table.grid(padding=(0, 2))
    for wraps in (False, False, True):
        lines.add_column(no_wrap=not wraps, overflow="fold")
    for line in summary["checks"]:
        words = [text(line["detail"]), *([text(line["effect"], "italic")] if line["effect"] else [])]
        status = text(*_SHOWN[line["status"]][:2])
        lines.add_row(text(line["name"].replace("_", " ").capitalize()), status, Group(*words))
    failed = sum(line["status"] == "failed" for line in summary["checks"])
    seen = (_SHOWN[status] for status in dict.fromkeys(line["status"] for line in summary["checks"]))
    legend = [text(f"{word}: {meaning}.", "dim") for word, _, meaning in seen if meaning]
    verdict = "Nothing failed." if summary["passed"] else "Incomplete."
    return view(
        heading(f"Check of {summary['model']}", simulated=summary["simulated"]),
        Group(lines, *legend),
        facts(
            [
                ("Result", f"{counted(failed, 'check')} failed." if failed else verdict),
                *([("Run with", " ".join(summary["settings"]))] if summary["settings"] else []),
                ("Sent", counted(summary["requests"], "request")),
                ("Cost", price(summary["cost"])),
                ("Folder", summary["path"]),
            ]
        ),
    )
