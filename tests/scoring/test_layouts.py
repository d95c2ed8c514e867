import pytest
from pydantic import TypeAdapter

from asynceval.core.errors import UsageError
from asynceval.core.layout import Layout, headline_of, metrics_of
from asynceval.core.results import PassMark, Result
from asynceval.scoring.layouts import with_default_metrics
from tests.scoring.made_runs import GROUPED, PLAIN, VARIANTS, question

SPAN, CHOICE = question(1, grader="span"), question(2, tags={"level": ["b", "a"]})


def test_spans_bring_their_metrics_and_head_a_benchmark_of_nothing_else():
    layout = with_default_metrics(PLAIN, [SPAN])
    assert list(metrics_of(layout)) == ["accuracy", "mean_iou", "recall@0.3", "recall@0.5", "recall@0.7"]
    assert headline_of(layout) == "mean_iou"
    assert TypeAdapter(Layout).validate_python(layout) == layout
    assert headline_of(with_default_metrics(PLAIN, [SPAN, CHOICE])) == "accuracy"
    assert with_default_metrics(PLAIN, [CHOICE]) == PLAIN


def test_the_earlier_form_of_robustness_is_a_metric():
    assert metrics_of(GROUPED)["robustness"] == {"kind": "robustness", "tag": "variant", "variants": VARIANTS}


def test_categories_are_listed_from_the_data():
    layout = PLAIN | {"metrics": {"average": {"kind": "categories", "tag": "level"}}}
    assert with_default_metrics(layout, [SPAN, CHOICE])["metrics"]["average"]["categories"] == ["a", "b"]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"kind": "categories"}, "needs `tag`"),
        ({"kind": "categories", "tag": "levle"}, "No question has the tag 'levle'"),
        ({"kind": "threshold", "at_least": 50}, "from 0 to 1"),
        ({"kind": "groups", "tables": [{"scores": [0, 100], "steps": [1, 1]}]}, "one for each question"),
        ({"kind": "robustness", "tag": "level", "variants": ["a"]}, "cannot be the headline"),
    ],
)
def test_a_metric_that_cannot_be_worked_out_is_refused(metric, message):
    with pytest.raises(UsageError, match=message):
        with_default_metrics(PLAIN | {"metrics": {"main": metric}, "headline": "main"}, [CHOICE])


@pytest.mark.parametrize(
    ("fields", "mark", "scale", "worth"),
    [
        ({"score": 4}, ">3", (0, 5), 1),
        ({"score": 4}, "mean", (0, 5), 0.8),
        ({"score": 4, "value": 1 / 3}, "Mean", (1, 10), 1 / 3),
        ({"score": 4, "value": 1 / 3}, "7", (1, 10), 0),
        ({"value": 0.25, "choice": "A"}, ">3", (0, 5), 0.25),
        ({"choice": "A"}, "mean", (0, 5), 1),
    ],
)
def test_worth(fields, mark, scale, worth):
    assert Result(CHOICE, outcome="answered", **fields).worth(PassMark.parse(mark, scale)) == worth


def test_a_pass_mark_must_lie_on_the_scale():
    with pytest.raises(UsageError, match=r"from 0 to 1\. Write '>0\.5', '>=0\.5' or 'mean'"):
        PassMark.parse(">3", (0, 1))
