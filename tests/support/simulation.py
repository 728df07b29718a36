"""The core and the store among model agents, with crashes, lost and repeated messages and clock
steps. `python -m tests.support.simulation 10000` runs that many seeds."""

import random
import sys
from collections import deque
from contextlib import suppress
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from qdeck_daemon.core import control, membership
from qdeck_daemon.core.control import Target
from qdeck_daemon.core.decrees import Decrees
from qdeck_daemon.server.restoring import restore
from qdeck_daemon.server.store import Store
from qdeck_protocol.agents import Forget, Kill
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Submission, Submitter
from qdeck_protocol.runs import Ending, RunKey, Usage
from qdeck_protocol.units import GIB
from tests.support.core import ADMIN, Rig, check_invariants, settings_of
from tests.support.workloads import (
    USERS,
    random_decree,
    random_nodes,
    random_request,
    random_shape,
    random_site,
)


class ModelAgent:
    def __init__(self, name, cores, memory):
        self.name, self.cores, self.memory = name, cores, memory
        self.boots, self.connected = 0, False
        self.spool = {}  # Each run's ending, or None while it runs.
        self.inbox, self.outbox = deque(), deque()

    def end(self, key, ending):
        if self.spool.get(key) is None:
            self.spool[key] = ending
        self.outbox.append((key, self.spool[key]))

    def running(self):
        return [key for key, ending in self.spool.items() if ending is None]


