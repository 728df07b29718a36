"""The core, rebuilt from the store."""

import sys
import time
from collections.abc import Iterable, Iterator

from qdeck_daemon.core import membership
from qdeck_daemon.core.decrees import Decrees
from qdeck_daemon.core.jobs import ONLY_TASK, Job
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import Site
from qdeck_daemon.server.store import Store
from qdeck_protocol.codec import typed
from qdeck_protocol.jobs import State
from qdeck_protocol.policy import Party
from qdeck_protocol.request import Request


def _sharing_requests(jobs: Iterable[Job]) -> Iterator[Job]:
    """Jobs come in batches of the same request; they can share one copy of it."""
    known: dict[Request, Request] = {}
    for job in jobs:
        job.request = known.setdefault(job.request, job.request)
        job.owner = sys.intern(job.owner)
        if job.ready == ONLY_TASK:
            job.ready = ONLY_TASK
        yield job


def restore(site: Site, store: Store) -> Scheduler:
    core, now = Scheduler(site, store.next_number()), time.time()
    for facts in store.nodes():
        facts.since = facts.since if facts.drained_by else now
        membership.add_node(core, facts)
    for kind, name, value in store.policy():
        if kind == "decrees":
            core.decrees = typed(value, Decrees)
        elif kind == "groups":
            core.ledger.groups[name] = frozenset(value)
        else:
            tab = core.ledger.tab(Party(kind), name)
            tab.recent, tab.at = value
    for row in store.lately_run():
        if row.started and row.ended and not row.tasks:
            core.habits.add(row.owner, row.cores, row.walltime, row.ended - row.started)
            if row.state is State.DONE:
                core.run_times.add(row.owner, row.name, row.ended - row.started)
    core.restore(_sharing_requests(store.live_jobs()), store.live_runs(), now)
    return core
