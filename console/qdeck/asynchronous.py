"""The client for asyncio programs. The blocking one runs this in a thread."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from functools import cache
from typing import Self

from qdeck.job import Id, Job, Path, id_text, id_texts, python_settings
from qdeck_console.commands import Surroundings
from qdeck_console.reading import read_qsub
from qdeck_console.settings import output_settings
from qdeck_console.steady import SteadyClient, new_token
from qdeck_protocol import calls
from qdeck_protocol.cluster import NodeRow
from qdeck_protocol.jobs import JobDetail, JobRow
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submission
from qdeck_protocol.service import all_jobs
from qdeck_protocol.text import count

# Submissions sent together share a commit.
_IN_FLIGHT = 400


class PartlySubmitted(Refusal):
    """One of several jobs was refused. `jobs` has the id of each that was queued, else None."""

    def __init__(self, place: int, refusal: Refusal, jobs: list[str | None]) -> None:
        queued = sum(job is not None for job in jobs)
        super().__init__(
            refusal.fault,
            f"The job at index {place}: {refusal} ({count(queued, 'job')} got queued.)",
        )
        self.jobs = jobs


def _checked(job: Job) -> Job:
    if not isinstance(job, Job):
        raise Refusal(Fault.USAGE, 'Describe a job as qdeck.Job("COMMAND"), or use qsub("SCRIPT").')
    return job


class AsyncCluster:
    """`async with AsyncCluster() as cluster`. Whatever is turned down raises `Refusal`."""

    def __init__(self, home: Path | None = None) -> None:
        self._home = None if home is None else os.fspath(home)

    async def __aenter__(self) -> Self:
        self._client = await SteadyClient.connect(self._home)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def submit(self, job: Job) -> str:
        """Queue a job and give its id, once it is on disk."""
        return await self._submit(_checked(job).submission(Surroundings.current()))

    async def submit_all(self, jobs: Iterable[Job]) -> list[str]:
        """Queue many, in order, and give their ids."""
        here, refusals = Surroundings.current(), dict[int, Refusal]()
        outputs = cache(output_settings)  # Each folder is looked at once.
        submissions = [_checked(job).submission(here, outputs) for job in jobs]
        ids: list[str | None] = [None] * len(submissions)
        places = iter(range(len(submissions)))

        async def keep_submitting() -> None:
            while not refusals and (place := next(places, None)) is not None:
                try:
                    ids[place] = await self._submit(submissions[place])
                except Refusal as refusal:
                    refusals[place] = refusal

        await asyncio.gather(*(keep_submitting() for _ in ids[:_IN_FLIGHT]))
        if refusals:
            raise PartlySubmitted(min(refusals), refusals[min(refusals)], ids)
        return [job for job in ids if job]

    async def qsub(self, *arguments: Path) -> str:
        """Queue a script as qsub would: `qsub("-l", "mem=4gb", "align.pbs")`."""
        return await self._submit(
            await read_qsub(self._client, [os.fspath(each) for each in arguments])
        )

    async def status(self, job: Id) -> JobRow:
        return await self._client.call(calls.GetRow(id_text(job)))

    async def show(self, job: Id) -> JobDetail:
        return await self._client.call(calls.GetJob(id_text(job)))

    async def why(self, job: Id) -> Explanation:
        return await self._client.call(calls.Why(id_text(job)))

    async def jobs(self, search: str = "state:active", *, array: Id = "") -> list[JobRow]:
        """The jobs that match; with `array`, its tasks that do."""
        pages = all_jobs(self._client, calls.ListJobs(search, array=id_text(array)))
        return [row async for page in pages for row in page]

    async def nodes(self) -> list[NodeRow]:
        return (await self._client.call(calls.ListNodes())).rows

    async def watch(self, job: Id) -> AsyncGenerator[JobRow]:
        """The job now and whenever it changes, until it has ended."""
        async with aclosing(self._client.watch(calls.GetRow(id_text(job)))) as rows:
            async for row in rows:
                yield row
                if row.state.ended:
                    return

    async def wait(self, job: Id, timeout: float | None = None) -> JobRow:
        """Until it has ended, well or not. Raises `TimeoutError`; the job then goes on."""
        return (await self.wait_all(id_text(job), timeout))[0]

    async def wait_all(self, jobs: Id | Iterable[Id], timeout: float | None = None) -> list[JobRow]:
        async with asyncio.timeout(timeout):
            # The last to be submitted is usually the last to end; the others then cost one call.
            return [await self._client.until_ended(job) for job in reversed(id_texts(jobs))][::-1]

    async def hold(self, *jobs: Id) -> None:
        await self._act(calls.Verb.HOLD, jobs)

    async def release(self, *jobs: Id) -> None:
        await self._act(calls.Verb.RELEASE, jobs)

    async def cancel(self, *jobs: Id) -> None:
        await self._act(calls.Verb.CANCEL, jobs)

    async def alter(self, /, job: Id, **changes: object) -> None:
        """`alter(job, memory="4gb")`, with the names that `Job` uses."""
        await self._client.call(calls.Alter(id_text(job), python_settings(**changes)))

    async def retry(self, /, job: Id, *, failed_only: bool = False, **changes: object) -> str:
        """Queue a job again as a new one."""
        call = calls.Retry(id_text(job), new_token(), python_settings(**changes), failed_only)
        return (await self._client.call(call)).job

    async def _submit(self, submission: Submission) -> str:
        return (await self._client.call(calls.Submit(submission, new_token()))).job

    async def _act(self, verb: calls.Verb, jobs: tuple[Id, ...]) -> None:
        """All that can be done is done before the first refusal is raised."""
        for outcome in await self._client.call(calls.Act(verb, id_texts(jobs))):
            if outcome.fault:
                raise Refusal(outcome.fault, outcome.text)
