"""The orders that start a run on each of its nodes."""

from msgspec.structs import replace

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.site import Site
from qdeck_daemon.dialects.launching import build_launch
from qdeck_protocol.agents import Launch
from qdeck_protocol.request import Submission
from qdeck_protocol.runs import Run


def launch_order(site: Site, home: str, job: Job, submission: Submission, run: Run) -> Launch:
    request = job.request
    order = build_launch(site, job.owner, request, submission, run)
    order.variables["QDECK_HOME"] = home
    order.name, order.queue, order.account = request.name, request.queue, request.account
    order.gpus, order.walltime = run.shares[0].gpus, run.walltime
    if len(run.shares) > 1:
        order.nodes = [(share.node, len(share.slots)) for share in run.shares]
    return order


def standby_order(first: Launch, job: Job, run: Run, place: int) -> Launch:
    share = run.shares[place]
    memory = share.memory if first.memory else 0
    return replace(
        first, standby=True, script=b"", slots=share.slots, memory=memory, gpus=share.gpus
    )
