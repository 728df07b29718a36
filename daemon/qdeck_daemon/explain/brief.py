"""The leading reason for a wait, cheap enough to give for every row of a listing."""

from qdeck_daemon.core.decrees import CLUSTER
from qdeck_daemon.core.fitting import obstacle
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import WHOLE_GPU, gpu_words
from qdeck_daemon.core.planner import least_charge
from qdeck_daemon.core.preemption import is_making_way
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.shortage import Block
from qdeck_daemon.explain.misfit import misfit_words
from qdeck_daemon.explain.phrases import jobs_words, progress_words
from qdeck_daemon.explain.standing import charge_words
from qdeck_protocol.reasons import WAIT_LABELS, Wait
from qdeck_protocol.text import count
from qdeck_protocol.units import clock_words, size_pair


def gates_of(core: Scheduler, job: Job, task: int | None, now: float) -> list[Wait]:
    gates = core.gates(job, now)
    own = [Wait.HELD] * (task in job.set_aside) + [Wait.DEPENDENCY] * (task in job.awaiting)
    return [gate for gate in Wait if gate in gates or gate in own] if own else gates


def block_of(core: Scheduler, job: Job, now: float) -> Block | None:
    """What the scheduler finds in the job's way, or would find were the job in line."""
    found = core.survey(now).find_for(core.backlog.line_for(job.owner, job.request), job)
    return found if isinstance(found, Block) else None


def blocks_behind(core: Scheduler, job: Job, block: Block, now: float) -> list[Block]:
    """The scheduler stops at the first obstacle. These would still stand once that has gone."""
    survey, line = core.survey(now), core.backlog.line_for(job.owner, job.request)
    stops = {CLUSTER: Wait.PAUSED, job.request.queue: Wait.QUEUE_STOPPED}
    found = [Block(code) for name, code in stops.items() if name in core.decrees.stopped]
    tabs = core.ledger.of(line.lane.payer)
    if tabs.limited and (excess := tabs.excess(least_charge(line.shape))):
        found.append(Block(Wait.LIMIT, excess=excess))
    hides_reservations = block.code in (Wait.PAUSED, Wait.QUEUE_STOPPED, Wait.LIMIT)
    if hides_reservations and core.decrees.reservations and not survey.reserve(line):
        found.append(Block(Wait.SET_APART))
    return [each for each in found if each.code is not block.code]


def making_way(core: Scheduler, job: Job, now: float) -> list[str]:
    """The jobs that are being stopped for this one."""
    survey = core.survey(now)
    if survey.first_blocked is not job or not core.site.preempts:
        return []
    runs = (core.runs[b.key.number][b.key.task] for b in survey.reservation.in_the_way())
    return [str(run.key.job) for run in runs if is_making_way(run)]


def brief_wait(core: Scheduler, job: Job, task: int | None, now: float) -> tuple[Wait, str]:
    if gates := gates_of(core, job, task, now):
        words = _gate_words(core, job, task, gates[0], now)
        if obstacle(core.pool, job.shape) is Wait.NEVER_FITS:  # That outlasts the gate.
            words += f"; {misfit_words(core.survey(now), job.shape)}"
        return gates[0], words
    block = block_of(core, job, now) or Block(Wait.STARTING)
    if block.code is Wait.NEVER_FITS:
        return block.code, misfit_words(core.survey(now), job.shape)
    if making_way(core, job, now):
        block = Block(Wait.PREEMPTING)
    return block.code, _block_words(core, block, now)


def _gate_words(core: Scheduler, job: Job, task: int | None, gate: Wait, now: float) -> str:
    match gate:
        case Wait.HELD:
            hold = job.holds_on(task)[-1]
            return f"held by {hold.by}" + f": {hold.note}" * bool(hold.note)
        case Wait.DEPENDENCY if not job.unmet:
            return (
                f"after {count(job.request.awaits - len(job.imposed), 'job')} yet to be submitted"
            )
        case Wait.DEPENDENCY:
            first = job.unmet[0].parent
            parent = core.jobs[first.number]
            if len(job.unmet) == 1 and parent.is_array and first.task is None:
                tally = parent.tally
                return f"after array {first}: {progress_words(tally)}"
            return f"after {jobs_words(condition.parent for condition in job.unmet)}"
        case Wait.START_TIME:
            return f"not before {clock_words(job.request.start_after, now)}"
        case Wait.THROTTLE:
            return f"limited to {job.request.throttle:,} at a time"
    return WAIT_LABELS[gate]


def _block_words(core: Scheduler, block: Block, now: float) -> str:
    times = f"{block.nodes} x " * (block.nodes > 1)
    match block.code:
        case Wait.CORES:
            return f"needs {times}{count(block.asked, 'core')}, {block.offered or 'none'} free"
        case Wait.MEMORY:
            asked, offered = size_pair(block.asked, block.offered)
            return f"needs {times}{asked}, {offered if block.offered else 'none'} free"
        case Wait.GPUS:
            free = f"{block.offered / WHOLE_GPU:g}" if block.offered else "none"
            return f"needs {times}{gpu_words(block.asked)}, {free} free"
        case Wait.LIMIT if block.excess:
            tab, what, *_ = block.excess
            return f"{tab.party} {tab.name} is limited to {charge_words(what, tab.limits[what])}"
        case Wait.SCATTERED:
            return f"needs {block.asked} cores; the {block.offered} free are scattered"
        case Wait.RESERVED if first := core.survey(now).first_blocked:
            return f"free room is kept for job {first.number}"
    return WAIT_LABELS[block.code]
