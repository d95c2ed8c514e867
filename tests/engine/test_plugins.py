"""A plugin may use any name that the first release left free."""

from importlib.metadata import EntryPoint

import pytest

from asynceval.core.plugins import registered
from asynceval.plugin import Compatible, Dataset, GradedTask, Question, Task
from tests.release.pinned import installed
from tests.rig import Session, command, scripted, write_questions

LATER = sorted({*dir(GradedTask), "notes", "_template", "_filled"} - set(dir(Task)))


class Plain(Task):
    def load(self, data):
        questions = [
            Question(id="c", text="Which?", options={"A": "red", "B": "blue"}, answer="A"),
            Question(id="o", text="What?", answer="red"),
        ]
        return Dataset(questions=questions, layout={"title": "Plain", "breakdowns": []})


class WithAttributes(Plain):
    def __init__(self, options, templates):
        vars(self).update(dict.fromkeys(LATER, (640, 480)))
        super().__init__(options, templates)

    def prompt(self, question):
        assert {getattr(self, name) for name in LATER} == {(640, 480)}
        return super().prompt(question)


WithProperties = type(
    "WithProperties", (Plain,), dict.fromkeys(LATER, property(lambda _: 1 / 0)) | {"__module__": __name__}
)


class WithoutInit(Plain):
    def __init__(self, options, templates):
        self.templates, self.request_options = dict(self.default_templates), {}


@pytest.mark.parametrize("kind", [WithAttributes, WithProperties, WithoutInit])
async def test_a_tasks_own_members_change_nothing(kind):
    async def outcome(plugin):
        async with scripted("A") as model, scripted('{"score": 4}') as judge:
            judging = {"judge": "openai-compatible/j", "judge_base_url": judge.url}
            with installed("mine", plugin):
                card = await Session(
                    task="mine", data=".", out=plugin.__name__, base_url=model.url, **judging
                )
        return card["metrics"]["accuracy"]["value"], sorted(map(str, model.bodies + judge.bodies))

    assert await outcome(kind) == (100, (await outcome(Plain))[1])


def test_a_tasks_own_members_are_not_listed():
    with installed("mine", WithProperties):
        assert "property" not in command("list").stdout


class Host(Compatible):
    context_window, key_header, cap_field, default_address = "8k", "X-Key", "limit", "localhost"
    sampling = default_sampling = notices = addresses = ended = for_model = "mine"


async def test_a_providers_own_members_change_nothing(tmp_path, monkeypatch):
    point = EntryPoint("mine", f"{__name__}:Host", "asynceval.providers")
    monkeypatch.setitem(registered("provider"), "mine", point)
    monkeypatch.setenv("OPENAI_COMPATIBLE_API_KEY", "not-a-real-key")
    data = write_questions(tmp_path / "q.jsonl", 1)
    async with scripted("A") as model:
        card = await Session(model="mine/m", data=data, base_url=model.url)
    assert (card["metrics"]["accuracy"]["value"], "max_tokens" in model.bodies[0]) == (100, True)
