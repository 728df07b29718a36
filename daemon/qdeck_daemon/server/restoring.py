"""The core, rebuilt from the store."""

import time

from qdeck_daemon.core import membership
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import Site
from qdeck_daemon.server.store import Store


def restore(site: Site, store: Store) -> Scheduler:
    core, now = Scheduler(site, store.next_number()), time.time()
    for facts in store.nodes():
        facts.since = facts.since if facts.drained_by else now
        membership.add_node(core, facts)
    core.restore(store.live_jobs(), store.live_runs(), now)
    for owner, name, seconds in store.recent_run_times():
        core.run_times.add(owner, name, seconds)
    return core
