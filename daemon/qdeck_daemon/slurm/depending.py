"""Dependencies in Slurm's spelling.

Slurm takes a dependency on a job that it does not know for met. So one on a job that never was is
refused here, and one on a job that Slurm has forgotten is settled from what was seen of it.
"""

from qdeck_daemon.slurm.entries import FORGOTTEN, Entry
from qdeck_daemon.slurm.jobs import Job
from qdeck_daemon.slurm.poller import Poller
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import After, Condition, Request

TASK_NOTE = "On Slurm a task starts only if the earlier array's task with its index succeeded."


def slurm_id(job: JobId) -> str:
    return str(job.number) if job.task is None else f"{job.number}_{job.task}"


async def dependency_of(poller: Poller, request: Request) -> str:
    if request.precedes or request.awaits:
        raise _refusal(
            "Slurm has no dependencies of the types before and on. Submit the earlier job first, "
            "then give the later one afterok: and the earlier one's id."
        )
    if request.conditions:
        await poller.recent()
    words = []
    for condition in request.conditions:
        if condition.at_least or condition.every_task:
            raise _refusal(
                "Slurm cannot wait for a number of an array's tasks, or for all of them to fail. "
                f"Use afterok, afternotok or afterany with the whole array, {condition.parent}."
            )
        try:
            parent = await poller.find(condition.parent)
        except Refusal as refusal:
            raise _refusal(f"It cannot depend on that job. {refusal}") from None
        if not _is_met(condition, _entries(parent, condition.parent.task)):
            kind = "aftercorr" if condition.kind is After.TASK else condition.kind
            words.append(f"{kind}:{slurm_id(condition.parent)}")
    return ",".join(words)


def _entries(parent: Job, task: int | None) -> list[Entry]:
    return [entry for entry in parent.entries if task is None or task in (entry.tasks or ())]


def _is_met(condition: Condition, entries: list[Entry]) -> bool:
    """Refuses one that has come to nothing."""
    kind, parent = condition.kind, condition.parent
    over = all(entry.state.ended for entry in entries)
    bad = [entry for entry in entries if entry.state.ended and entry.state is not State.DONE]
    if kind in (After.START, After.ANY) or not (over or (bad and kind is After.OK)):
        return over
    if bad and all(entry.slurm_state == FORGOTTEN for entry in bad):
        raise _refusal(
            f"Slurm no longer knows how job {parent} ended, so {kind}:{parent} cannot be decided. "
            "Look at that job's output, and submit this one without the dependency."
        )
    if bool(bad) == (kind is After.NOT_OK):
        return True
    raise _refusal(
        f"It would never start: job {parent} {'did not succeed' if bad else 'succeeded'}, so "
        f"{kind}:{parent} cannot come true. See why with: qdeck why {parent.shell_word}"
    )


def _refusal(text: str) -> Refusal:
    return Refusal(Fault.BAD_DEPENDENCY, text)
