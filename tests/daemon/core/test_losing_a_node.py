import pytest

from qdeck_daemon.core import membership
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Usage
from tests.support.core import Rig


@pytest.mark.parametrize("order", [("n1", "n2"), ("n2", "n1")])
@pytest.mark.parametrize(
    ("own", "lost_after", "runs_again"),
    [(End.EXIT_CODE, 1, True), (End.EXIT_CODE, 3600, False), (End.SUCCESS, 1, False)],
)
def test_a_script_that_fails_as_another_node_goes_runs_again(order, own, lost_after, runs_again):
    rig = Rig([(1, 8), (1, 8)])
    job = rig.submit(nodes="n1+n2")
    key = rig.core.run_of(JobId(job.number)).key
    endings = {"n1": Ending(own, rig.now), "n2": Ending(End.NODE_LOST, rig.now + lost_after)}
    for node in order:
        membership.report_end(rig.core, rig.node(node), key, endings[node], Usage(), rig.now)
    assert job.unstarted == runs_again
    assert runs_again or job.ending.cause is own


@pytest.mark.parametrize(("own", "is_named"), [(End.EXIT_CODE, True), (End.SUCCESS, False)])
def test_a_failure_names_the_nodes_that_were_silent(own, is_named):
    rig = Rig([(1, 8)] * 3)
    job = rig.submit(nodes="n1+n2+n3")
    key, ending = rig.core.run_of(JobId(job.number)).key, Ending(own, rig.now)
    membership.lose_contact(rig.core, rig.node("n2"), rig.now)
    for node in "n1", "n3":
        membership.report_end(rig.core, rig.node(node), key, ending, Usage(), rig.now)
    assert job.ending.cause is own
    assert ("because n2 went out of contact" in job.ending.warning) == is_named
