"""What people do to jobs: hold, release, cancel and alter."""

from typing import NamedTuple

from msgspec.structs import replace

from qdeck_daemon.core.jobs import NO_TASKS, Job
from qdeck_daemon.core.scheduler import Parents, Scheduler, unmet_conditions
from qdeck_protocol.agents import Kill, SetWalltime
from qdeck_protocol.calls import Outcome
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Request
from qdeck_protocol.runs import Ending, Run
from qdeck_protocol.text import count
from qdeck_protocol.units import duration_words


class Actor(NamedTuple):
    user: str
    administrator: bool

    def may_see(self, job: Job) -> bool:
        """Its script, environment and errors; whoever may see them may change it too."""
        return self.administrator or self.user == job.owner


class Target(NamedTuple):
    """A job that has not ended, or some tasks of one."""

    job: Job
    tasks: Indexes | None = None

    @property
    def label(self) -> str:
        return self.job.label if self.tasks is None else f"{self.job.number}[{self.tasks}]"

    def runs(self, core: Scheduler) -> list[Run]:
        runs = core.runs.get(self.job.number, {})
        return [run for task, run in runs.items() if self.tasks is None or task in self.tasks]

    def of(self, tasks: Indexes) -> Indexes:
        return tasks if self.tasks is None else tasks.without(tasks.without(self.tasks))


def hold(core: Scheduler, target: Target, new: Hold) -> Outcome:
    job, label, running = target.job, target.label, len(target.runs(core))
    if not (target.of(job.ready) or target.of(job.set_aside)):
        _require(running, f"Job {label} has already ended.")
        text = (
            f"Job {label} is already running and goes on; a hold stops only what has not started."
        )
        return Outcome(label, text, notable=True)
    if target.tasks is None:
        job.holds = (*(h for h in job.holds if h.administrative != new.administrative), new)
    else:
        job.set_aside = _union(job.set_aside, target.of(job.ready))
        job.ready = job.ready.without(target.tasks)
        if not (job.task_hold and job.task_hold.administrative):
            job.task_hold = new
    core.record(job, "held", _deed(target, "held", new.by, new.note), new.at)
    core.refile(job, new.at)
    if not running:
        return Outcome(label, f"Job {label} is held.")
    text = f"The waiting tasks of job {label} are held; the {count(running, 'task')} running will go on."
    return Outcome(label, text, notable=True)


def release(core: Scheduler, target: Target, actor: Actor, now: float) -> Outcome:
    job, label = target.job, target.label
    holds = [*job.holds, *([job.task_hold] if job.task_hold and target.of(job.set_aside) else [])]
    if not holds:
        why = " It waits for other jobs; see: qdeck why " + str(job.number) if job.unmet else ""
        return Outcome(label, f"Job {label} is not held.{why}", notable=True)
    if not actor.administrator and (firm := next((h for h in holds if h.administrative), None)):
        raise Refusal(
            Fault.NOT_ALLOWED,
            f"Job {label} was held by {firm.by} as an administrator; only one can release it.",
        )
    if target.tasks is not None and job.holds:
        # The hold on the whole array stays on the other tasks.
        job.task_hold = max(holds, key=lambda each: each.administrative)
        job.ready, job.set_aside = NO_TASKS, _union(job.ready, job.set_aside)
    freed = target.of(job.set_aside)
    job.holds, job.ready, job.set_aside = (), _union(job.ready, freed), job.set_aside.without(freed)
    if not job.set_aside:
        job.task_hold = None
    core.record(job, "released", _deed(target, "released", actor.user), now)
    core.refile(job, now)
    return Outcome(label, f"Job {label} is released.")


