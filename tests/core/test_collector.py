import gc
import weakref

from asynceval.core.collector import collector_paused, collector_relaxed


class Loop:
    def __init__(self):
        self.me = self


def test_overlapping_runs_leave_the_threshold_as_it_was():
    before = gc.get_threshold()
    first, second = collector_relaxed(), collector_relaxed()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold()[0] > before[0]
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == before


def test_a_cycle_made_during_a_pause_can_still_be_collected():
    with collector_paused():
        loop = weakref.ref(Loop())
    assert gc.isenabled()
    gc.collect()
    assert loop() is None


def test_a_pause_keeps_what_the_host_program_froze():
    gc.freeze()
    try:
        with collector_paused():
            pass
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
