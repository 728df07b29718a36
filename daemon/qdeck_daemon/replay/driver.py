"""Stands in for the server and its agents. The core learns a run time only when the job ends."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from heapq import heappop, heappush
from math import inf

from qdeck_daemon.core import membership
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import Site
from qdeck_protocol.agents import Join
from qdeck_protocol.policy import PastJob
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Demand, Part, Request
from qdeck_protocol.runs import Ending, Machine, Run, Usage
from qdeck_protocol.units import GIB

_JOBS_BETWEEN_REPORTS = 1000


def replay(
    jobs: Sequence[PastJob],
    nodes: Mapping[str, int],
    site: Site,
    report: Callable[[int], None] = lambda done: None,
) -> list[float | None]:
    """The start of each job, or None. At each instant: endings, arrivals, then scheduling."""
    core = Scheduler(site)
    core.lookout, first = None, core.next_number  # Nobody reads these jobs' histories.
    for name, cores in nodes.items():
        membership.join(core, Join(name, cores, cores * GIB, Machine(), 0, ""), 0)

    @cache
    def request(cores: int, walltime: int, queue: str, account: str) -> Request:
        demand = Demand((Part(cores=cores),), len(nodes) > 1 and cores > 1, walltime=walltime)
        queue = queue if queue in site.queues else site.default_queue
        return Request("job", queue, demand, account=account)

    starts: list[float | None] = [None] * len(jobs)
    ends: list[tuple[float, int, Run]] = []
    arrived = 0
    while arrived < len(jobs) or ends:
        now = min(
            jobs[arrived].submitted if arrived < len(jobs) else inf, ends[0][0] if ends else inf
        )
        while ends and ends[0][0] <= now:
            _, place, run = heappop(ends)
            ending, run.usage = Ending(End.SUCCESS, now), Usage(jobs[place].seconds)
            core.close_run(run, ending, now)
            core.end_task(core.jobs[run.key.number], run, ending, now)
        while arrived < len(jobs) and (job := jobs[arrived]).submitted <= now:
            core.submit(
                job.owner, request(job.cores, job.walltime, job.queue, job.account), {}, now
            )
            if not (arrived := arrived + 1) % _JOBS_BETWEEN_REPORTS:
                report(arrived)
        core.schedule(now)
        for run, share in core.take_effects().launches:
            if not share:
                starts[place := run.key.number - first] = now
                heappush(ends, (now + jobs[place].seconds, place, run))
    return starts
