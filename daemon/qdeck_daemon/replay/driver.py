"""Stands in for the server and its agents. The core learns a run time only when the job ends."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from heapq import heappop, heappush
from math import inf

from qdeck_daemon.core import membership
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import Site
from qdeck_daemon.explain.remedies import is_possible
from qdeck_daemon.reading.demand import first_excess
from qdeck_protocol.agents import Join
from qdeck_protocol.policy import PastJob
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Demand, Part, Request
from qdeck_protocol.runs import Ending, Machine, Run, Usage

_JOBS_BETWEEN_REPORTS = 1000


def replay(
    jobs: Sequence[PastJob],
    nodes: Mapping[str, int],
    site: Site,
    report: Callable[[int], None] = lambda done: None,
) -> list[float | None]:
    """The start of each job, or None. At each instant: endings, arrivals, then scheduling."""
    core = Scheduler(site)
    core.lookout = None  # Nobody reads these jobs' histories.
    for name, cores in nodes.items():
        # With no memory to book, no limit on memory applies.
        membership.join(core, Join(name, cores, 0, Machine(), 0, ""), 0)

    @cache
    def admit(owner: str, cores: int, walltime: int, queue: str, account: str) -> Request | None:
        """None if the server would refuse it. In line, it could keep others from being tried."""
        demand = Demand((Part(cores=cores),), len(nodes) > 1 and cores > 1, walltime=walltime)
        queue = queue if queue in site.queues else site.default_queue
        request = Request("job", queue, demand, account=account, rerun=False)  # Never preempted.
        possible = is_possible(core, core.draft(owner, request, {}, 0), queue, demand)
        return request if possible and not first_excess(demand, site.queues[queue]) else None

    starts: list[float | None] = [None] * len(jobs)
    ends: list[tuple[float, int, Run]] = []
    places: dict[int, int] = {}  # In `jobs`, by the core's number.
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
            if request := admit(job.owner, job.cores, job.walltime, job.queue, job.account):
                places[core.submit(job.owner, request, {}, now).number] = arrived
            if not (arrived := arrived + 1) % _JOBS_BETWEEN_REPORTS:
                report(arrived)
        core.schedule(now)
        for run, share in core.take_effects().launches:
            if not share:
                starts[place := places.pop(run.key.number)] = now
                heappush(ends, (now + jobs[place].seconds, place, run))
    return starts
