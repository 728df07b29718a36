"""Jobs and runs as rows of the store, and back as rows of a listing."""

import re
from typing import Any

from msgspec.structs import astuple

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.explain.ending import brief_ending
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import JobRow, State, Tally
from qdeck_protocol.runs import Run
from qdeck_protocol.text import natural_key, printable

NO_TASK = -1
ENDED = 3
PHASES = {State.RUNNING: 0, State.WAITING: 1, State.HELD: 2}
LISTED = JobRow.__struct_fields__[:-1]  # All but a sweep's parameter.
JOB = ("number", "phase", "place", "name_order", "task_count", *LISTED, "record")
_STATES = {state.value: state for state in State}


def hosts(run: Run) -> str:
    return "+".join(f"{share.node}/{Indexes.of_numbers(share.slots)}" for share in run.shares)


def row_of_job(job: Job, hosts: str) -> JobRow:
    request, demand, ending = job.request, job.request.demand, job.ending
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


def of_job(job: Job, hosts: str) -> tuple[Any, ...]:
    row = row_of_job(job, hosts)
    return (
        job.number,
        PHASES.get(row.state, ENDED),
        -row.ended if row.ended else job.number,
        natural_key(row.name),
        row.tasks.total if row.tasks else 1,
        *astuple(row)[:-2],
        encode(row.tasks) if row.tasks else None,
        encode(job),
    )


def of_run(run: Run) -> tuple[Any, ...]:
    key, ending = run.key, run.ending
    state = State.after(ending.cause) if ending else State.RUNNING
    state = State.CANCELLED if run.again else state  # As the task is, if no attempt follows.
    failure = line = pattern = None
    if ending and state is State.FAILED:
        failure = f"{ending.cause} {printable(brief_ending(ending))}"
        line = printable(ending.error_lines[-1]) if ending.error_lines else ""
        pattern = re.sub(r"\d+", "0", line)  # Tasks fail alike even if their numbers differ.
    task = NO_TASK if key.task is None else key.task
    return key.number, task, key.attempt, state.value, failure, line, pattern, encode(run)


def listed_row(values: tuple[Any, ...]) -> JobRow:
    row = JobRow(*values)
    row.state = _STATES[row.state]
    if values[-1]:
        row.tasks = decode(values[-1], Tally)
    return row
