"""An interactive job: wait for its start, attach the terminal, and end it on leaving."""

import asyncio
import os
import subprocess
import sys
from contextlib import aclosing, suppress

from qdeck_console.reach.errand import Remote, exit_status, shell_errand
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import Act, GetJob, GetRow, Verb
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.text import printable

_END_SECONDS = 10.0  # For the job's end to be recorded after its shell's.
_BY_ITS_SHELL = End.SUCCESS, End.EXIT_CODE, End.NOT_FOUND, End.NOT_EXECUTABLE


def attend(home: str, job: str, program: str = "qsub") -> int:
    """The shell's exit status.

    A second process cancels the job when this one goes, so that not even
    SIGKILL leaves the job behind.
    """
    command = sys.executable, "-P", "-m", __name__, home, job
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as minder:
        return exit_status(program, _attend(home, job, program, minder), refused=1)


async def _attend(home: str, job: str, program: str, minder: subprocess.Popen[bytes]) -> int:
    def say(text: str) -> None:
        print(printable(f"{program}: {text}"), flush=True)

    async with await SteadyClient.connect(home) as client:
        say(f"waiting for job {job} to start")
        status, told = 1, ""
        while True:
            async with aclosing(client.watch(GetRow(job))) as rows:
                while not _has_begun(row := await anext(rows)):
                    if row.reason and row.reason_code != told:
                        told = row.reason_code
                        say(f"job {job} waits: {row.reason}")
            if row.state.ended:
                break
            say(f"job {job} ready")
            try:
                status = await Remote(home, job, "", shell_errand(main=True)).run_attached()
            except Refusal as refusal:
                if await _is_still(client, job, row):
                    raise
                if not (await client.call(GetRow(job))).state.ended:
                    say(f"job {job} lost its node. {refusal.text}")
                    continue
            break
        if not await _is_still(client, job, row):
            detail = await client.call(GetJob(job, brief=True))
            if detail.row.state.ended:
                minder.kill()
            if detail.ending and detail.ending.cause not in _BY_ITS_SHELL:
                say(detail.comment or detail.row.reason)
            say(f"job {job} completed")
        return status


def _has_begun(row: JobRow) -> bool:
    return row.state is State.RUNNING or row.state.ended


async def _is_still(client: SteadyClient, job: str, row: JobRow) -> bool:
    """Whether the attempt that `row` shows goes on, after a short wait for its end."""

    def is_over(now: JobRow) -> bool:
        return now.state is not State.RUNNING or now.started != row.started

    try:
        await asyncio.wait_for(client.until(GetRow(job), is_over), _END_SECONDS)
    except TimeoutError:
        return True
    return False


async def _cancel(home: str, job: str) -> None:
    async with await SteadyClient.connect(home) as client:
        await client.call(
            Act(Verb.CANCEL, [job], note="the command that waited for it was stopped")
        )


if __name__ == "__main__":
    os.read(0, 1)  # Returns when `attend` has gone.
    with suppress(Refusal):
        asyncio.run(_cancel(*sys.argv[1:]))