class Simulation(Rig):
    def __init__(self, seed, chooses_hosts=True):
        self._folder = TemporaryDirectory(dir="/dev/shm")  # Where syncing costs nothing.
        self.rng, self.store = random.Random(seed), Store(f"{self._folder.name}/store")
        self._chooses_hosts = chooses_hosts
        super().__init__((), *random_site(self.rng))
        sizes = enumerate(random_nodes(self.rng), 1)
        self.agents = {f"n{n}": ModelAgent(f"n{n}", c, int(m * GIB)) for n, (c, m) in sizes}
        self.executed, self.acknowledged, self.to_forget = set(), set(), []
        for agent in self.agents.values():
            self.connect(agent)
        self.commit()

    def run(self, steps=150):
        actions = {
            self.submit_one: 20, self.deliver: 30, self.end_one: 20, self.meddle: 10,
            self.disturb_node: 6, self.reconnect: 6, self.crash: 2, self.step_clock: 4,
            self.decree: 3, self.reload: 1,
        }  # fmt: skip
        for action in self.rng.choices(list(actions), actions.values(), k=steps):
            with suppress(Refusal):
                action()
            self.schedule()
            if self.rng.random() < 0.02:
                self.crash()  # Before the commit: the step never happened.
            self.commit()
            check_invariants(self.core, self.now)
            self.check_nodes()
        self.heal()
        self.store.close()
        self._folder.cleanup()

    def commit(self):
        effects = self.core.take_effects()
        for job in effects.jobs.values():
            if job.number not in self.acknowledged:
                self.store.stage(job, Submission([], b"", Submitter("login", "/")))
        self.store.write(effects)
        self.store.commit()
        self.acknowledged |= effects.jobs.keys()
        launches = [
            (run.shares[place].node, run.key) for run, place in effects.launches if not run.ending
        ]
        for name, order in [*launches, *effects.orders, *self.to_forget]:
            if self.agents[name].connected:
                self.agents[name].inbox.append(order)
        self.to_forget.clear()

    def check_nodes(self):
        """What really runs on a node in service is what the core has booked there."""
        for agent in self.agents.values():
            if self.node(agent.name).takes_jobs:
                assert set(agent.running()) <= self.node(agent.name).bookings.keys()

    def submit_one(self):
        user, earlier = self.rng.choice(USERS), list(self.jobs.values())
        self.submit(user, **random_request(self.rng, earlier, self._chooses_hosts))

    def deliver(self, everything=False):
        for agent in self.agents.values():
            while agent.connected and agent.inbox and (everything or self.rng.random() < 0.8):
                order = agent.inbox.popleft()
                for _ in range(1 + (self.rng.random() < 0.1)):
                    self.obey(agent, order)
            while agent.connected and agent.outbox and (everything or self.rng.random() < 0.8):
                key, ending = agent.outbox.popleft()
                for _ in range(1 + (self.rng.random() < 0.1)):
                    node = self.node(agent.name)
                    membership.report_end(self.core, node, key, ending, Usage(1), self.now)
                self.to_forget.append((agent.name, Forget([key])))

    def obey(self, agent, order):
        if isinstance(order, RunKey) and order not in agent.spool:
            assert (agent.name, order) not in self.executed, f"{order} ran twice"
            self.executed.add((agent.name, order))
            agent.spool[order] = None
        elif isinstance(order, Kill):
            agent.end(order.key, order.ending)
        elif isinstance(order, Forget):
            for key in order.keys:
                agent.spool.pop(key, None)

    def end_one(self, causes=(End.SUCCESS,) * 5 + (End.EXIT_CODE, End.NODE_FAULT)):
        agent = self.rng.choice(list(self.agents.values()))
        if running := agent.running():
            agent.end(self.rng.choice(running), Ending(self.rng.choice(causes), self.now, 1))

    def meddle(self):
        if not self.core.jobs:
            return
        job, core, now = self.rng.choice(list(self.core.jobs.values())), self.core, self.now
        some = job.is_array and self.rng.random() < 0.5
        target = Target(job, Indexes.of_numbers(self.rng.sample(range(10), 4)) if some else None)
        self.rng.choice(
            [
                lambda: control.hold(core, target, Hold("root", now)),
                lambda: control.release(core, target, ADMIN, now),
                lambda: control.cancel(core, target, "root", "", now),
                lambda: control.requeue(core, target, "root", "", now),
                lambda: self.alter(job, settings_of(random_shape(self.rng))),
                lambda: self.alter(job, settings_of({"walltime": 900, "priority": 1})),
            ]
        )()

    def disturb_node(self):
        agent = self.rng.choice(list(self.agents.values()))
        node, trouble = self.node(agent.name), self.rng.randrange(5)
        if trouble == 0:
            membership.drain(self.core, node, "root", "", "", self.now)
        elif trouble == 1:
            membership.resume(self.core, node, self.now)
        elif agent.connected:
            agent.connected = False
            membership.lose_contact(self.core, node, self.now)
        elif trouble == 2:
            membership.declare_dead(self.core, node, "root", self.now)
        else:
            agent.boots += 1
            agent.spool.clear()

    def reconnect(self):
        for agent in self.agents.values():
            if not agent.connected and self.rng.random() < 0.7:
                self.connect(agent)

    def connect(self, agent):
        agent.connected, agent.inbox = True, deque()
        agent.outbox = deque(item for item in agent.spool.items() if item[1])
        self.join(agent.name, agent.cores, agent.memory, str(agent.boots), agent.spool)

    def crash(self):
        self.core = restore(self.core.site, self.store)
        self.to_forget.clear()
        self.jobs = {n: self.core.jobs.get(n) or self.store.job(n) for n in self.acknowledged}
        assert all(self.jobs.values()), "an acknowledged job was lost"
        for agent in self.agents.values():
            agent.connected = False

    def decree(self):
        random_decree(self, self.rng)

    def reload(self):
        self.core.reconfigure(replace(self.core.site, fair_share=self.rng.random() < 0.5), self.now)

    def step_clock(self):
        self.now += self.rng.choice([1, 60, 3600, -600])

    def heal(self):
        """With nothing in the way any more, every job must end."""
        self.core.decrees = Decrees()
        self.core.decrees_changed()
        for _ in range(2000):
            if not self.core.jobs:
                break
            self.reconnect()
            self.commit()
            for agent in self.agents.values():
                if self.node(agent.name).facts.drained_by:
                    membership.resume(self.core, self.node(agent.name), self.now)
                for key in agent.running():
                    agent.end(key, Ending(End.SUCCESS, self.now, 0))
            self.deliver(everything=True)
            self.schedule()
            self.free_jobs()
            self.commit()
        assert not self.core.jobs, f"stuck: {list(self.core.jobs.values())}"
        for number in self.acknowledged:
            job = self.store.job(number)
            assert job.ending
            assert job.tally.ended == len(job.request.array or [0])

    def is_hopeless(self, job):
        code = self.why(job).reasons[0].code
        return code == "never_fits" or (code == "limit" and not self.core.runs)

    def free_jobs(self):
        for job in list(self.core.jobs.values()):
            if job.holds_on(None):
                control.release(self.core, Target(job), ADMIN, self.now)
            elif job.unstarted and self.is_hopeless(job):
                control.cancel(self.core, Target(job), "root", "", self.now)
            self.schedule()


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        print(f"seed {seed}", end="\r")
        Simulation(seed).run()
    print(f"{sys.argv[1]} seeds kept every invariant.")
