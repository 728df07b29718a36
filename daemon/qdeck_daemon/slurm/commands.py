"""Running Slurm's commands as the user."""

import asyncio
import os
import re
import secrets
import string
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable

PATIENCE_SECONDS = 120
MOST_IN_ONE_CALL = 500  # Jobs.
# Slurm prints names and paths as they are, so fields are parted by a mark that no user can guess.
# The first shows in ps. The second, for everybody's jobs, travels only in the environment.
MARK, QUEUE_MARK = (
    "|" + "".join(secrets.choice(string.ascii_letters) for _ in range(7)) for _ in range(2)
)
# Defaults that a user keeps for their own typing would filter or reshape what is read here.
_PREFERENCES = ("SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_", "SCONTROL_", "SBATCH_")
_PLAIN_OUTPUT = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}


class Done(NamedTuple):
    code: int
    output: str
    errors: str

    @property
    def complaint(self) -> str:
        """Slurm's own words, on one line. scontrol puts some of them on standard output."""
        said = self.errors or self.output
        lines = (re.sub(r"^(\w+:? )?(error|fatal): ", "", line) for line in said.split("\n"))
        words = "; ".join(dict.fromkeys(filter(None, map(str.strip, lines))))
        return printable(words[:1000]).rstrip(".") or f"exit code {self.code}"


class Commands:
    def __init__(self) -> None:
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(_PREFERENCES)}
        self.seconds = 0.0  # Spent waiting for Slurm, in all.

    async def run(
        self,
        *words: str,
        settings: Mapping[str, str] = _PLAIN_OUTPUT,
        environment: Mapping[str, str] | None = None,
        folder: str = "/",
        umask: int = -1,
    ) -> Done:
        """Raises only if the command never began. One that hangs is killed."""
        began = time.monotonic()
        try:
            process = await asyncio.create_subprocess_exec(
                *words,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env={**(self.environment if environment is None else environment), **settings},
                cwd=folder,
                umask=umask,
            )
        except OSError as error:
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"Slurm's {os.path.basename(words[0])} cannot be run: {error.strerror} "
                f"({printable(error.filename or words[0])}).",
            ) from None
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                output, errors = await process.communicate()
            return Done(await process.wait(), os.fsdecode(output), os.fsdecode(errors))
        except TimeoutError:
            return Done(-1, "", f"timed out after {PATIENCE_SECONDS} seconds")
        finally:
            self.seconds += time.monotonic() - began
            with suppress(ProcessLookupError):
                process.kill()

    async def read(self, *words: str, **settings: str) -> str:
        done = await self.run(*words, settings=_PLAIN_OUTPUT | settings)
        if done.code:
            raise Refusal(Fault.SERVER_TROUBLE, f"Slurm's {words[0]} failed: {done.complaint}.")
        return done.output
