"""Jobs as qstat counts them: an entry for each running task, and one for tasks that wait alike."""

from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from qdeck_daemon.core.attempts import SYSTEM
from qdeck_daemon.dialects.gridengine.references import id_of, search_word
from qdeck_protocol.calls import GetJob, ListJobs
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.reasons import Progress, Wait
from qdeck_protocol.service import Service, all_jobs

WAITING, HELD, ERROR, RUNNING, SUSPENDED, ENDED = "qw", "hqw", "Eqw", "r", "s", "z"
_PROGRESS = {Progress.SUSPENDED.value: SUSPENDED, Progress.STOPPING.value: "dr"}


class Entry(NamedTuple):
    row: JobRow
    state: str
    tasks: Indexes | None = None

    @property
    def pending(self) -> bool:
        return self.state.endswith(WAITING)

    @property
    def running(self) -> bool:
        return not self.pending and self.state != ENDED

    @property
    def host(self) -> str:
        """The one that runs the script."""
        return self.row.hosts.partition("/")[0] if self.running else ""

    @property
    def since(self) -> float:
        return (None if self.pending else self.row.started) or self.row.submitted


async def all_entries(
    service: Service, users: Collection[str], search: str = "state:active", ended_since: float = 0
) -> AsyncIterator[list[Entry]]:
    """By id, in one pass, so that a job that starts meanwhile is not missed."""
    query = ListJobs(f"{search_word('user', users)} {search}", ended_since=ended_since)
    async for rows in all_jobs(service, query):
        entries = []
        for row in rows:
            if not users or row.owner in users:
                entries += await entries_of(service, row)
        yield entries


async def entries_of(service: Service, row: JobRow) -> list[Entry]:
    """`row` must carry its reason."""
    if row.state.ended:
        return [Entry(row, ENDED)]
    if row.tasks:
        return detail_entries(await service.call(GetJob(row.id, brief=True, tasks=True)))
    return [_single(row)]


def detail_entries(detail: JobDetail) -> list[Entry]:
    row = detail.row
    if not row.tasks or row.state.ended:
        return [Entry(row, ENDED) if row.state.ended else _single(row)]
    entries = [_single(task) for task in sorted(detail.running_tasks, key=_task_number)]
    # The last hold is that of the tasks set aside, if there are any; the others are on all.
    holds = list(detail.holds)
    aside = holds.pop() if detail.held_tasks and holds else None
    whole = ERROR if any(hold.by == SYSTEM for hold in holds) else HELD
    blocked = holds or row.reason_code == Wait.DEPENDENCY
    groups: dict[str, Indexes] = {}
    for state, tasks in (
        (whole if blocked else WAITING, detail.ready_tasks),
        (whole, detail.awaiting_tasks),
        (ERROR if aside and aside.by == SYSTEM else whole, detail.held_tasks),
    ):
        groups[state] = groups.get(state, Indexes()).plus(tasks)
    return entries + [Entry(row, state, tasks) for state, tasks in groups.items() if tasks]


def _task_number(row: JobRow) -> int:
    return id_of(row).task or 0


def _single(row: JobRow) -> Entry:
    if row.state is State.RUNNING:
        task = id_of(row).task if row.id.endswith("]") else None
        tasks = None if task is None else Indexes(((task, task, 1),))
        return Entry(row, _PROGRESS.get(row.reason_code, RUNNING), tasks)
    if row.state is State.HELD:
        return Entry(row, ERROR if row.reason.startswith(f"held by {SYSTEM}:") else HELD)
    return Entry(row, HELD if row.reason_code == Wait.DEPENDENCY else WAITING)
