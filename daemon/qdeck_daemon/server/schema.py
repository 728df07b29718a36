"""The store's tables and their version.

A `record` column holds the truth, as msgpack. The other columns repeat what listings search by.
"""

import sqlite3

from qdeck_protocol.refusal import Fault, Refusal

# Step N takes a store from version N to N + 1. A released step is never edited.
_STEPS = [
    """
    CREATE TABLE jobs (
        words TEXT AS (id || ' ' || name || ' ' || owner || ' ' || queue) STORED,
        number INTEGER PRIMARY KEY, phase INTEGER, place REAL, name_order TEXT, task_count INTEGER,
        id TEXT, name TEXT, owner TEXT, queue TEXT, state TEXT, cores INTEGER, memory INTEGER,
        nodes INTEGER, walltime INTEGER, submitted REAL, started REAL, ended REAL,
        cpu_seconds REAL, memory_peak INTEGER, reason_code TEXT, reason TEXT, hosts TEXT,
        gpus REAL, tasks BLOB, record BLOB NOT NULL
    );
    CREATE INDEX jobs_by_state ON jobs (phase, place);
    CREATE INDEX jobs_by_name ON jobs (name_order);
    CREATE INDEX jobs_by_owner ON jobs (owner);
    CREATE INDEX jobs_by_queue ON jobs (queue);
    CREATE INDEX jobs_by_cores ON jobs (cores);
    CREATE INDEX jobs_by_memory ON jobs (memory);
    CREATE INDEX jobs_in_start_order ON jobs (coalesce(started, 9e18));
    CREATE INDEX jobs_in_end_order ON jobs (coalesce(ended, 9e18));
    CREATE INDEX jobs_by_start ON jobs (started) WHERE started IS NOT NULL;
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


def open_database(path: str) -> sqlite3.Connection:
    try:
        db = sqlite3.connect(path, timeout=1)
        # Exclusive locking needs no shared memory, which makes WAL safe on a network file system.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(_STEPS):
            db.close()
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"{path} was written by a newer qdeck (store version {version}; this one reads up "
                f"to {len(_STEPS)}). Upgrade qdeck; the store has not been touched.",
            )
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA cache_size = -32768")
        db.execute("PRAGMA temp_store = MEMORY")
        for step in range(version, len(_STEPS)):
            db.executescript(f"BEGIN; {_STEPS[step]} PRAGMA user_version = {step + 1}; COMMIT;")
    except sqlite3.Error as error:
        raise Refusal(
            Fault.SERVER_TROUBLE,
            f"The store {path} cannot be opened: {error}. Check the disk and the file's "
            "permissions, or restore it from a backup.",
        ) from None
    return db
