import json
import re
import shutil
import socket
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import av
import pytest
import simplejpeg

from asynceval.core.errors import UsageError
from asynceval.core.question import Clip, Question
from asynceval.report.html.activity import Activity
from asynceval.report.view import questions
from asynceval.report.view.server import serving
from asynceval.report.view.watching import Watcher
from asynceval.store import lines, read_run
from asynceval.store.following import Follower
from asynceval.store.writing import open_folder
from benchmarks.report_size import write_run
from tests.report.pages import hold_back, viewer
from tests.report.test_html import TEXT_QUESTIONS, always_right, grey_video

KEY = "made-up-benchmark"


def get(url, **options):
    try:
        with urlopen(Request(url, **options)) as response:
            return response.status, response.read()
    except HTTPError as error:
        with error:
            return error.code, error.read()


def text_of(watcher, **options):
    watcher.refresh(**options)
    body = watcher.snapshot.page.decode().partition("<body")[2].partition("<script")[0]
    return " ".join(re.sub("<[^>]+>", " ", body).split())


def test_following_gives_what_reading_gives_at_any_byte_and_reads_no_line_twice(tmp_path, monkeypatch):
    whole = write_run(tmp_path / "run", TEXT_QUESTIONS, always_right)
    grow, follower = hold_back(whole.path, 1), Follower(whole.path, Activity)
    while (followed := follower.read()) != whole:
        assert followed == read_run(whole.path)
        grow(97)
    grow()
    follower.read()
    monkeypatch.setattr(lines, "decode", lambda line: pytest.fail("It read a line again."))
    assert follower.read() is follower.read()
    assert len(follower.fold.stretches[-1].attempts) == 8


def test_a_folder_that_is_started_afresh_is_read_afresh(tmp_path):
    follower = Follower(write_run(tmp_path / "run", TEXT_QUESTIONS[:2], always_right).path, Activity)
    follower.read()
    shutil.rmtree(tmp_path / "run")
    again = write_run(tmp_path / "run", TEXT_QUESTIONS, lambda _: ("wrong", "No."))
    assert follower.read() == again


def test_only_the_questions_that_changed_are_sent_again(tmp_path):
    grow = hold_back(write_run(tmp_path / "run", TEXT_QUESTIONS, always_right).path, 1 + 3 * 6)
    watcher = Watcher([tmp_path])

    def news(since):
        watcher.refresh()
        return questions.news(watcher.snapshot.listings[KEY], watcher.snapshot.version, since)

    first = news(0)
    assert [row["answers"][0]["outcome"] for row in first["questions"]] == ["answered"] * 6 + ["pending"] * 2
    grow()
    second = news(first["version"])
    assert [(place, row["answers"][0]["reply"]) for place, row in second["changed"]] == [
        (6, "Reply to q6"),
        (7, "Reply to q7"),
    ]
    assert news(second["version"]) == {"changed": [], "version": second["version"]}
    write_run(tmp_path / "later", TEXT_QUESTIONS, always_right, model="x/later", created=1.0)
    assert [run["label"] for run in news(second["version"])["runs"]][1:] == ["x/later"]


def test_large_journals_are_listed_in_short_and_the_page_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "_SEARCHED_BYTES", 16_000)
    watcher = Watcher([write_run(tmp_path / "run", TEXT_QUESTIONS, lambda _: ("right", "x" * 5000)).path])
    watcher.refresh()
    news = questions.news(watcher.snapshot.listings[KEY], watcher.snapshot.version, 0)
    assert "4,000 characters left out" in news["questions"][0]["answers"][0]["reply"]
    assert "first and last 500 characters" in news["note"]


