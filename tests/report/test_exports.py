import csv
import errno
import json

import openpyxl
import pyarrow.parquet as pq
import pytest

from asynceval.core.errors import UsageError
from asynceval.report import exports
from asynceval.report.exports import export_results
from asynceval.report.rows import result_rows
from tests.report.stored_runs import stored_run

AWKWARD = '=SUM(1,2)\n"café" \x00\x1b[31m \u2028 😀'


def exported(tmp_path, name, **details):
    run = stored_run(tmp_path / "run", **details)
    export_results(run, tmp_path / "out" / name)
    return run, tmp_path / "out" / name


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_json_lines_are_exact(tmp_path):
    run, path = exported(tmp_path, "rows.JSONL", text=AWKWARD)
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    assert rows == result_rows(run)
    assert rows[1]["reply"] == AWKWARD


def test_parquet_is_exact_and_typed_even_where_empty(tmp_path):
    run, path = exported(tmp_path, "rows.parquet", text=AWKWARD)
    table = pq.read_table(path)
    rows = [row | {"options": row["options"] and dict(row["options"])} for row in table.to_pylist()]
    assert rows == result_rows(run)
    assert str(table.schema.field("finish").type) == "string"


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", " \n=1", "＝1"])
def test_csv_holds_no_formula(tmp_path, formula):
    _, path = exported(tmp_path, "rows.csv", text=formula, tags={formula: formula})
    rows = csv_rows(path)
    assert rows[1]["reply"] == rows[0][f"'{formula}"] == f"'{formula}"


def test_csv_keeps_other_text_and_numbers(tmp_path):
    _, path = exported(tmp_path, "rows.csv", text='café, "two"\nlines\x00')
    choice, judged, *_ = csv_rows(path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert (choice["id"], choice["cost_usd"], choice["score"]) == ("0008", "0.25", "")
    assert json.loads(choice["options"])["A"] == "red"
    assert judged["reply"] == 'café, "two"\nlines\\x00'


def test_a_workbook_stores_text_as_text(tmp_path):
    _, path = exported(tmp_path, "rows.xlsx", text="=1+1\x00\uffff" + "x" * 40_000)
    header, *rows = openpyxl.load_workbook(path).active.rows
    choice, judged = ({name.value: cell for name, cell in zip(header, row, strict=True)} for row in rows[:2])
    assert (choice["id"].value, judged["id"].value, judged["score"].value) == ("0008", "-open", 4)
    assert judged["reply"].data_type == "s"
    assert judged["reply"].value.startswith("=1+1\\x00")
    assert judged["reply"].value.endswith("[cut to fit the cell]")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rows.txt", r"\.csv, \.jsonl"),
        ("journal.jsonl", "part of a run folder"),
        ("run.json/x.csv", "Cannot write"),
    ],
)
def test_bad_paths_are_refused(tmp_path, name, message):
    run = stored_run(tmp_path)
    with pytest.raises(UsageError, match=message):
        export_results(run, tmp_path / name)
    assert result_rows(run)[0]["reply"] == "B"


def test_a_failed_export_leaves_the_older_file(tmp_path, monkeypatch):
    run, path = exported(tmp_path, "rows.csv")
    before = path.read_bytes()

    def failing(run):
        yield result_rows(run)[0]
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(exports, "iter_rows", failing)
    with pytest.raises(UsageError, match="No space left"):
        export_results(run, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
