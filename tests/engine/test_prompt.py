"""Still images, the frames' times and examples, as they reach the server."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import simplejpeg

from asynceval.plugin import Clip, Dataset, Question, Source, Task
from tests.release.pinned import installed
from tests.release.test_release import RELEASE
from tests.rig import Session, scripted

ASKED = Question(id="q", text="Which?", options={"A": "x", "B": "y"}, answer="A")


class Given(Task):
    questions = ()

    def load(self, data):
        return Dataset(questions=list(self.questions), layout={"title": "Given", "breakdowns": []})


def picture(name, grey=0):
    Path(name).write_bytes(simplejpeg.encode_jpeg(np.full((32, 48, 3), grey, np.uint8)))
    return Source(str(Path(name).resolve()))


@pytest.fixture
def clip():
    return Clip(Source(str(Path(shutil.copy(RELEASE / "data" / "custom" / "v.mp4", ".")).resolve())), 1, 3)


@pytest.fixture
async def sent(monkeypatch):
    """Runs one question, and gives the first line of each part of any request that it made."""
    async with scripted("A") as server:

        async def run(question, **options):
            monkeypatch.setattr(Given, "questions", [question])
            server.bodies.clear()
            with installed("given", Given):
                await Session(task="given", data=".", base_url=server.url, frames=2, **options)
            return [
                part.get("text", "<image>").splitlines()[0]
                for body in server.bodies
                for content in [body["messages"][-1]["content"]]
                for part in ([{"text": content}] if isinstance(content, str) else content)
            ]

        yield run


async def test_a_still_goes_alone_or_after_the_video_and_its_content_is_keyed(sent, clip):
    alone = replace(ASKED, images=(picture("a.jpg"),))
    assert await sent(alone) == ["<image>", "Which?"]
    assert await sent(alone) == []
    picture("a.jpg", 255)
    assert await sent(alone) == ["<image>", "Which?"]
    both = replace(alone, clips=(clip,))
    assert await sent(both) == ["<image>", "<image>", "Image 1:", "<image>", "Which?"]
    assert await sent(both, ablation="no-video") == ["<image>", "Which?"]


async def test_times_count_from_the_clips_start_and_are_on_for_spans(sent, clip):
    question = replace(ASKED, clips=(clip,))
    assert await sent(question) == ["<image>", "<image>", "Which?"]
    assert await sent(question, timestamps=False) == []
    first, _, last, *_ = stamped = await sent(question, timestamps=True)
    assert first == "[0.0 s]"
    assert 1 <= float(last.strip("[ s]")) <= 2
    assert await sent(question, timestamps=True, ablation="shuffled-frames", seed=1) == stamped
    span = Question(id="q", text="When?", answer="0 to 1", clips=(clip,), grader="span")
    assert (await sent(span))[:4] == stamped[:4]
    assert (await sent(span, timestamps=False, out="plain"))[:2] == ["<image>", "<image>"]


async def test_examples_come_first_with_their_media_and_are_keyed(sent, clip):
    example = replace(ASKED, id="e", text="For example?", images=(picture("a.jpg"),))
    question = replace(ASKED, clips=(clip,), examples=(example,))
    parts = await sent(question)
    assert (parts[0], parts[2:]) == ("<image>", ["<image>", "<image>", "Which?"])
    assert "For example?" in parts[1]
    assert await sent(question) == []
    assert await sent(replace(question, examples=(replace(example, answer="B"),))) == parts