def cancel(core: Scheduler, target: Target, by: str, note: str, now: float) -> Outcome:
    """`core.settle` must follow, after all of a batch: one job's end may start another."""
    job, label, runs = target.job, target.label, target.runs(core)
    ending = Ending(End.CANCELLED, now, by=by, note=note)
    dropped = core.drop(job, target.tasks, ending, now)
    _require(dropped or len(runs), f"Job {label} has already ended.")
    for run in runs:
        run.stopping = run.stopping or ending
        core.effects.runs[run.key] = run
        core.effects.orders.append((run.shares[0].node, Kill(run.key, run.stopping)))
    if runs or job.is_array:
        core.record(job, "cancelled", _deed(target, "cancelled", by, note), now)
    if away := [r.shares[0].node for r in runs if not core.pool.nodes[r.shares[0].node].connected]:
        text = f"Job {label} will be stopped when {away[0]}, which is out of contact, returns."
        return Outcome(label, text, notable=True)
    return Outcome(
        label, f"Job {label} is being stopped." if runs else f"Job {label} is cancelled."
    )


def check_alteration(job: Job, request: Request, actor: Actor) -> None:
    old, label = job.request, job.label
    _require(request.array == old.array, f"The tasks of job {label} are fixed; submit it again.")
    if job.started is None:
        return
    changed = {f for f in old.__struct_fields__ if getattr(old, f) != getattr(request, f)}
    # Output paths and the rest of what tasks have already used stay as they are.
    free = {"priority", "throttle", "rerun", "account", "mail_when", "mail_to", "hold"}
    if job.unstarted:
        free |= {"demand", "cpu_time", "start_after"}
    elif replace(request.demand, walltime=0) == replace(old.demand, walltime=0):
        free.add("demand")
    if changed - free:
        raise Refusal(
            Fault.FIXED_WHILE_RUNNING,
            f"Job {label} has started, so that can no longer change. Its walltime can; for more, "
            f"cancel it and run: qdeck retry {job.number}",
        )
    before, after = old.demand.walltime, request.demand.walltime
    if job.running and before and not 0 < after <= before and not actor.administrator:
        raise Refusal(
            Fault.NOT_ALLOWED,
            f"Only an administrator can raise the walltime of a running job above the "
            f"{duration_words(before)} it started with; other jobs are planned around it.",
        )


def check_for_cycle(core: Scheduler, job: Job, request: Request) -> None:
    seen, unvisited = set[int](), [condition.parent.number for condition in request.conditions]
    while unvisited:
        if (number := unvisited.pop()) == job.number:
            raise Refusal(
                Fault.BAD_DEPENDENCY,
                f"Job {job.label} would wait for itself, and so for ever. Leave that job out.",
            )
        if number not in seen and (parent := core.jobs.get(number)):
            seen.add(number)
            unvisited += (condition.parent.number for condition in parent.unmet)


def alter(core: Scheduler, job: Job, request: Request, parents: Parents, now: float) -> None:
    """Give a job a request that has passed `check_alteration`."""
    old = job.request
    core.backlog.withdraw(job)
    job.request, core.needs_pass = request, True
    if request.conditions != old.conditions:
        core.dependents.remove(job, job.unmet)
        job.unmet = unmet_conditions(request, parents)
        core.dependents.add(job)
    if request.demand.walltime != old.demand.walltime:
        for run in Target(job).runs(core):
            core.unbook(run)
            run.walltime = request.demand.walltime
            core.book(run)
            core.effects.runs[run.key] = run
            core.effects.orders.append((run.shares[0].node, SetWalltime(run.key, run.walltime)))
    core.enrol(job, now)
    core.drop_if_doomed(job, parents, now)


def _require(condition: int, otherwise: str) -> None:
    if not condition:
        raise Refusal(Fault.WRONG_STATE, otherwise)


def _union(left: Indexes, right: Indexes) -> Indexes:
    return Indexes.of_ranges([*left.ranges(), *right.ranges()])


def _deed(target: Target, done: str, by: str, note: str = "") -> str:
    what = done.capitalize() if target.tasks is None else f"Tasks {target.tasks} {done}"
    return f"{what} by {by}: {note}" if note else f"{what} by {by}."
