import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynceval.core.question import Question
from asynceval.tasks.rotation import rotations


def asked(*texts, answer="A", text="Which?", **more):
    return Question(id="q", text=text, answer=answer, options=dict(zip("ABCDE", texts, strict=False)), **more)


def orders(question):
    return [list(each.options.values()) for each in rotations(question)]


@given(st.sets(st.sampled_from("ABCDEFG"), min_size=3).map(sorted), st.data())
def test_the_gold_takes_every_letter_and_what_belongs_to_an_option_moves_with_it(letters, data):
    gold, also, wrong, *_ = data.draw(st.permutations(letters))
    options = {letter: f"thing {ord(letter)}" for letter in letters}
    question = Question(
        id="q", text="?", answer=gold, options=options, alternatives=[also], distractors={wrong: "near"}
    )
    turned = rotations(question)
    assert turned[0] is question
    assert sorted(each.answer for each in turned) == letters
    assert len({each.id for each in turned}) == len(letters)
    for each in turned[1:]:
        assert (each.rotation_of, each.unit, list(each.options)) == ("q", question.unit, letters)
        moved = [each.answer, *each.alternatives, *each.distractors]
        assert [each.options[letter] for letter in moved] == [options[one] for one in (gold, also, wrong)]


def test_a_set_of_letters_moves():
    turned = rotations(asked("x", "y", "z", answer="AC", grader="multi-choice"))
    assert [each.answer for each in turned] == ["AC", "A, B", "B, C"]


@pytest.mark.parametrize(
    "last", ["None of the above.", "All of the above", "No one is correct above.", "以上都不对"]
)
def test_an_option_about_those_above_stays_in_place(last):
    assert orders(asked("x", "y", last)) == [["x", "y", last], ["y", "x", last]]


def test_nothing_crosses_all_of_the_above():
    assert orders(asked("x", "y", "Both of the above", "z"))[1:] == [["y", "x", "Both of the above", "z"]]


@pytest.mark.parametrize("form", ["Both {} and {}", "({}) or ({}).", "Options {} and {} happen at once"])
def test_letters_in_an_option_follow_the_options_that_they_name(form):
    assert orders(asked("x", "y", "z", form.format("A", "B")))[1:] == [
        ["z", "x", "y", form.format("B", "C")],
        ["y", "z", "x", form.format("A", "C")],
    ]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Which notes?", ["C, B", "A, C", "B, A"]),
        ("Which of A and B wins?", ["the first", "the second", "A and B"]),
        ("Where?", ["Above.", "Both hands below", "the man below"]),
    ],
)
def test_text_that_only_looks_like_a_reference_moves_unchanged(text, options):
    assert orders(asked(*options, text=text))[1] == options[-1:] + options[:-1]


@pytest.mark.parametrize(
    "question",
    [
        Question(id="q", text="?", answer="A"),
        asked("x", "y", answer=""),
        asked("x", "y", grader="caption"),
        asked("x", "y", text="Is option A so?"),
    ],
)
def test_some_questions_have_one_order(question):
    assert rotations(question) == [question]
