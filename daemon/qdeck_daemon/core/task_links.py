"""Arrays that follow other arrays task by task."""

from collections.abc import Iterable, Mapping

from qdeck_daemon.core.jobs import NO_TASKS, Job
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.request import After
from qdeck_protocol.runs import Run

Runs = Mapping[int, Mapping[int | None, Run]]


def sort_tasks(child: Job, jobs: Mapping[int, Job], runs: Runs) -> None:
    """Divide all of a job's free tasks into those that must wait and those that need not."""
    parents = _parents(child, jobs)
    if not parents and not child.awaiting:
        return
    child.ready, child.awaiting = NO_TASKS, child.ready.plus(child.awaiting)
    if not parents:
        child.ready, child.awaiting = child.awaiting, NO_TASKS
    elif all(p.tally.ended or p.request.array != child.request.array for p in parents):
        _free(child, child.awaiting, parents, runs)


def free_after(child: Job, parent: Job, task: int, jobs: Mapping[int, Job], runs: Runs) -> None:
    """Take in the end of one of a parent's tasks."""
    near = range(task - _step(child) + 1, task + _step(parent))
    _free(child, (t for t in near if t in child.awaiting), _parents(child, jobs), runs)


def _parents(child: Job, jobs: Mapping[int, Job]) -> list[Job]:
    numbers = (c.parent.number for c in child.unmet if c.kind is After.TASK)
    return [jobs[number] for number in numbers if number in jobs]


def _free(child: Job, tasks: Iterable[int], parents: list[Job], runs: Runs) -> None:
    """A task stands for the indexes up to the next one, and waits for all that overlap them."""
    step = _step(child)
    freed = Indexes.of_numbers(
        task
        for task in tasks
        if not any(
            parent.waits(index) or index in runs.get(parent.number, ())
            for parent in parents
            for index in range(task - _step(parent) + 1, task + step)
        )
    )
    if freed:
        child.ready, child.awaiting = child.ready.plus(freed), child.awaiting.without(freed)


def _step(job: Job) -> int:
    return job.request.array.spans[0][2] if job.request.array else 1
