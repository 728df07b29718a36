"""The core without a server: nodes and jobs from a line each, and the invariants it must keep."""

from collections import Counter

from msgspec.structs import replace

from qdeck_daemon.core import control, governing, membership
from qdeck_daemon.core.booking import charge_for
from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.dependencies import Standing
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.explain.brief import brief_wait
from qdeck_daemon.explain.remedies import check_size
from qdeck_daemon.explain.waiting import explain_wait
from qdeck_daemon.reading.request import applied_settings, read_request
from qdeck_daemon.reading.site_file import read_site
from qdeck_protocol.agents import Join
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import End, Wait
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.runs import Ending, Machine, Usage
from qdeck_protocol.units import GIB

GROUPS = {"bob": frozenset({"lab"}), "cy": frozenset({"lab"})}
NOON = 1_800_000_000.0
ADMIN = Actor("root", administrator=True)


def settings_of(values):
    return [Setting(Key(key), str(value), "test") for key, value in values.items()]


def site_of(toml, shared=False):
    return replace(read_site(toml.encode(), "qdeck.toml", "srv"), shared=shared)


class Rig:
    """Each action is followed by a scheduling pass, as in the server."""

    def __init__(self, nodes=((4, 8),), toml="", shared=False):
        self.core = Scheduler(site_of(toml, shared))
        self.now = NOON
        self.jobs, self.settings, self.task_states = {}, {}, {}
        for place, (cores, gibibytes) in enumerate(nodes, 1):
            self.join(f"n{place}", cores, int(gibibytes * GIB))

    def join(self, name, cores, memory, spool="first", runs=()):
        membership.join(
            self.core, Join(name, cores, memory, Machine(), 1, spool, [*runs]), self.now
        )
        self.schedule()

    def node(self, name):
        return self.core.pool.nodes[name]

    def schedule(self):
        self.core.settle(self.now)
        self.core.schedule(self.now)

    def read(self, settings):
        return read_request(settings, self.core.site, self.core.pool.nodes, self.now, "job")

    def submit(self, owner="ann", **values):
        settings = settings_of(values)
        reading = self.read(settings)
        parents = self.parents(reading.request)
        groups = GROUPS.get(owner, frozenset())
        governing.know_groups(self.core, owner, groups)
        governing.check_open(self.core, reading.request.queue, self.now)
        governing.check_access(self.core, owner, groups, reading.request)
        governing.check_queued(self.core, owner)
        control.check_precedence(self.core, owner, reading.request)
        draft = self.core.draft(owner, reading.request, parents, self.now)
        check_size(self.core, draft, settings, self.now)
        job = self.core.submit(owner, reading.request, parents, self.now)
        self.jobs[job.number], self.settings[job.number] = job, applied_settings(reading)
        self.schedule()
        return job

    def alter(self, job, settings):
        reading = self.read([*self.settings[job.number], *settings])
        control.check_alteration(job, reading.request, ADMIN)
        control.check_for_cycle(self.core, job, reading.request)
        self.settings[job.number] = applied_settings(reading)
        control.alter(self.core, job, reading.request, self.parents(reading.request), self.now)
        self.schedule()

    def parents(self, request):
        return {each.parent: self.standing(each.parent) for each in request.conditions}

    def standing(self, job_id):
        job = self.jobs[job_id.number]
        if job_id.task is None:
            return Standing.of_job(job), job.is_array
        if job.waits(job_id.task):
            return Standing.of_task(State.WAITING, False), False
        if self.core.run_of(job_id):
            return Standing.of_task(State.RUNNING, True), False
        state = self.task_states.get(job_id)
        return Standing.of_task(state or State.CANCELLED, bool(state)), False

    def finish(self, job, task=None, cause=End.SUCCESS, **details):
        run = self.core.run_of(JobId(job.number, task))
        ending, usage = Ending(cause, self.now, **details), Usage(self.now - run.started)
        for share in run.shares:
            membership.report_end(
                self.core, self.node(share.node), run.key, ending, usage, self.now
            )
        self.task_states[run.key.job] = State.after(cause)
        self.schedule()

    def rank(self, job):
        line = self.core.backlog.line_for(job.owner, job.request)
        return self.core.survey(self.now).rank(line, job)

    def history(self, job):
        return [event.text for number, event in self.core.effects.events if number == job.number]

    def hosts(self, job, task=None):
        run = self.core.run_of(JobId(job.number, task))
        return [share.node for share in run.shares] if run else []

    def running_tasks(self, job):
        return sorted(self.core.runs.get(job.number, ()))

    def why(self, job, task=None, overtakers=()):
        return explain_wait(self.core, job, task, self.settings[job.number], overtakers, self.now)


def check_invariants(core, now):
    """After a pass."""
    runs = [run for tasks in core.runs.values() for run in tasks.values()]
    for node in core.pool.nodes.values():
        shares = [share for run in runs for share in run.shares if share.node == node.name]
        slots = [slot for share in shares for slot in share.slots]
        assert sorted(slots + node.free_slots) == list(range(node.facts.cores))
        assert node.free_cores == node.facts.cores - len(slots) >= 0
        assert node.free_memory == node.facts.memory - sum(share.memory for share in shares) >= 0
        held = [sum(s.gpu_share for s in shares if gpu in s.gpus) for gpu in range(node.gpus)]
        assert list(node.free_gpus) == [round(1000 * (1 - part)) for part in held]
        assert max(held, default=0) <= 1
    check_ledger(core, runs)
    usable = [node for node in core.pool.nodes.values() if node.takes_jobs]
    assert core.pool.free_cores == sum(node.free_cores for node in usable)
    assert core.pool.out_of_service == {*core.pool.nodes.values()} - {*usable}
    assert core.pool.memory == sum(n.facts.memory for n in core.pool.nodes.values() if n.connected)
    for run in runs:
        assert len({share.node for share in run.shares}) == len(run.shares)
    waiting = Counter()
    for job in core.jobs.values():
        assert job.tally.total == len(job.request.array or [0])
        assert job.running == len(core.runs.get(job.number, ()))
        assert job.running or job.unstarted
        waiting[job.request.queue] += job.tally.waiting
        if job.unstarted:
            code, words = brief_wait(core, job, None, now)
            assert words
            assert code is not Wait.STARTING, f"job {job.number} could start but did not"
    counted = Counter()
    for (queue, _), tasks in core.backlog.census.items():
        counted[queue] += tasks
    assert counted == waiting
    for lane in core.backlog.lanes.values():
        assert [line.head for line in lane.lines] == sorted(
            li.rank(li.jobs[0]) for li in lane.lines
        )
        assert lane.cores == [line.shape.needs[0].cores for line in lane.lines]
    assert len(core.backlog.by_front) == len(core.backlog.lines)
    assert [job for job in core.jobs.values() if job.promised] in ([], [core.backlog.promised])


def check_ledger(core, runs):
    """It agrees with the runs, and only an administrator gets a job past a limit."""
    ledger = core.ledger
    assert {key: c for key, (_, c) in ledger.charges.items()} == {
        r.key: charge_for(r) for r in runs
    }
    for tab in ledger.tabs.values():
        own = {
            key: c for key, (payer, c) in ledger.charges.items() if tab in ledger.of(payer).every
        }
        assert tab.running == tuple(map(sum, zip((0, 0, 0, 0), *own.values(), strict=True)))
        if not any(
            core.jobs[key.number].begun > 1
            or core.jobs[key.number].passage == "forced"
            or key.attempt > 1
            for key in own
        ):
            assert all(used <= most for used, most in zip(tab.running, tab.limits, strict=False))
