"""What outlives the server: the user's submissions, and their jobs as they were last seen."""

import re
import sqlite3
import time
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.jobs import Job
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Request, Submission
from qdeck_protocol.units import DAY

KEEP_SECONDS = 30 * DAY
_TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS seen (number INTEGER PRIMARY KEY, ended REAL, record BLOB);
    CREATE TABLE IF NOT EXISTS sent (label TEXT PRIMARY KEY, number INTEGER, at REAL, record BLOB);
"""


class Sent(Record):
    submission: Submission
    request: Request
    first_request: Request | None = None  # If it was altered: the one that named its files.


def label_of(token: str) -> str:
    """It names the folder of the script that sbatch is given, and so shows in Slurm's records."""
    return f"qdeck-{sha256(encode(token)).hexdigest()[:24]}"


def label_in(entry: Entry) -> str:
    match = re.search(r"/(qdeck-[0-9a-f]{24})/", entry.command)
    return match[1] if match else ""


class Store:
    def __init__(self, path: Path) -> None:
        try:
            self._db = sqlite3.connect(path, timeout=1)
            self._db.executescript(_TABLES)
            with self._db as db:
                old = [time.time() - KEEP_SECONDS]
                db.execute("DELETE FROM seen WHERE ended < ?", old)
                unseen = "coalesce(number, 0) NOT IN (SELECT number FROM seen)"
                db.execute(f"DELETE FROM sent WHERE at < ? AND {unseen}", old)
        except sqlite3.Error as error:
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"{path} cannot be opened: {error}. Check the disk, or delete the file: Slurm's "
                "jobs do not depend on it.",
            ) from None

    def close(self) -> None:
        self._db.close()

    def seen(self) -> list[Job]:
        records = self._db.execute("SELECT record FROM seen")
        return [Job.of(decode(record, list[Entry])) for (record,) in records]

    def note(self, jobs: Iterable[Job]) -> None:
        """Kept only after `commit`."""
        rows = ((job.number, job.row.ended, encode(job.entries)) for job in jobs)
        self._db.executemany("REPLACE INTO seen VALUES (?, ?, ?)", rows)

    def commit(self) -> None:
        self._db.commit()

    def sent(self, label: str) -> tuple[int | None, Sent] | None:
        """Without a number, it is not known whether Slurm took it."""
        query = "SELECT number, record FROM sent WHERE label = ?"
        row = self._db.execute(query, [label]).fetchone()
        return (row[0], decode(row[1], Sent)) if row else None

    def put_sent(self, label: str, number: int | None, sent: Sent) -> None:
        with self._db as db:
            db.execute(
                "REPLACE INTO sent VALUES (?, ?, ?, ?)", [label, number, time.time(), encode(sent)]
            )

    def put_intent(self, label: str, sent: Sent) -> None:
        """The one write that waits for the disk: all else can be learnt from Slurm again."""
        self._db.commit()
        self._db.execute("PRAGMA synchronous = FULL")
        self.put_sent(label, None, sent)
        self._db.execute("PRAGMA synchronous = NORMAL")

    def drop_sent(self, label: str) -> None:
        with self._db as db:
            db.execute("DELETE FROM sent WHERE label = ?", [label])
