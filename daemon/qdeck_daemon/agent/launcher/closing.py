"""What follows a run's last process: the evidence, the epilogue and its TMPDIR."""

import os
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.agent.launcher import endings, hooks
from qdeck_daemon.agent.launcher.forking import Fork, in_child
from qdeck_daemon.agent.launcher.job import Job
from qdeck_daemon.agent.launcher.scratch import Scratch, remove_scratch
from qdeck_protocol.agents import Configure
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Usage

_ERROR_FILE_PATIENCE = 2.0


def close_at_once(job: Job, ending: Ending, settings: Configure, scratch: Scratch) -> bool:
    """False if there is more to do than the loop can wait for."""
    slow = _has_evidence(job, ending) or _has_epilogue(job, settings)
    return not slow and scratch.take_back(job.booked.scratch, job.account)


def close(fork: Fork, job: Job, ending: Ending, usage: Usage, settings: Configure) -> Ending:
    """Blocks, but each step has a time limit."""
    if _has_evidence(job, ending):
        ending = endings.with_kernels_word(ending, {job.pid, *job.pids}, job.booked.began)
        path = os.path.join(job.setup.folder if job.setup else "/", job.booked.error)
        work = partial(endings.read_and_sign, ending, path)
        with suppress(OSError):
            if job.account:
                ending = in_child(fork, job.account, work, Ending, _ERROR_FILE_PATIENCE)
    troubles = []
    if _has_epilogue(job, settings):
        path, seconds = settings.epilogue, settings.script_seconds
        troubles.append(hooks.run_epilogue(fork, path, seconds, job, ending, usage))
    troubles.append(remove_scratch(fork, job.booked.scratch, job.account))
    sentences = (f"{text[0].upper()}{text[1:].rstrip('.')}." for text in troubles if text)
    return replace(ending, warning=" ".join(sentences))


def _has_evidence(job: Job, ending: Ending) -> bool:
    """A run that never opened its error file would find an earlier run's words there."""
    if ending.cause in (End.SUCCESS, End.NODE_FAULT) or job.booked.waits:
        return False
    return job.adopted or (job.pid != 0 and not job.stillborn)


def _has_epilogue(job: Job, settings: Configure) -> bool:
    return bool(settings.epilogue and job.booked.labels and job.account)
