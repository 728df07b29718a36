"""How an attempt ends: every node reports, and then the task is finished or runs again."""

from msgspec.structs import replace

from qdeck_daemon.core.effects import PASSING
from qdeck_daemon.core.fitting import obstacle
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Run, Usage
from qdeck_protocol.text import listed

SYSTEM = "qdeck"
UNSTARTABLE = "no node could start it"
ATTEMPTS_BEFORE_HOLD = 20
FAULTS_BEFORE_DRAIN = 3
_FAILURES = End.EXIT_CODE, End.SIGNAL  # What the loss of another node makes a script end with.
_SECONDS_TO_STOP = 30  # A node that shuts down dates a loss when its last process has gone.


def report_end(
    core: Scheduler, run: Run, node: str, ending: Ending, usage: Usage, now: float
) -> None:
    """One node says that nothing of the run is left on it."""
    if node in run.cleared:
        return
    job, cancelled = core.jobs[run.key.number], _cancellation(run)
    if ending.cause is End.NODE_FAULT:
        job.faults += ((node, ending.note),)
    if node == run.shares[0].node:
        run.usage = usage
        if not (run.stopping and _explains(run.stopping, ending)):
            run.stopping = cancelled if cancelled and runs_again(job, ending) else ending
        if ending.cause not in PASSING:
            began(core, run, now)
    else:
        run.remote_cpu_seconds += usage.cpu_seconds
        run.remote_memory_peak += usage.memory_peak
        # The script has begun on the first node, so running it again is a rerun.
        lost = ending.cause is End.NODE_FAULT
        ending = replace(ending, by=node) if ending.cause is End.MEMORY_LIMIT else ending
        if not run.stopping or _explains(ending, run.stopping):
            run.stopping = replace(ending, cause=End.NODE_LOST) if lost else ending
    run.cleared += (node,)
    if not finish_if_clear(core, run, now):
        core.effects.stop(run, run.stopping)


def finish_if_clear(core: Scheduler, run: Run, now: float) -> bool:
    """A silent node other than the first is waited for only if another attempt is to follow."""
    if not run.stopping or run.shares[0].node not in run.cleared:
        return False
    job, ending, usage = core.jobs[run.key.number], run.stopping, run.usage
    silent = [share.node for share in run.shares if share.node not in run.cleared]
    if any(core.pool.nodes[name].connected or runs_again(job, ending) for name in silent):
        return False
    if silent and ending.cause in _FAILURES:
        words = f"It may have failed because {listed(silent)} went out of contact while it ran."
        ending = replace(ending, warning=f"{words} {ending.warning}".strip())
    if len(run.shares) > 1:
        cpu_seconds = usage.cpu_seconds + run.remote_cpu_seconds
        peak = usage.memory_peak + run.remote_memory_peak
        run.usage = replace(usage, cpu_seconds=cpu_seconds, memory_peak=peak)
    run.cleared = ()
    core.close_run(run, ending, now)
    if runs_again(job, ending):
        _requeue(core, job, run, ending, now)
    else:
        core.end_task(job, run, ending, now)
    return True


def began(core: Scheduler, run: Run, now: float) -> None:
    """The job can be started, so the nodes that failed to start it were at fault.

    Blaming them only now keeps one broken job or account from setting every node aside.
    """
    job, here = core.jobs[run.key.number], run.shares[0].node
    if not job.faults:
        core.pool.nodes[here].faults = 0
        return
    for name, error in job.faults:
        node = core.pool.nodes.get(name)
        if node and name != here and not node.facts.drained_by:
            node.faults += 1
            if node.faults >= FAULTS_BEFORE_DRAIN:
                note = f"it failed to start {node.faults} jobs in a row: {error}"
                core.set_drained(node, SYSTEM, note, now)
    job.faults = ()
    _avoid(core, job, (), now)


def _explains(loss: Ending, own: Ending) -> bool:
    """Whether the script failed because another of its nodes went. Either may be told first."""
    failed = own.cause in _FAILURES
    return loss.cause is End.NODE_LOST and failed and loss.at <= own.at + _SECONDS_TO_STOP


def _cancellation(run: Run) -> Ending | None:
    return run.stopping if run.stopping and run.stopping.cause is End.CANCELLED else None


def runs_again(job: Job, ending: Ending) -> bool:
    request = job.request
    if ending.cause is End.EXIT_CODE:
        return ending.exit_code in (request.requeue_on, request.hold_on)
    return ending.cause in PASSING and (ending.cause is not End.NODE_LOST or request.rerun)


def _requeue(core: Scheduler, job: Job, run: Run, ending: Ending, now: float) -> None:
    index, attempt = run.key.task or 0, run.key.attempt
    task, why_held = Indexes.of_numbers([index]), ""
    run.again = True
    job.attempts[index] = attempt
    if ending.cause is End.EXIT_CODE and ending.exit_code == job.request.hold_on:
        why_held = f"its script asked for that with exit code {ending.exit_code}"
    elif attempt % ATTEMPTS_BEFORE_HOLD == 0:
        why_held = f"it has been started {attempt} times"
    if why_held and job.is_array:
        job.set_aside = job.set_aside.plus(task)
        job.task_hold = job.task_hold or Hold(SYSTEM, now, why_held)
    else:
        job.ready = job.ready.plus(task)
        job.holds += (Hold(SYSTEM, now, why_held),) if why_held else ()
    if job.faults:
        _avoid(core, job, tuple(sorted({name for name, _ in job.faults})), now)
        if obstacle(core.pool, job.shape):
            name, error = job.faults[-1]
            note = f"{UNSTARTABLE}; {name} said: {error}"
            job.holds, job.faults = job.holds or (Hold(SYSTEM, now, note),), ()
            _avoid(core, job, (), now)
    core.refile(job, now)


def _avoid(core: Scheduler, job: Job, nodes: tuple[str, ...], now: float) -> None:
    core.backlog.withdraw(job)
    job.request = replace(job.request, demand=replace(job.request.demand, avoid=nodes))
    core.needs_pass = True
    core.refile(job, now)
