"""The store's tables and their version.

A `record` column holds the truth, as msgpack. The other columns repeat what listings search by,
and `listed` what they show. `jobs_by_state` is wide so that any search can read just it.
"""

import os
import sqlite3
from urllib.parse import quote

from qdeck_protocol.refusal import Fault, Refusal

_PAGE = 4096
# Part of the first step. The Slurm back end searches a table of the same columns.
JOB_COLUMNS = """
    number INTEGER PRIMARY KEY, phase INTEGER, place REAL, state TEXT, started REAL, words TEXT,
    name TEXT, name_order TEXT, owner TEXT COLLATE NOCASE, queue TEXT COLLATE NOCASE,
    cores INTEGER, memory INTEGER, task_count INTEGER, hosts TEXT, listed BLOB
"""
# Step N takes a store from version N to N + 1. A released step is never edited.
_STEPS = [
    f"""
    CREATE TABLE jobs ({JOB_COLUMNS}, record BLOB NOT NULL);
    CREATE INDEX jobs_by_state ON jobs (phase, place, number, state, queue, words, hosts);
    CREATE INDEX jobs_by_owner ON jobs (owner, phase, place);
    CREATE INDEX jobs_by_queue ON jobs (queue);
    CREATE INDEX jobs_by_name ON jobs (name_order);
    CREATE INDEX jobs_by_cores ON jobs (cores);
    CREATE INDEX jobs_by_memory ON jobs (memory);
    CREATE INDEX jobs_by_start ON jobs (started);
    CREATE TABLE runs (
        number INTEGER, task INTEGER, attempt INTEGER, state TEXT,
        failure TEXT, last_line TEXT, line_pattern TEXT, record BLOB NOT NULL,
        PRIMARY KEY (number, task, attempt)
    );
    CREATE INDEX live_runs ON runs (number) WHERE state = 'running';
    CREATE TABLE submissions (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE tokens (token BLOB PRIMARY KEY, number INTEGER) WITHOUT ROWID;
    CREATE TABLE links (parent INTEGER, child INTEGER, PRIMARY KEY (parent, child)) WITHOUT ROWID;
    CREATE TABLE events (number INTEGER, record BLOB NOT NULL);
    CREATE INDEX events_by_job ON events (number);
    CREATE TABLE nodes (name TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE policy (key BLOB PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE usage (
        hour INTEGER, user TEXT, account TEXT, queue TEXT, jobs INTEGER, failed INTEGER,
        core_seconds REAL, cpu_seconds REAL, gpu_seconds REAL, waited REAL, memory_asked REAL,
        memory_used REAL, walltime_asked REAL, walltime_used REAL, longest_wait REAL,
        PRIMARY KEY (hour, user, account, queue)
    ) WITHOUT ROWID;
    """,
]


def fit_cache(db: sqlite3.Connection, live_jobs: int) -> None:
    """The busy pages are those of live jobs, so a long history takes no memory."""
    db.execute(f"PRAGMA cache_size = {min(max(500, live_jobs // 15), 30_000)}")
    db.execute(f"PRAGMA wal_autocheckpoint = {longest_log(live_jobs) // _PAGE // 2}")
    db.execute(f"PRAGMA journal_size_limit = {longest_log(live_jobs)}")


def log_of(path: str) -> str:
    return f"{os.path.realpath(path)}-wal"


def longest_log(live_jobs: int) -> int:
    """In bytes. It starts again at half of this, unless somebody is reading."""
    return _PAGE * min(max(2000, live_jobs // 5), 50_000)


def connect(path: str) -> sqlite3.Connection:
    """One process locks the file and needs no shared memory, so WAL is safe even on NFS.

    Never open it read-only in that process: such a connection would give up the lock.
    """
    uri = f"file:{quote(os.fsencode(path), safe='')}?vfs=unix-excl"
    db = sqlite3.connect(uri, timeout=1, uri=True, check_same_thread=False)
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA temp_store = MEMORY")
    return db


def open_database(path: str) -> sqlite3.Connection:
    try:
        db = connect(path)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(_STEPS):
            db.close()
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"{path} was written by a newer qdeck (store version {version}; this one reads up "
                f"to {len(_STEPS)}). Upgrade qdeck; the store has not been touched.",
            )
        db.execute("PRAGMA journal_mode = WAL")
        fit_cache(db, 0)
        for step in range(version, len(_STEPS)):
            db.executescript(f"BEGIN; {_STEPS[step]} PRAGMA user_version = {step + 1}; COMMIT;")
    except sqlite3.Error as error:
        raise Refusal(
            Fault.SERVER_TROUBLE,
            f"The store {path} cannot be opened: {error}. Check the disk and the file's "
            "permissions, or restore it from a backup.",
        ) from None
    return db
