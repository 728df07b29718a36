"""The SQLite store. One transaction holds everything that a batch of events changed."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

from qdeck_daemon.core.effects import Effects
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import NodeFacts
from qdeck_daemon.server import accounting, columns
from qdeck_daemon.server.aside import Aside, Checkpointer, Reader
from qdeck_daemon.server.schema import fit_cache, log_of, longest_log, open_database
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import Event, JobRow, State
from qdeck_protocol.request import Submission
from qdeck_protocol.runs import Run

_EVERY = (*columns.OF_REQUEST, "record", *columns.OF_STATE)
_SAVE_JOB = f"REPLACE INTO jobs ({', '.join(_EVERY)}) VALUES ({', '.join('?' * len(_EVERY))})"
# SQLite rewrites the index of every column that an update names, so each names as few as it can.
_PROGRESS, _PHASE, _START = 2, 6, 7
_UPDATES = {
    width: f"UPDATE jobs SET {' = ?, '.join(('record', *columns.OF_STATE)[:width])} = ? "
    "WHERE number = ?"
    for width in (_PROGRESS, _PHASE, _START)
}
_SAVE_RUN = """
    INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    (state, failure, last_line, line_pattern, record) = (excluded.state, excluded.failure,
    excluded.last_line, excluded.line_pattern, excluded.record)
