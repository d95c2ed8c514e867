import os
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynceval.core.errors import UsageError
from asynceval.core.question import Question
from asynceval.engine.sample import filter_questions, first_questions, sample_order

seeds = st.integers(-5, 2**70)
# For each stratum, the size of each of its units.
shapes = st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=25), min_size=1, max_size=6)


def asked(name, group=None, **tags):
    return Question(id=str(name), text="?", answer="A", group=group, tags=tags)


def benchmark(shape):
    return [
        asked(f"{kind}-{unit}-{member}", f"{kind}-{unit}" if size > 1 else None, kind=str(kind))
        for kind, sizes in enumerate(shape)
        for unit, size in enumerate(sizes)
        for member in range(size)
    ]


def ids(units):
    return [question.id for unit in units for question in unit]


@given(shapes, seeds)
def test_every_question_comes_once_and_beside_its_group(shape, seed):
    questions = benchmark(shape)
    units = sample_order(questions, ["kind"], seed)
    assert sorted(ids(units)) == sorted(question.id for question in questions)
    assert len(units) == sum(map(len, shape))
    assert all(len({question.unit for question in unit}) == 1 for unit in units)


@given(shapes, seeds, st.randoms(use_true_random=False))
def test_the_order_of_rows_does_not_matter(shape, seed, random):
    questions = benchmark(shape)
    shuffled = random.sample(questions, len(questions))
    assert sample_order(shuffled, ["kind"], seed) == sample_order(questions, ["kind"], seed)


@given(shapes, seeds)
def test_in_every_prefix_each_stratum_is_within_one_unit_of_a_common_fraction(shape, seed):
    taken = Counter()
    for unit in sample_order(benchmark(shape), ["kind"], seed):
        taken[int(unit[0].tag("kind"))] += 1
        least = max((taken[kind] - 1) / len(sizes) for kind, sizes in enumerate(shape))
        most = min((taken[kind] + 1) / len(sizes) for kind, sizes in enumerate(shape))
        assert least < most


@given(shapes, seeds, st.integers(1, 120), st.integers(0, 50))
def test_a_sample_is_the_shortest_whole_prefix_and_a_larger_one_contains_it(shape, seed, n, more):
    units = sample_order(benchmark(shape), ["kind"], seed)
    small, large = first_questions(units, n), first_questions(units, n + more)
    assert small == large[: len(small)] == units[: len(small)]
    assert len(ids(small[:-1])) < n
    assert len(ids(small)) >= n or small == units


@given(seeds)
def test_twenty_of_a_sorted_hundred_are_five_of_each_category(seed):
    units = sample_order([asked(row, kind=str(row // 25)) for row in range(100)], ["kind"], seed)
    assert Counter(unit[0].tag("kind") for unit in first_questions(units, 20)) == dict.fromkeys("0123", 5)


def test_a_rare_stratum_is_as_likely_to_be_drawn_as_any_other():
    questions = benchmark([[1], [1] * 3, [1] * 16])
    drawn = Counter(name for seed in range(1000) for name in ids(sample_order(questions, ["kind"], seed)[:5]))
    assert len(drawn) == 20
    assert all(200 < times < 300 for times in drawn.values())


def test_several_columns_stratify_by_their_combinations():
    questions = [asked(row, size=str(row % 2), colour=str(row % 3)) for row in range(60)]
    first = sample_order(questions, ["size", "colour"], 0)[:6]
    assert len({int(name) % 6 for name in ids(first)}) == 6


def test_a_column_that_varies_within_groups_does_not_split_them():
    questions = [asked(row, str(row // 2), variant=str(row % 2)) for row in range(8)]
    assert [len(unit) for unit in sample_order(questions, ["variant"], 0)] == [2, 2, 2, 2]


def test_the_order_never_changes_since_stored_runs_and_their_comparisons_rest_on_it():
    questions = [asked(row, kind=str(row % 3)) for row in range(10)]
    assert "".join(ids(sample_order(questions, ["kind"], 0))) == "3546810297"
    assert "".join(ids(sample_order(questions, ["kind"], 1))) != "3546810297"


def test_another_process_draws_the_same_order():
    questions = [asked(row, str(row // 2), kind=f"kind {row % 5}") for row in range(40)]
    script = (
        "from asynceval.core.question import Question; from asynceval.engine.sample import sample_order;"
        f"print([q.id for unit in sample_order({questions!r}, ['kind'], 3) for q in unit])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == str(ids(sample_order(questions, ["kind"], 3)))


ROWS = [
    asked("a", "g", level="1", game="Apex"),
    asked("b", "g", level="2", game="Apex"),
    asked("c", level="2", game="Valheim"),
    asked("d", level="3"),
]


@pytest.mark.parametrize(
    ("where", "chosen", "kept"),
    [
        ({}, (), "abcd"),
        ({"level": ("1", "3")}, (), "ad"),
        ({"level": ("2",), "game": ("Apex",)}, (), "b"),
        ({"game": (" apex",)}, (), "ab"),
        ({"game": ("",)}, (), "d"),
        ({"group": ("g",)}, (), "ab"),
        ({"level": ("2",)}, ("c", "a"), "c"),
    ],
)
def test_filters(where, chosen, kept):
    assert "".join(question.id for question in filter_questions(ROWS, where, chosen)) == kept


def test_an_exact_id_does_not_bring_in_one_that_differs_in_case():
    assert ids([filter_questions([asked("x"), asked("X")], {}, ["X"])]) == ["X"]


@pytest.mark.parametrize(
    ("where", "chosen", "message"),
    [
        ({"levle": ("1",)}, (), "no column 'levle'. Did you mean 'level'"),
        ({"level": ("1", "9")}, (), "has the level '9'. Choose from '1', '2', '3'"),
        ({}, ("a", "y", "z"), "has the id 'y', 'z'"),
        ({"level": ("1",)}, ("d",), "all the filters together"),
    ],
)
def test_a_filter_that_matches_nothing_is_named(where, chosen, message):
    with pytest.raises(UsageError, match=message):
        filter_questions(ROWS, where, chosen)


def test_an_unknown_stratum_is_refused():
    with pytest.raises(UsageError, match="--stratify: the questions have no column 'gaem'"):
        sample_order(ROWS, ["gaem"], 0)
