"""Replies that were made elsewhere: a table of id and reply."""

from pathlib import Path

from asynceval.tasks.tables import Columns, Problems, read_rows

# Not `answer`: that is usually the gold one, and grading it would score 100%.
ALIASES = {
    "id": ("qid", "question_id"),
    "reply": ("pred", "prediction", "response", "output", "model_output", "model_response", "model_answer"),
}


def read_predictions(
    path: Path,
    id_column: str | None = None,
    reply_column: str | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    notes: list[str] | None = None,
) -> dict[str, str]:
    """Replies by question id; an empty cell is an empty reply. `notes` receives what had to be assumed."""
    chosen = {name: column for name, column in (("id", id_column), ("reply", reply_column)) if column}
    columns = Columns(("id", "reply"), (), ALIASES, chosen, "Choose one with --{column}-column NAME.")
    problems = Problems()
    seen: dict[str, int] = {}
    replies = {
        row.claim("id", row.name("id"), seen): row.optional("reply")
        for row in read_rows(Path(path), columns, problems, encoding=encoding, sheet=sheet)
    }
    problems.check()
    if notes is not None:
        notes += problems.notes
    return replies
