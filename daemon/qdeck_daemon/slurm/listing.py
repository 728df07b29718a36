"""Windows on the jobs, searched and sorted by the same SQL as on qdeck's own scheduler."""

import sqlite3
from collections.abc import Iterable

from qdeck_daemon.server import columns
from qdeck_daemon.server.schema import JOB_COLUMNS
from qdeck_daemon.server.search import JobsOnNode, Search, Word, states_named
from qdeck_daemon.server.task_search import find_tasks
from qdeck_daemon.slurm import fields
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.jobs import Job, row_of
from qdeck_protocol.calls import ListJobs
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.pages import Page

_COLUMNS = (*columns.OF_REQUEST, *columns.OF_STATE)
_SAVE = f"REPLACE INTO jobs ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


class Listing:
    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:")
        self._db.execute(f"CREATE TABLE jobs ({JOB_COLUMNS})")
        self._db.execute("CREATE INDEX jobs_by_state ON jobs (phase, place)")

    def update(self, jobs: Iterable[Job], gone: Iterable[int] = ()) -> None:
        with self._db as db:
            db.executemany("DELETE FROM jobs WHERE number = ?", ((number,) for number in gone))
            db.executemany(_SAVE, map(_values, jobs))

    def window(self, query: ListJobs, jobs_on: JobsOnNode) -> Page[JobRow]:
        return Search(query, jobs_on).page(self._db)


def _values(job: Job) -> tuple[object, ...]:
    return columns.of_request(job.row) + columns.of_state(job.row, job.number)


def task_window(job: Job, query: ListJobs) -> Page[JobRow]:
    entries = {task: entry for entry in job.entries for task in entry.tasks or ()}
    return find_tasks(
        job.number,
        sorted(entries),
        query,
        lambda word: {task for entry in job.entries for task in _matching(entry, word)},
        lambda task: row_of(entries[task], task),
    )


def _matching(entry: Entry, word: Word) -> Iterable[int]:
    tasks, values = entry.tasks or (), [value.casefold() for value in word.values]
    match word.field:
        case "state":
            every = any(entry.state in states_named(value) for value in values)
        case "node":
            every = not set(word.values).isdisjoint(fields.hosts(entry.hosts))
        case "user" | "queue":
            every = (entry.owner if word.field == "user" else entry.partition).casefold() in values
        case _:
            named = any(value in entry.name.casefold() for value in values)
            return (t for t in tasks if named or any(value in str(t) for value in values))
    return tasks if every else ()