def test_progress_gives_the_rate_the_spending_the_wait_and_the_errors(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1062.5)
    outcomes = iter(["right"] * 4 + ["failed"] + ["pending"] * 3)
    invocation = {"time": 1000.0, "budget": 2.0}
    run = write_run(
        tmp_path / "run", TEXT_QUESTIONS, lambda _: (next(outcomes), "."), cost=0.25, invocation=invocation
    )
    watcher = Watcher([run.path])
    text = text_of(watcher)
    for fact in (
        "3 of 60 requests in the last minute",
        "$1.00 of the $2.00 budget",
        "4 of 8 running server: 1",
    ):
        assert fact in text
    for reason, state in ("quota", "waiting for quota."), (None, "running"):
        with open_folder(run.path) as folder:
            folder.record({"type": "waiting", "time": 1060.0, "reason": reason})
        assert f"4 of 8 {state}" in text_of(watcher, rescore=False)
    monkeypatch.setattr("time.time", lambda: 1660.0)
    assert "No news for 10 min" in text_of(watcher)


def test_a_damaged_run_is_named_and_hides_no_other(tmp_path):
    for name in "ab":
        write_run(tmp_path / name, TEXT_QUESTIONS, always_right, label=name)
    (tmp_path / "a" / "run.json").write_text("{")
    text = text_of(Watcher([tmp_path]))
    assert "run.json is damaged" in text
    assert "b scores 100.0%" in text


def test_an_empty_folder_is_watched_and_any_other_without_runs_refused(tmp_path):
    assert "No run has started yet" in text_of(Watcher([tmp_path]))
    (tmp_path / "notes.txt").touch()
    for path in tmp_path, tmp_path / "notes.txt", tmp_path / "missing":
        with pytest.raises(UsageError, match="There are no runs in"):
            Watcher([path])


async def test_a_port_in_use_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="another --port"):
        async with serving([tmp_path], taken.getsockname()[1]):
            pass


def test_it_answers_only_reads_under_its_own_names(tmp_path):
    write_run(tmp_path / "run", TEXT_QUESTIONS, always_right)
    with viewer(tmp_path) as url:
        assert url.startswith("http://127.0.0.1:")
        for host, status in {
            "localhost:1234": 200,
            "other.example": 403,
            "localhost.example:80": 403,
        }.items():
            assert get(url, headers={"Host": host})[0] == status
        assert get(url, data=b"")[0] == 405
        for path in "run/journal.jsonl", "videos/a.mp4", "pictures/a/0", "questions?benchmark=x", "question":
            assert get(url + path)[0] == 404


def test_it_serves_the_frames_as_sent_and_the_clip_while_the_video_is_unchanged(tmp_path):
    source, runs = grey_video(tmp_path / "a.mp4"), tmp_path / "runs"
    asked = [Question(id="q", text="?", answer="yes", clips=(Clip(source), Clip(source, 0.5, 1.5)))]
    write_run(runs / "run", asked, lambda _: ("right", "long " * 9000), settings={"max_side": 32})
    before = {path: path.stat().st_mtime_ns for path in runs.rglob("*")}
    with viewer(runs) as url:
        get(url)
        found = json.loads(get(f"{url}question?benchmark={KEY}&position=0&id=q")[1])
        assert found["question"]["answers"][0]["reply"] == "long " * 9000
        picture = url + found["strips"][0]["pictures"][3]
        pixels = simplejpeg.decode_jpeg(get(picture)[1])
        assert (pixels.shape, pixels.mean()) == ((24, 32, 3), pytest.approx(36, abs=4))
        (whole, start), (window, _) = ((url + path, start) for path, start in found["players"][1]["files"])
        assert start == 0.5
        assert get(whole, headers={"Range": "bytes=4-7"}) == (206, b"ftyp")
        (tmp_path / "cut.mp4").write_bytes(get(window)[1])
        with av.open(tmp_path / "cut.mp4") as cut:
            assert cut.duration == av.time_base
        grey_video(tmp_path / "a.mp4", 21, 5)
        assert get(picture) == get(whole) == (404, b"a.mp4 is changed since the run.")
    assert {path: path.stat().st_mtime_ns for path in runs.rglob("*")} == before
