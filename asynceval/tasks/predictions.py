"""Replies that were made elsewhere: a table of id and reply, or another evaluator's own results."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.question import Question
from asynceval.core.text import counted
from asynceval.tasks.matching import Logged, match
from asynceval.tasks.tables import SUFFIXES, Columns, Problems, Row, read_rows
from asynceval.tasks.tables.values import as_text

# Not `answer`: that is usually the gold one, and grading it would score 100%.
ALIASES = {
    "id": ("qid", "question_id"),
    "reply": ("pred", "prediction", "response", "output", "model_output", "model_response", "model_answer"),
}


_LMMS_EVAL = Columns(("doc_id", "target", "filtered_resps"))
_VLMEVALKIT = Columns(("index", "question", "prediction"), ("id",), ALIASES)
_FAILED = "Failed to obtain answer via API"
"""What VLMEvalKit writes in place of a reply."""


def read_predictions(
    path: Path,
    id_column: str | None = None,
    reply_column: str | None = None,
    *,
    questions: Sequence[Question] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    notes: list[str] | None = None,
) -> dict[str, str]:
    """Replies by question id; an empty cell is an empty reply. `notes` receives what had to be assumed.

    The logs of lmms-eval (or a folder of them) and VLMEvalKit's sheets are matched to `questions`.
    """
    path, problems = Path(path), Problems()
    files = sorted(file for file in path.iterdir() if _may_be_log(file)) if path.is_dir() else [path]
    logged: list[Logged] = []
    if questions and not id_column and not reply_column:
        for file in files:
            logged += _logged(file, problems, encoding, sheet)
    if logged:
        problems.check()
        replies = _matched(logged, questions, problems.notes)
    elif path.is_dir():
        raise UsageError(f"{path} holds no sample logs of lmms-eval. Name the file of replies itself.")
    else:
        chosen = {name: column for name, column in (("id", id_column), ("reply", reply_column)) if column}
        columns = Columns(("id", "reply"), (), ALIASES, chosen, "Choose one with --{column}-column NAME.")
        seen: dict[str, int] = {}
        replies = {
            row.claim("id", row.name("id"), seen): row.optional("reply")
            for row in read_rows(path, columns, problems, encoding=encoding, sheet=sheet)
        }
        problems.check()
    if notes is not None:
        notes += problems.notes
    return replies


def _may_be_log(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$"))


def _logged(path: Path, problems: Problems, encoding: str | None, sheet: str | None) -> list[Logged]:
    """Empty if the file is neither evaluator's."""
    for columns in (_LMMS_EVAL, _VLMEVALKIT):
        if _fits(path, columns, encoding, sheet):
            rows = read_rows(path, columns, problems, encoding=encoding, sheet=sheet)
            return [_from_lmms_eval(row) if columns is _LMMS_EVAL else _from_vlmevalkit(row) for row in rows]
    return []


def _fits(path: Path, columns: Columns, encoding: str | None, sheet: str | None) -> bool:
    try:
        return next(read_rows(path, columns, Problems(), encoding=encoding, sheet=sheet), None) is not None
    except UsageError:
        return False  # Reading it as a plain table will say why.


def _from_lmms_eval(row: Row) -> Logged:
    """`resps` is the model's own text, and newer logs leave it out where no filter changed it."""
    column = "resps" if row.cells.get("resps") else "filtered_resps"
    reply = row.read(column, lambda cell: next(iter(_texts(cell)), ""), "")
    facts = [cell for name, cell in row.cells.items() if name not in ("resps", "filtered_resps", "doc_id")]
    return Logged(row.origin.path, row.whole_number("doc_id"), reply, _texts(facts))


def _from_vlmevalkit(row: Row) -> Logged:
    facts = [cell for name, cell in row.cells.items() if name not in ("prediction", "index")]
    index = row.optional("index")
    position = int(index) if index.isdecimal() and len(index) < 10 else row.position
    name = row.optional("id") or (index if row.keyed else "")
    return Logged(row.origin.path, position, row.optional("prediction"), _texts(facts), name)


def _texts(cell: object) -> list[str]:
    """All the values in it, at any depth. lmms-eval keeps some facts in an object's keys."""
    if isinstance(cell, dict):
        return _texts([*cell, *cell.values()])
    if isinstance(cell, list):
        return list(chain.from_iterable(map(_texts, cell)))
    return [as_text(cell)] if isinstance(cell, str | int | float) else []


def _matched(logged: list[Logged], questions: Sequence[Question], notes: list[str]) -> dict[str, str]:
    found = match(logged, questions, notes)
    if not found:
        raise UsageError(
            f"No row of {logged[0].path} asks one of this task's questions. Check the task and --data."
        )
    if left := len(logged) - len(found):
        taken = set(map(id, found.values()))
        first = next(entry for entry in logged if id(entry) not in taken)
        notes.append(
            f"{counted(left, 'reply', 'replies')} could not be tied to one question, and are left out. "
            f"The first is number {first.position} in {first.path.name}."
        )
    replies = {name: entry.reply for name, entry in found.items() if _FAILED not in entry.reply}
    if failed := len(found) - len(replies):
        notes.append(
            f"{counted(failed, 'request')} had failed in VLMEvalKit, and count as failed, not wrong."
        )
    return replies
