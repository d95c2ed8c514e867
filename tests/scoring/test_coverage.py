"""A quick form of benchmarks/intervals.py, which is too short to test the targets themselves."""

from statistics import fmean

import pytest

from benchmarks.intervals import shortfalls, simulate
from benchmarks.populations import SHAPES


@pytest.mark.parametrize("shape", SHAPES[:2], ids=lambda shape: shape.name)
def test_the_intervals_cover_about_as_often_as_they_claim(shape):
    covered = simulate(shape, draws=8, seed=0).covered
    for kind in ("new", "full"):
        hits = [hit for row in covered.values() for column in row if kind in column for hit in row[column]]
        assert 0.92 < fmean(hits) < 0.99


def test_coverage_outside_the_target_is_reported():
    rows = {"5 units": 90, "10 units": 99, "40 units": 98, "100 units": 95, "--precision 2": 92, "budget": 98}
    covered = {row: {"Accuracy, new": [share / 100]} for row, share in rows.items()}
    assert list(shortfalls(covered)) == [
        "Accuracy, new, 40 units: 98.0%",
        "Accuracy, new, --precision 2: 92.0%",
    ]
