"""Two gradings of the same replies."""

from rich.console import Group, RenderableType

from asynceval.core.text import counted
from asynceval.report.terminal.parts import (
    MAX_ROWS,
    EstimateColumns,
    count,
    difference_cells,
    excerpt,
    facts,
    heading,
    p_value,
    percent,
    remarks,
    table,
    text,
    view,
    with_rest,
)
from asynceval.scoring.audit import Audit


def audit_view(audit: Audit) -> RenderableType:
    agreement, kappa = audit["agreement"], audit["kappa"]
    points, interval = difference_cells(audit["difference"])
    mark = audit["pass_mark"]
    basis = "the exact score" if mark == "mean" else f"right or wrong, at pass mark {mark}"
    agreed = f"{percent(agreement['value'])} ({count(agreement)}) on {basis}"
    difference = f"{points} points (95% CI {interval}; p {p_value(audit['difference']['p_value'])})"
    return view(
        heading(
            f"{audit['title']}: judge audit of {audit['label']}",
            f"{counted(audit['compared'], 'reply', 'replies')} graded by both judges",
            simulated=audit["simulated"],
        ),
        facts(
            [
                ("First judge", audit["first"]),
                ("Second judge", audit["second"]),
                ("Agreement", agreed),
                (
                    "Cohen's kappa",
                    "undefined: the verdicts do not vary" if kappa is None else f"{kappa:z.2f}",
                ),
                (
                    "Scored higher by" if mark == "mean" else "Called right by",
                    f"the first only: {audit['only_first']:,}; the second only: {audit['only_second']:,}",
                ),
                ("First - second", difference),
            ]
        ),
        _whole_run(audit),
        _pass_marks(audit),
        _disagreements(audit),
        remarks(audit["notes"]),
    )


def _whole_run(audit: Audit) -> RenderableType | None:
    if not (whole := audit["whole_run"]):
        return None
    second = (
        f"{percent(whole['second'])}, estimated (95% CI {whole['low']:.1f}-{whole['high']:.1f}); "
        f"{percent(whole['sample_mean'])} on the sample alone"
    )
    return facts([("Whole run, first", percent(whole["first"])), ("Whole run, second", second)], "bold")


def _pass_marks(audit: Audit) -> RenderableType:
    columns = EstimateColumns(scores["first"] for scores in audit["pass_marks"])
    rows = []
    for scores in audit["pass_marks"]:
        mark = scores["pass_mark"] + (" (in use)" if scores["pass_mark"] == audit["pass_mark"] else "")
        rows.append([mark, "first", *columns.cells(scores["first"])])
        rows.append(["", "second", *columns.cells(scores["second"])])
    legend = text("Pass mark: the judge's scores that count as right.", "dim")
    return Group(table(["Pass mark", "Judge", *columns.headers], rows, left=2), legend, columns.legend())


def _disagreements(audit: Audit) -> RenderableType | None:
    disagreements = audit["disagreements"]
    if not disagreements:
        return text("The two judges agree on every reply.") if audit["compared"] else None
    rows = (
        [
            excerpt(each["id"]) + (f" (try {each['trial'] + 1})" if each["trial"] else ""),
            excerpt(each["text"], 70),
            excerpt(each["answer"], 50),
            _verdict(each["first"], each["first_worth"]),
            _verdict(each["second"], each["second_worth"]),
        ]
        for each in disagreements[:MAX_ROWS]
    )
    headers = ["Disagree on", "Question", "Gold answer", "First", "Second"]
    return with_rest(table(headers, rows, left=3), len(disagreements))


def _verdict(verdict: str, worth: float) -> str:
    if verdict == "no choice":
        return verdict
    return f"{excerpt(verdict, 20)} " + {0.0: "wrong", 1.0: "right"}.get(worth, f"({percent(100 * worth)})")
