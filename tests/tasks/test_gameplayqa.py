import csv

import pytest

from asynceval.tasks import load_task
from tests.tasks.builders import as_csv, frames, gameplay_row, load, outline, refusal, write


def questions_of(folder, *rows, **options):
    write(folder / "qa.csv", as_csv(rows))
    return load("gameplayqa", folder, **options).questions


def test_a_row(tmp_path):
    (question,) = questions_of(tmp_path, gameplay_row())
    assert question.options[question.answer] == "the rook"
    kinds = {question.options[letter]: kind for letter, kind in question.distractors.items()}
    assert kinds == {"the pawn": "scene", "None": "temporal"}
    (clip,) = question.clips
    assert (clip.source.path, clip.start, clip.end) == (str(tmp_path / "annotation/p/videos/a.mp4"), 2, 9)
    tags = [question.tag(name) for name in ("level", "entity", "length", "views")]
    assert tags == ["L2", "Self action", "5 to 15 s", "1"]


def test_the_order_of_options_depends_on_the_id_and_its_own_seed_only(tmp_path):
    rows = [gameplay_row(f"q{number}") for number in range(20)]
    every = questions_of(tmp_path, *rows)
    assert {question.answer for question in every} == {"A", "B", "C"}
    assert questions_of(tmp_path, *rows[:9:-1]) == every[:9:-1]
    assert questions_of(tmp_path, *rows, option_seed=14) != every


@pytest.mark.parametrize(
    ("code", "right", "kind"),
    [("SA-EXIST-CrossVideo", "FALSE", "cross-video"), ("SA-EXIST-True", "true", "exist_negation")],
)
def test_true_or_false_ignores_the_distractor_columns(tmp_path, code, right, kind):
    (question,) = questions_of(tmp_path, gameplay_row(question_code=code, correct_option=right))
    assert sorted(question.options.values()) == ["False", "True"]
    assert question.options[question.answer] == right.capitalize()
    assert list(question.distractors.values()) == [kind]


@pytest.mark.parametrize(("indices", "numbers"), [("1,3", "24"), ("1.3", "24"), ("0,1,2", "12"), ("", "12")])
def test_views_are_numbered_by_their_indices(tmp_path, indices, numbers):
    (question,) = questions_of(tmp_path, gameplay_row(video_3_file_name="b.mp4", video_indices=indices))
    parts = load_task("gameplayqa").arrange(question, [frames(2, 3), frames(2)])
    assert outline(parts) == [f"Video {numbers[0]}:", 2, 3, f"Video {numbers[1]}:", 2]


def test_the_generalization_set_is_scored_apart_or_together(tmp_path):
    write(tmp_path / "qa.csv", as_csv([gameplay_row("main")]))
    extra = write(tmp_path / "qa_generalization.csv", as_csv([gameplay_row("extra")]))
    main, both = load("gameplayqa", tmp_path), load("gameplayqa", tmp_path, split="all")
    assert [question.id for question in main.questions] == ["main"]
    assert "split=generalization" in main.notes[0]
    assert "published" in main.layout
    assert [question.tag("split") for question in both.questions] == ["main", "generalization"]
    assert "published" not in both.layout
    assert load("gameplayqa", extra) == load("gameplayqa", tmp_path, split="generalization")


def test_bad_rows_are_listed(tmp_path):
    rows = [
        gameplay_row("a", video_end=1),
        gameplay_row("b", video_start=""),
        gameplay_row("c", question_code="SA-EXIST-True"),
        gameplay_row("d", video_1_file_name=""),
    ]
    message = refusal("gameplayqa", write(tmp_path / "qa.csv", as_csv(rows)))
    for row, column in enumerate(["video_end", "video_start", "correct_option", "video_1_file_name"], 2):
        assert f"row {row}, column '{column}'" in message


def test_real_option_order_equals_the_official_harness(real_data):
    folder = real_data / "gameplayqa"
    with (folder / "qa.csv").open(encoding="utf-8") as qa, (folder / "expected-order.csv").open() as order:
        rows, expected = list(csv.DictReader(qa)), {row["id"]: row for row in csv.DictReader(order)}
    questions = load("gameplayqa", folder).questions
    assert len(questions) == len(expected) == 66
    for question, row in zip(questions, rows, strict=True):
        texts = {"C": row["correct_option"]} | {f"D{n}": row[f"distractor_{n}"] for n in (1, 2, 3)}
        official = expected[question.id]
        assert list(question.options.values()) == [texts[key].strip() for key in official["order"].split("-")]
        assert question.answer == official["correct_letter"]