"""
_JOBS_BETWEEN_FITTINGS = 5000
_MANY_JOBS = 5000  # With fewer, few pages are busy and a checkpoint is short.
_FEW_ROWS, _MOST_ROWS_BEHIND = 100, 1000
_NO_TASK = columns.NO_TASK


class Store:
    def __init__(self, path: str) -> None:
        self.db = open_database(path)
        self.reader, self.copier = Reader(path, self.db), Aside(path)
        self._file, self._log = os.open(path, os.O_RDWR), os.open(log_of(path), os.O_RDWR)
        self._checkpointer, self._syncs_later = Checkpointer(path, self._file), False
        self.sync()  # The last server may have been killed between a commit and its sync.
        # What the next `write` saves along with the core's effects.
        self._submissions: dict[int, Submission] = {}
        self._tokens: dict[tuple[str, str], int] = {}
        self._links: list[tuple[int, int]] = []
        self._fitted_for, self.is_large = 0, False
        self._running_arrays: set[int] = set()  # As stored. Their indexed columns stand still.
        # An array's tasks all need its script; nothing else is worth keeping in memory.
        self._stored_submission = lru_cache(maxsize=16)(self._read_submission)

    def close(self) -> None:
        for aside in self.reader, self.copier, self._checkpointer:
            aside.close()
        self.db.close()
        os.close(self._log)
        os.close(self._file)  # Last, since it takes SQLite's lock with it.

    def fit(self, live_jobs: int) -> None:
        self.is_large = live_jobs >= _MANY_JOBS
        if abs(live_jobs - self._fitted_for) >= _JOBS_BETWEEN_FITTINGS:
            fit_cache(self.db, live_jobs)
            self._fitted_for, self.reader.longest_log = live_jobs, longest_log(live_jobs)

    def stage(self, job: Job, submission: Submission, token: str = "") -> None:
        self._submissions[job.number] = submission
        self._links += ((c.parent.number, job.number) for c in job.request.conditions)
        self._links += ((job.number, c.parent.number) for c in job.request.precedes)
        if token:
            self._tokens[job.owner, token] = job.number

    def write(self, effects: Effects, *, syncs_later: bool = False) -> dict[int, Submission]:
        """Gives back the submissions that were staged.

        `commit` or `roll_back` must follow; and with `syncs_later`, `sync` after the commit.
        """
        if syncs_later != self._syncs_later:
            self.db.execute(f"PRAGMA synchronous = {'NORMAL' if syncs_later else 'FULL'}")
            self._syncs_later = syncs_later
        submissions, tokens, links = self._submissions, self._tokens, self._links
        self._submissions, self._tokens, self._links = {}, {}, []
        runs = effects.runs.values()
        nodes = effects.nodes.items()
        batches: list[tuple[str, list[Any]]] = [
            *self._job_rows(effects, submissions).items(),
            (_SAVE_RUN, [columns.of_run(run) for run in runs]),
            (
                "REPLACE INTO submissions VALUES (?, ?)",
                [(n, encode(s)) for n, s in submissions.items()],
            ),
            ("INSERT INTO tokens VALUES (?, ?)", [(encode(key), n) for key, n in tokens.items()]),
            ("REPLACE INTO links VALUES (?, ?)", links),
            ("INSERT INTO events VALUES (?, ?)", [(n, encode(e)) for n, e in effects.events]),
            (
                "REPLACE INTO nodes VALUES (?, ?)",
                [(n, encode(facts)) for n, facts in nodes if facts],
            ),
            (
                "REPLACE INTO policy VALUES (?, ?)",
                [(encode(k), encode(v)) for k, v in effects.policy.items()],
            ),
            (accounting.ADD_USAGE, list(accounting.usage_rows(effects))),
            ("DELETE FROM nodes WHERE name = ?", [(name,) for name, facts in nodes if not facts]),
        ]
        for statement, rows in batches:
            if rows:
                self.db.executemany(statement, rows)
        self._running_arrays.difference_update(effects.jobs)
        self._running_arrays.update(n for n, j in effects.jobs.items() if j.running and j.is_array)
        if len(submissions) > len(tokens):  # One was altered.
            self._stored_submission.cache_clear()
        return submissions

    def commit(self) -> None:
        """Any thread may do this, while no other uses the store."""
        self.db.commit()
        self.checkpoint_aside(_MOST_ROWS_BEHIND)

    def sync(self) -> None:
        """All that was committed is then on disk. Any thread may do this at any time."""
        os.fdatasync(self._log)

    def checkpoint_aside(self, least_rows: int = _FEW_ROWS) -> None:
        """Best begun while the disk would be idle, since it slows a commit."""
        if self.is_large:
            self._checkpointer.follow(self.db, least_rows)

    def roll_back(self) -> None:
        self.db.rollback()
        self._running_arrays.clear()
        self._stored_submission.cache_clear()

    def _job_rows(self, effects: Effects, staged: Container[int]) -> dict[str, list[Any]]:
        """By statement. Only a staged job is new, or has a new request."""
        rows: dict[str, list[Any]] = defaultdict(list)
        runs = [run for run in effects.runs.values() if run.key.task is None]
        hosts = {run.key.number: columns.hosts(run) for run in runs if not run.again}
        begun = {run.key.number for run, _ in effects.launches}
        for number, job in effects.jobs.items():
            row = columns.row_of_job(job, hosts.get(number, ""))
            state = encode(job), *columns.of_state(row, number)
            if number in staged:
                rows[_SAVE_JOB].append(columns.of_request(row) + state)
                continue
            if job.running and number in self._running_arrays:
                width = _PROGRESS
            else:
                width = _PHASE if job.ending and number not in begun else _START
            rows[_UPDATES[width]].append((*state[:width], number))
        return rows

    def size(self) -> int:
        return int(
            self._one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        )

    def next_number(self) -> int:
        return int(self._one("SELECT coalesce(max(number), 0) + 1 FROM jobs"))

    def nodes(self) -> Iterator[NodeFacts]:
        return self._records(NodeFacts, "SELECT record FROM nodes")

    def policy(self) -> Iterator[tuple[str, str, Any]]:
        """What the core left in `Effects.policy`: kind, name and plain value."""
        for key, record in self.db.execute("SELECT key, record FROM policy").fetchall():
            kind, name = decode(key, tuple[str, str])
            yield kind, name, decode(record, Any)

    def live_jobs(self) -> Iterator[Job]:
        rows = self.db.execute(f"SELECT record FROM jobs WHERE phase < {columns.ENDED}")
        return (decode(record, Job) for (record,) in rows)

    def live_runs(self) -> Iterator[Run]:
        return self._records(Run, "SELECT record FROM runs WHERE state = 'running'")

    def lately_run(self) -> list[JobRow]:
        """The last jobs that ran, oldest first."""
        query = f"""SELECT listed FROM jobs WHERE phase = {columns.ENDED} AND -place > started
                    ORDER BY place LIMIT 5000"""
        return [columns.listed_row(row) for (row,) in self.db.execute(query)][::-1]

    def number_for(self, owner: str, token: str) -> int | None:
        query = "SELECT number FROM tokens WHERE token = ?"
        return self._tokens.get((owner, token)) or self._one(query, encode((owner, token)))

    def job(self, number: int) -> Job | None:
        return next(self._records(Job, "SELECT record FROM jobs WHERE number = ?", number), None)

    def submission(self, number: int) -> Submission:
        return self._submissions.get(number) or self._stored_submission(number)

    def runs(self, job: JobId) -> list[Run]:
        query = "SELECT record FROM runs WHERE number = ? AND task = ? ORDER BY attempt"
        return list(
            self._records(Run, query, job.number, _NO_TASK if job.task is None else job.task)
        )

    def task_states(self, number: int) -> dict[int, State]:
        query = "SELECT task, state FROM runs WHERE number = ? ORDER BY task, attempt"
        return {task: State(state) for task, state in self.db.execute(query, (number,))}

    def failures(self, number: int) -> list[tuple[str, str, str]]:
        """For each way that an array's tasks failed: the words, a last line, and the tasks."""
        return self.db.execute(
            """SELECT failure, min(last_line), group_concat(task) FROM runs
               WHERE number = ? AND state = 'failed' GROUP BY failure, line_pattern
               ORDER BY count(*) DESC LIMIT 20""",
            (number,),
        ).fetchall()

    def events(self, number: int) -> list[Event]:
        query = "SELECT record FROM events WHERE number = ? ORDER BY rowid DESC LIMIT 1000"
        return list(self._records(Event, query, number))[::-1]

    def children(self, number: int, most: int) -> list[int]:
        query = "SELECT child FROM links WHERE parent = ? LIMIT ?"
        return [child for (child,) in self.db.execute(query, (number, most))]

    def overtakers(self, job: Job, most: int) -> list[Job]:
        """The latest jobs that came after this one and started while it was in line."""
        if job.eligible_since is None:
            return []
        query = f"""SELECT record FROM jobs INDEXED BY jobs_by_start
                    WHERE started >= ? AND started < {columns.NEVER} AND number > ?
                    ORDER BY started DESC LIMIT ?"""
        return list(self._records(Job, query, job.eligible_since, job.number, most))

    async def ended_by_queue(self, queues: tuple[str, ...], since: float) -> dict[str, int]:
        """A column for each queue, since GROUP BY would sort all those jobs in memory."""
        sums = ", ".join(
            ["total(task_count) FILTER (WHERE queue = ? COLLATE BINARY)"] * len(queues)
        )
        query = f"""SELECT {sums} FROM jobs INDEXED BY jobs_by_state
                    WHERE phase = {columns.ENDED} AND place <= ?"""
        row = await self.reader.read(lambda db: db.execute(query, (*queues, -since)).fetchone())
        return dict(zip(queues, map(int, row), strict=True))

    def _read_submission(self, number: int) -> Submission:
        query = "SELECT record FROM submissions WHERE number = ?"
        return next(self._records(Submission, query, number))  # type: ignore[no-any-return]

    def _one(self, query: str, *values: object) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row and row[0]

    def _records(self, kind: type, query: str, *values: object) -> Iterator[Any]:
        return (decode(record, kind) for (record,) in self.db.execute(query, values).fetchall())
