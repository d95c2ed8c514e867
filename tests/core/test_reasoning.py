import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynceval.core.reasoning import split_reasoning

MARKS = [
    ("<think>", "</think>"),
    ("<THINKING>", "</THINKING>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
]
unmarked = st.text(st.characters(exclude_characters="<[◁"))


@given(st.sampled_from(MARKS), unmarked, unmarked)
def test_reasoning_is_parted_from_the_answer(marks, thought, answer):
    opens, closes = marks
    parted = (answer.strip(), thought.strip())
    assert split_reasoning(opens + thought + closes + answer) == parted
    assert split_reasoning(thought + closes + answer) == parted
    assert split_reasoning(opens + thought) == ("", thought.strip())


@given(unmarked)
def test_text_without_marks_is_untouched(text):
    assert split_reasoning(text) == (text, "")


@pytest.mark.parametrize(
    ("text", "parted"),
    [
        ("B\n<think>Or A?</think>", ("B", "Or A?")),
        ("<think>one</think>A<think>two</think>B", ("B", "one\n\nA\n\ntwo")),
        ("<think>I write </think> here</think>B", ("B", "I write\n\nhere")),
    ],
)
def test_several_marks(text, parted):
    assert split_reasoning(text) == parted
