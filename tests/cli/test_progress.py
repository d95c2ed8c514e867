from asynceval.display.progress import _Pace, describe
from asynceval.engine.progress import Progress


def test_a_line_has_progress_score_rate_429s_and_time_left():
    progress = Progress(
        "m", total=1000, done=400, scored=398, worth=199, sent=410, failed=2, rate_limited=3, spent=1.5
    )
    line = "400/1,000 done  120/min  score 50.0%  2 failed  410 requests (3 rate-limited)  $1.50  5 min left"
    assert describe(progress, 2) == line


def test_nothing_is_guessed_before_the_first_reply():
    assert describe(Progress("m", total=10), 0) == "0/10 done  0/min  0 requests"


def test_a_wait_is_named():
    assert describe(Progress("m", total=10, waiting_for="quota"), 0).endswith("waiting for quota")
    assert describe(Progress("m", total=10, waiting_for="budget"), 0).endswith("paced by the budget")


def test_the_pace_starts_again_with_the_next_run():
    pace = _Pace(0, 0)
    assert [pace.per_second(*point) for point in ((100, 2), (200, 3), (300, 0), (310, 5))][2:] == [0, 0.5]
