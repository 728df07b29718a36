"""The client for asyncio programs. The blocking one runs this in a thread."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from itertools import batched
from typing import Self

from qdeck.batches import IN_FLIGHT, checked, submissions_of, submit_batch
from qdeck.connection import Connection, settled_home
from qdeck.job import Job, changed_settings
from qdeck.values import Id, Path, Seconds, Word, id_text, id_texts, timeout_seconds, word_text
from qdeck_console.commands import Surroundings
from qdeck_console.reading import read_qsub
from qdeck_console.steady import new_token
from qdeck_protocol import calls
from qdeck_protocol.cluster import NodeRow
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.jobs import JobDetail, JobRow
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Setting, Submission
from qdeck_protocol.service import all_jobs

# However short a timeout is, the server gets this long to say that the jobs have ended already.
_FIRST_LOOK_SECONDS = 1


class AsyncCluster:
    """`async with AsyncCluster() as cluster`. Whatever is turned down raises `Refusal`."""

    def __init__(self, home: Path | None = None) -> None:
        self._home = settled_home(home)
        self._connection: Connection | None = None

    async def __aenter__(self) -> Self:
        self._connection = await Connection.connect(self._home)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    @property
    def _client(self) -> Connection:
        if not self._connection:
            raise Refusal(Fault.USAGE, "Connect first: async with qdeck.AsyncCluster() as cluster")
        return self._connection

    async def submit(self, job: Job) -> str:
        """Queue a job and give its id, once it is on disk."""
        return await self._submit(checked(job).submission(Surroundings.current()))

    async def submit_all(self, jobs: Iterable[Job]) -> list[str]:
        """Queue many, in order, and give their ids."""
        return await submit_batch(submissions_of(jobs), self._submit)

    async def qsub(self, *arguments: Word) -> str:
        """Queue a script as qsub would: `qsub("-l", "mem=4gb", "align.pbs")`."""
        words = [word_text("An argument of qsub", each) for each in arguments]
        submission = await read_qsub(self._client, words)
        if submission.script == INTERACTIVE_SCRIPT:
            raise Refusal(Fault.USAGE, "An interactive job needs a terminal. Run qsub -I in one.")
        return await self._submit(submission)

    async def status(self, job: Id) -> JobRow:
        return await self._client.call(calls.GetRow(id_text(job)))

    async def show(self, job: Id) -> JobDetail:
        return await self._client.call(calls.GetJob(id_text(job)))

    async def why(self, job: Id) -> Explanation:
        return await self._client.call(calls.Why(id_text(job)))

    async def jobs(self, search: str = "state:active", *, array: Id = "") -> list[JobRow]:
        """The jobs that match; with `array`, its tasks that do."""
        query = calls.ListJobs(word_text("`search`", search), array=id_text(array))
        pages = all_jobs(self._client, query)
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

    async def wait(self, job: Id, timeout: Seconds | None = None) -> JobRow:
        """Until it has ended, well or not. Raises `TimeoutError`; the job then goes on."""
        return (await self.wait_all(id_text(job), timeout))[0]

    async def wait_all(
        self, jobs: Id | Iterable[Id], timeout: Seconds | None = None
    ) -> list[JobRow]:
        """The rows in the order given, once all have ended."""
        ids, seconds, rows = id_texts(jobs), timeout_seconds(timeout), list[JobRow]()
        now, awaited = asyncio.get_running_loop().time, ""
        deadline = now() + seconds
        try:
            # A wrong id must be refused now, and not after hours of waiting for the others.
            for some in batched(ids, IN_FLIGHT, strict=False):
                async with asyncio.timeout_at(max(deadline, now() + _FIRST_LOOK_SECONDS)):
                    rows += await asyncio.gather(*map(self.status, some))
            async with asyncio.timeout_at(deadline):
                # The last to be submitted usually ends last; the others then cost one call.
                for place in reversed(range(len(rows))):
                    if not rows[place].state.ended:
                        rows[place] = await self._client.until_ended(awaited := ids[place])
        except TimeoutError:
            what = f"Job {awaited} has not ended" if awaited else "The server has not answered"
            raise TimeoutError(f"{what} within {seconds:g} s. No job was cancelled.") from None
        return rows

    async def hold(self, *jobs: Id) -> None:
        await self._act(calls.Verb.HOLD, jobs)

    async def release(self, *jobs: Id) -> None:
        await self._act(calls.Verb.RELEASE, jobs)

    async def cancel(self, *jobs: Id) -> None:
        await self._act(calls.Verb.CANCEL, jobs)

    async def alter(self, /, job: Id, **changes: object) -> None:
        """`alter(job, memory="4gb")`, with the names that `Job` uses."""
        await self._client.call(calls.Alter(id_text(job), await self._changes(job, changes)))

    async def retry(self, /, job: Id, *, failed_only: bool = False, **changes: object) -> str:
        """Queue a job again as a new one."""
        call = calls.Retry(
            id_text(job), new_token(), await self._changes(job, changes), failed_only
        )
        return (await self._client.call(call)).job

    async def _changes(self, job: Id, changes: dict[str, object]) -> list[Setting]:
        detail = await self._client.call(calls.GetJob(id_text(job), brief=True))
        return changed_settings(changes, detail.reading.request.folder)

    async def _submit(self, submission: Submission) -> str:
        return (await self._client.call(calls.Submit(submission, new_token()))).job

    async def _act(self, verb: calls.Verb, jobs: tuple[Id, ...]) -> None:
        """All that can be done is done before the first refusal is raised."""
        for outcome in await self._client.call(calls.Act(verb, id_texts(jobs))):
            if outcome.fault:
                raise Refusal(outcome.fault, outcome.text)
