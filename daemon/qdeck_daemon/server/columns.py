"""Jobs and runs as rows of the store, and back as rows of a listing."""

import re
from typing import Any

import msgspec

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.explain.ending import brief_ending
from qdeck_protocol.codec import encode
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Run
from qdeck_protocol.text import natural_key, printable

NO_TASK = -1
ENDED = 3
NEVER = 9e18  # Sorts after every time.
PHASES = {State.RUNNING: 0, State.WAITING: 1, State.HELD: 2}
OF_REQUEST = ("words", "name", "name_order", "owner", "queue", "cores", "memory", "task_count")
OF_STATE = ("listed", "phase", "place", "state", "hosts", "started", "number")
# A row's text is printable, so it can do without the slower codec that carries any bytes.
listed_row = msgspec.msgpack.Decoder(JobRow).decode


def hosts(run: Run) -> str:
    return "+".join(f"{share.node}/{Indexes.of_numbers(share.slots)}" for share in run.shares)


def row_of_job(job: Job, hosts: str) -> JobRow:
    request, ending, demand = job.request, job.ending, job.request.demand
    row = JobRow(
        job.label,
        printable(request.name),
        printable(job.owner),
        request.queue,
        job.state,
        demand.cores,
        demand.memory,
        demand.nodes,
        demand.walltime,
        job.submitted,
        job.started if job.running or job.is_array or ending else None,
        cpu_seconds=job.cpu_seconds,
        memory_peak=job.memory_peak,
        hosts=hosts,
        gpus=demand.gpus,
        tasks=job.tally if job.is_array else None,
    )
    if ending:
        row.ended, row.reason_code = ending.at, ending.cause
        row.reason = printable(brief_ending(ending))
        if row.tasks and job.failed:
            row.reason = f"{job.failed:,} of {row.tasks.total:,} tasks failed"
    return row


def of_request(row: JobRow) -> tuple[Any, ...]:
    name, owner, queue = row.name, row.owner, row.queue
    words, tasks = f"{row.id} {name} {owner} {queue}", row.tasks.total if row.tasks else 1
    return words, name, natural_key(name), owner, queue, row.cores, row.memory, tasks


def of_state(row: JobRow, number: int) -> tuple[Any, ...]:
    return (
        msgspec.msgpack.encode(row),
        PHASES.get(row.state, ENDED),
        -row.ended if row.ended else number,
        str(row.state),
        row.hosts,
        row.started or NEVER,
        number,
    )


def of_run(run: Run) -> tuple[Any, ...]:
    key, ending = run.key, run.ending
    state = State.after(ending.cause) if ending else State.RUNNING
    state = State.CANCELLED if run.again else state  # As the task is, if no attempt follows.
    failure = line = pattern = None
    if ending and state is State.FAILED:
        failure = f"{ending.cause} {printable(brief_ending(ending))}"
        unlaunched = ending.note * (ending.cause is End.LAUNCH_FAILED)
        line = printable(ending.error_lines[-1] if ending.error_lines else unlaunched)
        pattern = re.sub(r"\d+", "0", line)  # Tasks fail alike even if their numbers differ.
    task = NO_TASK if key.task is None else key.task
    return key.number, task, key.attempt, str(state), failure, line, pattern, encode(run)
