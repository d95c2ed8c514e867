"""The simulated model on numbers and time spans, and the simulated judge on every built-in prompt."""

import base64
import csv
import statistics

import pytest
import simplejpeg

from asynceval.core.question import Question
from asynceval.core.request import Request
from asynceval.media.synthesis import clip_frames
from asynceval.simulator import attachments
from asynceval.simulator.exchange import Prompt
from asynceval.simulator.model import respond
from asynceval.tasks import load_task
from tests.rig import Session

TIMES = [0.5 + second for second in range(16)]


@pytest.fixture(scope="module")
def task():
    return load_task("custom", {}, {})


@pytest.fixture(scope="module")
def cases(demo):
    """Each question, with its video as a clip and as timed frames."""
    with (demo["custom"] / "questions.csv").open() as file:
        rows = list(csv.DictReader(file))
    media = {}
    for name in {row["video"] for row in rows}:
        data = (demo["custom"] / name).read_bytes()
        jpegs = (simplejpeg.encode_jpeg(pixels.copy()) for pixels in clip_frames(data, TIMES))
        pictures = [attachments.picture(base64.b64encode(jpeg).decode()) for jpeg in jpegs]
        timed = [part for time, each in zip(TIMES, pictures, strict=True) for part in (f"[{time} s]", each)]
        media[name] = {"video": [attachments.film(data, 1)], "timed": timed, "untimed": pictures, "none": []}
    return [
        (
            Question(id="1", text=row["question"], answer=row["answer"], grader=row["grader"]),
            media[row["video"]],
        )
        for row in rows
    ]


def verdict(task, question, reply, graders=slice(None)):
    for grader in task.graders[question.grader_name][graders]:
        outcome = grader.grade(question, reply)
        if isinstance(outcome, Request):
            prompt = Prompt(model="simulated-judge", parts=[part.text for part in outcome.parts])
            return grader.read(question, respond(prompt, 0))
        if outcome:
            return outcome
    return None


def mean(task, cases, grader, shown, model="simulated-perfect", before=()):
    def value(question, media):
        reply = respond(Prompt(model=model, parts=[*before, *media[shown], task.prompt(question)]), 0)
        return verdict(task, question, reply).value

    return statistics.mean(value(*case) for case in cases if case[0].grader == grader)


@pytest.mark.parametrize("grader", ["number", "span"])
def test_the_answers_are_in_the_pixels(task, cases, grader):
    assert mean(task, cases, grader, "timed") == mean(task, cases, grader, "video") == 1
    assert mean(task, cases, grader, "timed", "simulated-small") < 1
    assert mean(task, cases, grader, "none") < 0.45


def test_a_span_needs_the_times_and_a_count_does_not(task, cases):
    assert mean(task, cases, "span", "untimed") < 0.45
    assert mean(task, cases, "number", "untimed") == 1


def test_the_frames_of_an_example_are_not_taken_for_the_questions(task, cases):
    question, media = cases[0]
    assert mean(task, cases, "span", "timed", before=[*media["timed"], task.example(question)]) == 1


@pytest.mark.parametrize(
    ("grader", "gold", "right", "wrong"),
    [
        ("number", "3", "At first two, but then three.", "Maybe 7."),
        ("span", "3 to 9", "It arrives at 3. It is gone at 9.", "From 10 until 12."),
        ("yes-no", "yes", "No, wait: yes.", "I think no."),
        ("multi-choice", "A, C", "Both C and A.", "Only B."),
        ("exact", "red", "It is red. The frames show that.", "It is blue."),
        ("judge-yes-no", "red", "It is red.", "It is blue."),
    ],
)
def test_the_judge_reads_each_built_in_prompt(task, grader, gold, right, wrong):
    options = dict(zip("ABC", "xyz", strict=True)) if grader == "multi-choice" else None
    question = Question(id="1", text="What?", answer=gold, options=options, grader=grader)
    values = [verdict(task, question, reply, slice(-1, None)).value for reply in (right, wrong, "")]
    assert values == [1, 0, 0]


@pytest.mark.parametrize("scale", [(0, 1), (1, 10)])
def test_the_judge_keeps_to_the_scale(scale):
    task, question = load_task("custom", {}, {}), Question(id="1", text="What?", answer="red")
    task.scale = scale
    assert tuple(verdict(task, question, reply).score for reply in ("Blue.", "Red.")) == scale


async def test_a_run_sends_the_times_that_spans_need(demo_data, simulator, tmp_path):
    card = await Session(
        data=demo_data["custom"],
        task_options={"grader_column": "grader"},
        model="openai-compatible/simulated-perfect",
        base_url=f"{simulator.url}/v1",
        extraction="rules",
        out=tmp_path / "run",
    )
    assert card["counts"]["correct"] == card["counts"]["selected"] == 8
