"""A race's result."""

from rich.console import Group, RenderableType

from asynceval.core.text import dollars
from asynceval.report.terminal.parts import (
    EstimateColumns,
    caveats_by_run,
    excerpt,
    facts,
    heading,
    remarks,
    table,
    text,
    view,
)
from asynceval.scoring.race import RaceResult


def race_view(race: RaceResult) -> RenderableType:
    models = race["models"]
    columns = EstimateColumns(one["score"] for one in models)
    rows = (
        [
            excerpt(one["label"], 60),
            "dropped" if one["dropped"] else text("leader", "bold green"),
            *columns.cells(one["score"]),
        ]
        for one in models
    )
    used = f"{race['share_of_full_run']:.0f}% of the questions of a full run"
    return view(
        heading(f"{race['title']}: a race of {len(models)} models", simulated=race["simulated"]),
        text(race["verdict"], "bold" if len(race["leaders"]) == 1 else "bold yellow"),
        Group(
            table([race["metric"], "", *columns.headers], rows, left=2),
            columns.legend(),
            text("Each score is on the questions that its model reached, so this is no ranking.", "dim"),
        ),
        caveats_by_run((one["label"], one["caveats"]) for one in models),
        facts([("Asked", used), *([("Cost", dollars(race["cost_usd"]))] if race["cost_usd"] else [])]),
        remarks(race["notes"]),
    )
