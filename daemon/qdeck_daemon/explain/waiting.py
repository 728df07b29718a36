"""The full answer to "why has it not started?", worked out only when somebody asks."""

from collections.abc import Iterable, Sequence

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.shortage import Block
from qdeck_daemon.explain.brief import block_of, blocks_behind, gates_of, making_way
from qdeck_daemon.explain.gates import (
    gate_reasons,
    held_tasks_reasons,
    is_held_up,
    root_of,
    titled_id,
)
from qdeck_daemon.explain.outlook import is_stuck, outlook
from qdeck_daemon.explain.phrases import jobs_words, progress_words
from qdeck_daemon.explain.remedies import (
    administrators_remedies,
    fitting_remedies,
    gate_remedies,
    room_remedies,
)
from qdeck_daemon.explain.room import Room
from qdeck_daemon.explain.standing import overtaken_by, place_in_line, rank_remark
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import Explanation, Reason, Remedy, Wait
from qdeck_protocol.request import Setting
from qdeck_protocol.text import count

_ORDER = {str(code): place for place, code in enumerate(Wait)}
_WAITS_FOR = {
    Wait.NEVER_FITS: "unable to start on the cluster as it is now",
    Wait.QUEUE_GONE: "in a queue that no longer exists",
    Wait.HELD: "held",
    Wait.PAUSED: "waiting because the cluster is paused",
    Wait.QUEUE_STOPPED: "waiting because its queue is stopped",
    Wait.NO_NODES: "waiting for a node to join",
    Wait.NODES_UNAVAILABLE: "waiting for nodes that are out of service",
    Wait.DEPENDENCY: "waiting for other jobs",
    Wait.START_TIME: "waiting for its start time",
    Wait.THROTTLE: "waiting for the array's own limit",
    Wait.SET_APART: "waiting because nodes are reserved",
    Wait.LIMIT: "waiting because a limit is reached",
    Wait.GPUS: "waiting for GPUs",
    Wait.CORES: "waiting for cores",
    Wait.MEMORY: "waiting for memory",
    Wait.SCATTERED: "waiting for enough free cores in one place",
    Wait.RESERVED: "waiting because the free room is kept for another job",
    Wait.BEHIND: "waiting for its turn",
    Wait.PREEMPTING: "waiting for other jobs to make way",
    Wait.STARTING: "about to start",
}
_IN_COMPETITION = (Wait.GPUS, Wait.CORES, Wait.MEMORY, Wait.SCATTERED, Wait.RESERVED)


def wait_comment(core: Scheduler, job: Job, task: int | None, now: float) -> str:
    """The summary and the leading reason."""
    gates = gates_of(core, job, task, now)
    reasons = _reasons(core, job, task, gates, None if gates else block_of(core, job, now), now)
    return f"{_summary(core, job, task, Wait(reasons[0].code))} {reasons[0].text}"


def brief_explanation(core: Scheduler, job: Job, now: float) -> Explanation:
    """The summary and reasons, with no remedy tried and no start foretold."""
    gates, block = gates_of(core, job, None, now), block_of(core, job, now)
    room = Room(core, job, now)
    reasons = _reasons(core, job, None, gates, block, now, room)
    if block:
        reasons += _own_reasons(room, blocks_behind(core, job, block, now))
    return Explanation(job.label, _summary(core, job, None, Wait(reasons[0].code)), reasons)


def explain_wait(
    core: Scheduler,
    job: Job,
    task: int | None,
    settings: Sequence[Setting],
    overtakers: Sequence[Job],
    now: float,
    with_nodes: bool = True,
) -> Explanation:
    """`job` may be a draft. `overtakers` came later and started while it was in line."""
    gates, block = gates_of(core, job, task, now), block_of(core, job, now)
    room = Room(core, job, now)
    reasons = _reasons(core, job, task, gates, block, now, room)
    blocks = [block, *blocks_behind(core, job, block, now)] if block else []
    reasons += _own_reasons(room, blocks[1:])
    competes = block and block.code in _IN_COMPETITION and not gates
    if competes:
        reasons += place_in_line(room.survey, room.line, job)
    if gates:
        remedies = fitting_remedies(core, job, settings)
        remedies += gate_remedies(core, job, task, gates, now) + _free_the_root(core, job, now)
    else:
        remedies = room_remedies(core, job, settings, now) if block else []
    if task is None and (held := held_tasks_reasons(job, now)):
        reasons += held
        text = "To release the held tasks."
        remedies.append(Remedy(text, f"qrls {job.number}", release=str(job.number)))
    for each in blocks:
        remedies += administrators_remedies(core, job, each, room)
    words, start = outlook(core, job, task, gates, blocks, now)
    remarks = [room.tally_words()] if block and not gates else []
    remarks += [rank_remark(room.survey, room.line, job, now)] if competes else []
    if Wait.THROTTLE not in gates:  # Else it is the array's own limit that lets others by.
        remarks += (overtaken_by(room.survey, room.line, job, other) for other in overtakers)
    return Explanation(
        job.label if task is None else str(JobId(job.number, task)),
        _summary(core, job, task, Wait(reasons[0].code)),
        reasons,
        remedies,
        words,
        start,
        [remark for remark in remarks if remark],
        nodes=room.verdicts() if with_nodes else [],
    )


def _reasons(
    core: Scheduler,
    job: Job,
    task: int | None,
    gates: list[Wait],
    block: Block | None,
    now: float,
    room: Room | None = None,
) -> list[Reason]:
    reasons = [reason for gate in gates for reason in gate_reasons(core, job, task, gate, now)]
    if not block:
        return reasons or [Reason(Wait.STARTING, "There is room for it now.")]
    if victims := making_way(core, job, now):
        text = f"Its queue ranks higher, so {jobs_words(victims)} must stop and run again later."
        return [Reason(Wait.PREEMPTING, text, jobs=victims)]
    lacks = (room or Room(core, job, now)).reasons(block)
    reasons = sorted([*reasons, lacks[0]], key=lambda reason: _ORDER[reason.code])
    return reasons + lacks[1:]


def _own_reasons(room: Room, blocks: Iterable[Block]) -> list[Reason]:
    return [each for block in blocks for each in room.reasons(block) if each.code is block.code]


def _summary(core: Scheduler, job: Job, task: int | None, code: Wait) -> str:
    state = _WAITS_FOR[code]
    if core.is_draft(job):
        return "It would start now." if code is Wait.STARTING else f"It would be {state}."
    if job.is_array and task is None:
        tally = job.tally
        if tally.waiting < tally.total:
            runs = core.runs.get(job.number, {}).values()
            doing = "suspended" if runs and all(run.suspended_by for run in runs) else "running"
            return (
                f"Array {job.number} ({job.request.name}) has {progress_words(tally)} "
                f"and {tally.running:,} {doing}; the rest are {state}."
            )
        return f"Array {job.number} ({job.request.name}, {count(tally.total, 'task')}) is {state}."
    return f"Job {JobId(job.number, task)} ({job.request.name}) is {state}."


def _free_the_root(core: Scheduler, job: Job, now: float) -> list[Remedy]:
    root, links = root_of(core, job)
    if not links:
        return []
    if is_held_up(core, root):
        text = f"Nothing moves until {titled_id(core, root)} is released."
        return [Remedy(text, f"qrls {root.shell_word}", release=root.shell_word)]
    if is_stuck(core, root, now):
        text = f"See what would let {titled_id(core, root)} start."
        return [Remedy(text, f"qdeck why {root.shell_word}")]
    return []
