import pytest

import asynceval
from tests.rig import write_questions


@pytest.fixture
def options(tmp_path, simulator_url):
    data = write_questions(tmp_path / "q.jsonl", 5, topic="colours")
    return {
        "data": data,
        "model": "openai-compatible/m",
        "base_url": f"{simulator_url}/v1",
        "out": tmp_path / "run",
    }


async def test_the_blocking_form_works_inside_a_running_loop_as_in_a_notebook(options):
    run = asynceval.run("custom", sample=3, **options)
    assert run.score()["counts"]["scored"] == 3
    run = await asynceval.run_async("custom", **options)
    rows = asynceval.load_run(str(run.path)).rows()
    assert sorted((row["id"], row["topic"]) for row in rows) == [(f"q{i}", "colours") for i in range(5)]
    assert sum(row["correct"] for row in rows) == run.score()["counts"]["correct"]


def test_a_misspelt_keyword_gets_a_suggestion(options):
    with pytest.raises(asynceval.UsageError, match="Did you mean 'sample'"):
        asynceval.run("custom", sampel=3, **options)


def test_a_stopped_run_returns_and_logs_why(options, caplog):
    assert not asynceval.run("custom", price=(1, 4), budget=0, **options).score()["complete"]
    assert "budget" in caplog.text


def test_the_public_names():
    assert {name for name in asynceval.__all__ if getattr(asynceval, name)} == {
        "AsyncevalError", "Run", "UsageError", "__version__", "load_run", "run", "run_async",
    }  # fmt: skip
