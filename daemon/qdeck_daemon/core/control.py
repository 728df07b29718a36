"""What people do to jobs: hold, release, cancel and alter."""

from signal import SIGCONT, SIGSTOP
from typing import NamedTuple

from msgspec.structs import replace

from qdeck_daemon.core import attempts
from qdeck_daemon.core.jobs import NO_TASKS, Job
from qdeck_daemon.core.scheduler import Parents, Scheduler, unmet_conditions
from qdeck_protocol.agents import SendSignal, SetWalltime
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
    groups: frozenset[str] = frozenset()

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
    free = target.of(job.ready).plus(target.of(job.awaiting))
    if not (free or target.of(job.set_aside)):
        _require(running, f"Job {label} has already ended.")
        text = (
            f"Job {label} is already running and goes on; a hold stops only what has not started."
        )
        return Outcome(label, text, notable=True)
    if target.tasks is None:
        job.holds = (*(h for h in job.holds if h.administrative != new.administrative), new)
    else:
        job.set_aside = job.set_aside.plus(free)
        job.ready, job.awaiting = job.ready.without(free), job.awaiting.without(free)
        if not (job.task_hold and job.task_hold.administrative):
            job.task_hold = new
    core.record(job, "held", _deed(target, "held", new.by, new.note), new.at)
    core.refile(job, new.at)
    if not running:
        return Outcome(label, f"Job {label} is held.")
    going = count(running, "running task")
    text = f"The waiting tasks of job {label} are held; its {going} will go on."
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
        job.set_aside = job.set_aside.plus(job.ready).plus(job.awaiting)
        job.ready = job.awaiting = NO_TASKS
    freed = target.of(job.set_aside)
    job.holds, job.ready, job.set_aside = (), job.ready.plus(freed), job.set_aside.without(freed)
    if not job.set_aside:
        job.task_hold = None
    core.sort_tasks(job)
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
        if run.stopping and attempts.runs_again(job, run.stopping):
            run.stopping = ending
        core.effects.stop(run, ending)
        attempts.finish_if_clear(core, run, now)  # It may have waited only to run again.
    if runs or job.is_array:
        core.record(job, "cancelled", _deed(target, "cancelled", by, note), now)
    if away := [r.shares[0].node for r in runs if not core.pool.nodes[r.shares[0].node].connected]:
        text = f"Job {label} will be stopped when {away[0]}, which is out of contact, returns."
        return Outcome(label, text, notable=True)
    return Outcome(
        label, f"Job {label} is being stopped." if runs else f"Job {label} is cancelled."
    )


def requeue(core: Scheduler, target: Target, by: str, note: str, now: float) -> Outcome:
    job, label, runs = target.job, target.label, _running(core, target)
    _require(
        job.request.rerun,
        f"Job {label} was submitted as not rerunnable. To run it as a new job, cancel it and "
        f"run: qdeck retry {job.number}",
    )
    for run in runs:
        core.effects.stop(run, Ending(End.REQUEUED, now, by=by, note=note))
    return Outcome(label, f"Job {label} is being stopped, and will run again.")


def send_signal(core: Scheduler, target: Target, signal: int, by: str, now: float) -> Outcome:
    """SIGSTOP suspends a job on all its nodes, and SIGCONT resumes it."""
    label, runs = target.label, _running(core, target)
    done = {SIGSTOP: "suspended", SIGCONT: "resumed"}.get(signal)  # type: ignore[call-overload]
    for run in runs:
        if done:
            run.suspended_by = by if signal == SIGSTOP else ""
            core.effects.runs[run.key] = run
        elif not core.pool.nodes[run.shares[0].node].connected:
            raise Refusal(Fault.WRONG_STATE, f"Job {label} is out of contact. Try again later.")
        shares = run.shares if done else run.shares[:1]
        core.effects.orders += ((share.node, SendSignal(run.key, signal)) for share in shares)
    done = done or f"sent signal {signal}"
    core.record(target.job, "signalled", _deed(target, done, by), now)
    return Outcome(label, f"Job {label} was {done}.")


def _running(core: Scheduler, target: Target) -> list[Run]:
    runs = target.runs(core)
    _require(len(runs), f"Job {target.label} is not running.")
    return runs


def check_precedence(core: Scheduler, owner: str, request: Request) -> None:
    """A new job may make only its owner's unstarted jobs wait for it."""
    for condition in request.precedes:
        later = core.jobs.get(condition.parent.number)
        if not later or later.begun or later.owner != owner or condition.parent.task is not None:
            raise Refusal(
                Fault.BAD_DEPENDENCY,
                f"Job {condition.parent} cannot be made to wait: it must be a whole job of yours "
                "that has not started. Submit it first with -W depend=on:1.",
            )
        check_for_cycle(core, later, request)


def check_alteration(job: Job, request: Request, actor: Actor) -> None:
    old, label = replace(job.request, demand=replace(job.request.demand, avoid=())), job.label
    _require(request.precedes == old.precedes, "A before… dependency is set only at submission.")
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
        imposed = tuple(condition for condition in job.unmet if condition in job.imposed)
        job.unmet = tuple(dict.fromkeys(unmet_conditions(request, parents) + imposed))
        core.dependents.add(job)
        core.sort_tasks(job)
    if request.demand.walltime != old.demand.walltime:
        for run in Target(job).runs(core):
            run.walltime = request.demand.walltime
            core.rebook(run)
            core.effects.runs[run.key] = run
            core.effects.orders += (
                (s.node, SetWalltime(run.key, run.walltime)) for s in run.shares
            )
    core.enrol(job, now)
    core.drop_if_doomed(job, parents, now)


def _require(condition: int, otherwise: str) -> None:
    if not condition:
        raise Refusal(Fault.WRONG_STATE, otherwise)


def _deed(target: Target, done: str, by: str, note: str = "") -> str:
    what = done.capitalize() if target.tasks is None else f"Tasks {target.tasks} {done}"
    return f"{what} by {by}: {note}" if note else f"{what} by {by}."
