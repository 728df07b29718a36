"""Cancelling beats running again, in whichever order the news arrives."""

import pytest

from qdeck_daemon.core import control, membership
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Usage
from tests.support.core import Rig, check_invariants


@pytest.mark.parametrize("exit_code", [99, 100])
@pytest.mark.parametrize(("nodes", "reported"), [(1, 0), (2, 0), (2, 1)])
def test_a_job_cancelled_as_it_asks_to_run_again_ends(nodes, reported, exit_code):
    rig = Rig([(4, 8), (4, 8)])
    job = rig.submit(nodes=nodes, requeue_on=99, hold_on=100)
    run = rig.core.run_of(JobId(job.number))
    ending = Ending(End.EXIT_CODE, rig.now, exit_code)
    for place, share in enumerate(run.shares):
        if place == reported:
            control.cancel(rig.core, control.Target(job), "ann", "", rig.now)
        membership.report_end(rig.core, rig.node(share.node), run.key, ending, Usage(), rig.now)
    rig.schedule()
    assert job.ending
    assert job.ending.cause is End.CANCELLED
    check_invariants(rig.core, rig.now)
