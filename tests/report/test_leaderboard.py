"""The table of models by benchmarks, comparisons within each benchmark, and the gate."""

import csv
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from asynceval.cli import asynceval
from asynceval.core.results import Spend
from asynceval.scoring.leaderboard import leaderboard
from tests.scoring.made_runs import PLAIN, make_run, marked, on_task

GOOD, CLOSE, BAD = "+++-" * 25, "+++-" * 24 + "++--", "+---" * 25


def run(label, marks, task="one", **fields):
    made = on_task(make_run(marked(marks), label, spend=Spend(model=0.5), **fields), task)
    return replace(made, path=made.path / task)


def suite():
    layout = PLAIN | {"published": [{"name": "Human", "accuracy": 84.3}], "source": "the paper"}
    return [
        run("bad", BAD, layout=layout),
        run("good", GOOD, layout=layout),
        run("close", CLOSE, layout=layout),
        run("bad (8 frames)", BAD, "two", population=500),
        run("good (8 frames)", CLOSE, "two", population=500),
        run("close (8 frames)", CLOSE, "two", population=500, served_by={"x": 1, "y": 99}),
    ]


@pytest.fixture
def call(monkeypatch):
    def call(*arguments, **folders):
        monkeypatch.setattr(
            "asynceval.cli.results.read_runs",
            lambda paths: [one for path in paths for one in folders[path.name]],
        )
        return CliRunner().invoke(asynceval, list(map(str, arguments)), catch_exceptions=False)

    return call


def standings(board):
    return {
        row["label"]: [one and one["standing"] for one in (*row["cells"], row["mean"])]
        for row in board["rows"]
    }


def test_the_best_and_those_not_told_apart_from_it():
    board = leaderboard(suite())
    assert list(standings(board).items()) == [
        ("good", ["best", "best", "best"]),
        ("close", ["tied", "best", "tied"]),
        ("bad", [None, None, None]),
    ]
    assert [cell["subset"] for cell in board["rows"][0]["cells"]] == [False, True]
    assert (board["rows"][0]["cost_usd"], board["cost_usd"]) == (1, 3)


def test_the_mean_of_two_like_scores_has_an_interval_narrower_by_root_two():
    [row] = leaderboard([run("a", GOOD), run("a", GOOD, "two")])["rows"]
    cell, mean = row["cells"][0], row["mean"]
    assert mean["value"] == 75
    assert mean["high"] - mean["low"] == pytest.approx((cell["high"] - cell["low"]) / 2**0.5)


def test_unfinished_and_absent_runs_take_no_lead_and_blur_nothing():
    runs = [run("good", GOOD), run("bad", BAD), run("lucky", "+++" + "p" * 97), run("idle", "p" * 100)]
    assert standings(leaderboard([*runs, run("good", GOOD, "two")])) == {
        "good": ["best", None, None],
        "lucky": ["tied", None, None],
        "bad": [None, None, None],
        "idle": [None, None, None],
    }


def test_among_unfinished_runs_a_lucky_start_takes_no_lead():
    marks = {"far": GOOD[:80] + "p" * 20, "lucky": "+" + "p" * 99}
    board = leaderboard([run(label, own, task) for label, own in marks.items() for task in ("one", "two")])
    assert standings(board) == {"far": ["best"] * 3, "lucky": ["tied"] * 3}


def test_a_sweep_keeps_a_row_for_each_condition():
    labels = ["m (4 frames)", "m (8 frames)", "m (8 frames, shuffled)"]
    assert [row["label"] for row in leaderboard([run(label, GOOD) for label in labels])["rows"]] == labels
    assert len(leaderboard([run("m", GOOD), run("m", BAD)])["rows"]) == 2


def test_a_run_on_other_questions_hides_no_difference():
    apart = run("apart", "+-")
    apart.results[:] = marked("+-" * 60)[-2:]
    assert standings(leaderboard([run("good", GOOD), run("bad", BAD), apart]))["bad"] == [None, None]


def test_a_repeated_run_does_not_split_its_models_row():
    again = replace(run("m", BAD), path=run("m", BAD).path.with_name("again"))
    board = leaderboard([run("m", GOOD), again, run("m", GOOD, "two"), run("m", GOOD, "three")])
    assert [row["label"] for row in board["rows"]] == ["m", "m (one)", "m (again)"]


def test_the_same_questions_under_two_titles_are_two_benchmarks():
    runs = [run("m", GOOD), run("m", BAD)]
    runs[1].manifest["layout"] = PLAIN
    assert [one["title"] for one in leaderboard(runs)["benchmarks"]] == ["one", "Colours"]


