"""What the pool does, as a whole run sees it."""

import json

from tests.rig import Session, error, scripted, write_questions


async def test_a_question_has_the_same_key_streamed_or_not(tmp_path):
    data = write_questions(tmp_path / "questions.jsonl", 3)
    async with scripted("A") as server:
        for stream in (True, False):
            await Session(data=data, base_url=server.url, out=tmp_path / "run", stream=stream)
    assert [body.get("stream") for body in server.bodies] == [True] * 3


async def test_broken_questions_fail_and_each_probe_is_journalled(tmp_path, monkeypatch):
    monkeypatch.setattr("asynceval.pool.retries.backoff", lambda _: 0.001)
    data = write_questions(tmp_path / "questions.jsonl", 10)
    async with scripted(lambda body: error(502) if "Question 7?" in str(body) else "A") as server:
        for _ in range(2):
            await Session(data=data, base_url=server.url, out=tmp_path / "run", price="1,1", budget=1)
    records = [json.loads(line) for line in next(tmp_path.rglob("journal.jsonl")).read_text().splitlines()]
    kinds = [record["type"] for record in records]
    assert (kinds.count("reply"), kinds.count("attempt")) == (9, len(server.bodies))
    assert kinds.count("probe") == len(server.bodies) - 9 - 2 * 6 > 0
    assert [record["question"] for record in records if record.get("final")] == ["q7", "q7"]
