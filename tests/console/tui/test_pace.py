from qdeck_console.tui.feed import only_seconds_differ
from qdeck_console.tui.pace import BYTES_PER_SECOND, Pace
from qdeck_protocol.reasons import Explanation


def test_large_updates_delay_the_next_but_never_the_answer_to_a_key():
    pace = Pace()
    pace.answered()
    pace.sent(BYTES_PER_SECOND // 10)
    assert pace.delay == 0
    pace.sent(1000 * BYTES_PER_SECOND)
    assert 0 < pace.delay <= 4
    pace.touched()
    assert pace.delay == 0


def test_only_a_running_clock_is_held_back():
    def waiting(outlook):
        return Explanation("1", "Job 1 is waiting.", outlook=outlook)

    assert only_seconds_differ(waiting("in 3 minutes 2 seconds"), waiting("in 3 minutes 1 second"))
    assert not only_seconds_differ(waiting("after 2 jobs"), waiting("after 3 jobs"))
