"""A submission that waits for its job's end, as with -W block=true and -sync y."""

import asyncio

from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import Act, GetJob, ListJobs, Verb
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import all_jobs

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0


async def follow(session: Session, job: str) -> JobRow:
    """The job's row once it has ended. The pauses grow with the time already waited."""
    query = ListJobs(f"id:{JobId.parse(job).number}", limit=1, explain=False)
    listening, pause = asyncio.create_task(session.follow(job)), _FIRST_PAUSE
    try:
        while not (await asyncio.wait([listening], timeout=pause))[0]:
            rows = (await session.service.call(query)).rows
            row = rows[0] if rows else (await session.service.call(GetJob(job, brief=True))).row
            if row.state.ended:
                return row
            pause = min(pause * 1.1, _LONGEST_PAUSE)
        await listening
        raise Refusal(Fault.BAD_MESSAGE, "The command spoke out of turn.")
    finally:
        listening.cancel()


async def first_failure(session: Session, row: JobRow) -> JobDetail | None:
    """The ended job, or its lowest task that did not succeed; None if all went well."""
    if row.state is State.DONE:
        return None
    job = row.id
    if row.tasks:
        query = ListJobs("state:failed,cancelled", array=job, explain=False)
        async for tasks in all_jobs(session.service, query):
            job = tasks[0].id
            break
    return await session.service.call(GetJob(job, brief=True))


async def give_up(session: Session) -> int:
    """The waiting command was interrupted, and takes its job with it."""
    invocation = session.invocation
    note = f"{invocation.command} was interrupted while it waited for the job"
    for outcome in await session.service.call(Act(Verb.CANCEL, [invocation.following], note=note)):
        session.complain(f"{invocation.command}: Interrupted. {outcome.text}")
    return 1
