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
