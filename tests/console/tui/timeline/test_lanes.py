import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.tui.timeline.lanes import Axis, fitting_horizon, lanes_of
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.policy import NodeTimeline, Span, SpanKind

AXIS = Axis(1000, 100, 10)


def running(job, cores, end):
    return Span(SpanKind.RUNNING, job, "", "ann", 0, end, cores)


def picture(spans, depth):
    lanes = lanes_of(NodeTimeline("n1", NodeState.UP, 4, spans), AXIS, depth)
    return ["".join(cell.span.subject if cell.span else "." for cell in lane) for lane in lanes]


def test_the_longest_job_lies_lowest_and_kept_room_highest():
    kept = Span(SpanKind.KEPT, "k", "", "bob", 1030, 1060, 2)
    closed = Span(SpanKind.MAINTENANCE, "m", "", "root", 1080, None, 4)
    unplaced = Span(SpanKind.KEPT, "u", "", "bob", None, None, 4)
    spans = [running("a", 1, 1030), running("b", 2, None), kept, closed, unplaced]
    assert picture(spans, 4) == ["...kkk..mm", "aaakkk..mm", "b" * 10, "b" * 10]


def test_a_job_past_its_time_is_still_shown():
    assert picture([running("a", 4, 900)], 1) == ["a........."]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 12)), max_size=4), st.integers(1, 5))
def test_each_column_is_as_full_as_the_node_will_be(jobs, depth):
    spans = [running(str(n), cores, 1000 + 10 * end) for n, (cores, end) in enumerate(jobs)]
    lanes = lanes_of(NodeTimeline("n1", NodeState.UP, 16, spans), AXIS, depth)
    for x, column in enumerate(zip(*lanes, strict=True)):
        taken = sum(cores for cores, end in jobs if end > x)
        assert sum(cell.fill for cell in column if cell.span) / depth == pytest.approx(taken / 16)


def test_one_long_job_does_not_squeeze_the_rest():
    spans = [running("a", 1, 1600)] * 9 + [running("b", 1, 10**6)]
    assert fitting_horizon([NodeTimeline("n1", NodeState.UP, 16, spans)], 1000) == 900


def test_distant_maintenance_sets_the_period_only_when_no_job_does():
    later = [Span(SpanKind.MAINTENANCE, "m", "", "root", 1000 + 5 * 86400, None, 4)]
    for spans, seconds in ([running("a", 1, 4000), *later], 3600), (later, 7 * 86400):
        assert fitting_horizon([NodeTimeline("n1", NodeState.UP, 4, spans)], 1000) == seconds