def test_the_table_in_the_terminal_and_in_each_kind_of_file(call, tmp_path):
    output = call("table", "all", all=suite()).stdout
    assert "75.0 *" in output and "74.0 *s!" in output and "two, close: The replies name" in output
    assert "Human" not in output
    for name in ("t.md", "t.tex", "t.csv", "t.json"):
        assert call("table", "all", "--published", "--out", tmp_path / name, all=suite()).exit_code == 0
    assert r"**75.0 \* (65.7-82.5, n=100)**" in (tmp_path / "t.md").read_text()
    assert "Human (published) & 84.3 & -" in (latex := (tmp_path / "t.tex").read_text())
    assert r"\textbf{75.0}\textsuperscript{{*}}\\[-3pt]{\scriptsize 65.7-82.5}" in latex
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["one"] for row in rows] == ["75.0", "74.0", "25.0", "84.3"]
    assert rows[1]["two marks"] == "best subset caveat"
    assert json.loads((tmp_path / "t.json").read_text()) == json.loads(
        call("table", "all", "--json", all=suite()).stdout
    )
    assert call("table", "all", "--out", tmp_path / "t.pdf", all=suite()).exit_code == 2


def test_a_label_stays_text_in_a_spreadsheet(call, tmp_path):
    call("table", "all", "--out", tmp_path / "t.csv", all=[run("=1+1", GOOD)])
    assert "\n'=1+1" in (tmp_path / "t.csv").read_text(encoding="utf-8-sig")


def test_compare_stays_within_each_benchmark(call):
    done = call("compare", "all", "--json", all=[*suite(), run("good", GOOD, "lone")])
    assert [(one["title"], len(one["runs"])) for one in json.loads(done.stdout)] == [("one", 3), ("two", 3)]
    assert "lone" in done.stderr


def test_each_pair_uses_all_that_it_shares(call):
    runs = [run("good", GOOD), run("bad", BAD), run("late", "+-+-" + "p" * 96), run("idle", "p" * 100)]
    comparison = json.loads(call("compare", "all", "--json", all=runs).stdout)
    sizes = {(pair["first"], pair["second"]): pair["difference"]["n"] for pair in comparison["pairs"]}
    assert (comparison["questions"], sizes) == (
        4,
        {("good", "late"): 4, ("good", "bad"): 100, ("late", "bad"): 4},
    )
    assert "each pair all that those two share" in comparison["notes"][-1]
    assert comparison["notes"][0] == "idle is left out: it has scored nothing."


@pytest.mark.parametrize(
    ("old", "new", "points", "status"),
    [
        (GOOD, BAD, 5, 4),
        (GOOD, BAD, 45, 0),
        (GOOD, CLOSE, 0, 0),
        (BAD, GOOD, 0, 0),
        (GOOD, "f" + BAD[1:], 5, 3),
        (GOOD, "p" * 100, 5, 3),
        ("p" + GOOD[1:], BAD, 5, 3),
        (GOOD, BAD, "nan", 2),
        (GOOD, BAD, -1, 2),
    ],
    ids=range(9),
)
def test_the_gate(call, old, new, points, status):
    folders = {"old": [run("old", old)], "new": [run("new", new)]}
    assert (
        call("compare", "new", "--baseline", "old", "--fail-if-worse", points, **folders).exit_code == status
    )


def test_signs_follow_the_baseline_and_flips_are_listed(call):
    folders = {"old": [run("old", "-+++")], "new": [run("new", "+--+")]}
    [pair] = json.loads(call("compare", "old", "new", "--baseline", "old", "--json", **folders).stdout)[
        "pairs"
    ]
    assert (pair["first"], pair["difference"]["value"]) == ("new", -25)
    assert [(flip["id"], flip["new"]) for flip in pair["flipped"]] == [("1", 0), ("2", 0), ("0", 100)]
    assert "Flipped" in call("compare", "new", "--baseline", "old", **folders).stdout


def test_a_suite_is_gated_against_a_suite(call):
    new = [run("next", GOOD), run("next", BAD, "two"), run("next", GOOD, "three")]
    old = [run("last", GOOD, "two"), run("last", GOOD)]
    done = call("compare", "new", "--baseline", "old", "--fail-if-worse", 2, "--json", old=old, new=new)
    assert {one["title"]: one["gate"]["verdict"] for one in json.loads(done.stdout)} == {
        "one": "passed",
        "two": "failed",
    }
    assert done.exit_code == 4 and "three is not compared" in done.stderr
    assert done.stderr.endswith("FAILED on two.\n")


def test_the_table_says_what_part_of_its_cost_is_a_worst_case(call):
    lost = replace(run("lost", GOOD), spend=Spend(model=0.5, unsettled=0.25))
    assert "The cost includes $0.25, the worst case" in call("table", "all", all=[lost]).stdout
