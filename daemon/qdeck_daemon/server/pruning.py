"""Deleting old history, in steps so small that scheduling does not notice."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress

from qdeck_daemon.server.columns import ENDED
from qdeck_daemon.server.engine import Engine
from qdeck_protocol.units import HOUR

log = logging.getLogger(__name__)
_JOBS_AT_ONCE = 100
_ROWS_AT_ONCE = 1000
_REST = 10  # It rests this many times as long as it worked.
_BY_JOB = {"submissions": "number", "events": "number", "links": "parent"}
_OLD = """SELECT place, number FROM jobs WHERE phase = ? AND (place, number) > (?, ?)
          ORDER BY place, number LIMIT ?"""
# The highest number stays, for the next one follows it. So does a job that a kept one depends on.
_IS_NEEDED = """SELECT :number = (SELECT max(number) FROM jobs)
    OR EXISTS (SELECT 1 FROM links JOIN jobs ON number = child WHERE parent = :number)"""
_SOME_RUNS = "DELETE FROM runs WHERE rowid IN (SELECT rowid FROM runs WHERE number = ? LIMIT 100)"
_KEPT = "EXISTS (SELECT 1 FROM jobs WHERE jobs.number = other.number)"
_RUN_OWNERS = f"""SELECT number, {_KEPT} FROM
                  (SELECT number FROM runs WHERE number > ? ORDER BY number LIMIT ?) AS other
                  GROUP BY number ORDER BY number"""
_TOKENS = f"SELECT token, {_KEPT} FROM tokens AS other WHERE token > ? ORDER BY token LIMIT ?"


async def keep_pruning(engine: Engine, soon: asyncio.Event) -> None:
    """Every hour, and whenever `soon` is set."""
    while True:
        soon.clear()
        if keep := engine.site.keep_history:
            began = time.monotonic()
            try:
                for _ in prune(engine.store.db, time.time() - keep):
                    await asyncio.sleep(_REST * (time.monotonic() - began))
                    if soon.is_set():
                        break
                    engine.catch_up()  # A job just submitted may depend on an old one.
                    began = time.monotonic()
            except sqlite3.Error as error:
                log.error("Old jobs could not be deleted: %s", error)
            engine.announce()
        with suppress(TimeoutError):
            await asyncio.wait_for(soon.wait(), HOUR)


def prune(db: sqlite3.Connection, before: float) -> Iterator[None]:
    """Delete the jobs that ended before then. Yields ahead of each transaction.

    The latest go first, so that a chain of dependencies goes in one pass.
    """
    after, pruned = (-before, 0), 0
    yield
    while rows := db.execute(_OLD, (ENDED, *after, _JOBS_AT_ONCE)).fetchall():
        after, gone = rows[-1], []
        with db:
            for _, number in rows:
                if not db.execute(_IS_NEEDED, {"number": number}).fetchone()[0]:
                    gone.append((number,))
                    db.execute("DELETE FROM jobs WHERE number = ?", (number,))
            for table, column in _BY_JOB.items():
                db.executemany(f"DELETE FROM {table} WHERE {column} = ?", gone)
            db.executemany(_SOME_RUNS, gone)
        pruned += len(gone)
        yield
    if pruned:
        yield from _sweep_runs(db)
        yield from _sweep_tokens(db)
        log.info("Deleted %d jobs from the history", pruned)


def _sweep_runs(db: sqlite3.Connection) -> Iterator[None]:
    """What is left of large arrays."""
    after = 0
    while rows := db.execute(_RUN_OWNERS, (after, _ROWS_AT_ONCE)).fetchall():
        after = rows[-1][0]
        for number in (number for number, kept in rows if not kept):
            deleted = 1
            while deleted:
                with db:
                    deleted = db.execute(_SOME_RUNS, (number,)).rowcount
                yield
        yield


def _sweep_tokens(db: sqlite3.Connection) -> Iterator[None]:
    after = b""
    while rows := db.execute(_TOKENS, (after, _ROWS_AT_ONCE)).fetchall():
        after = rows[-1][0]
        with db:
            stale = [(token,) for token, kept in rows if not kept]
            db.executemany("DELETE FROM tokens WHERE token = ?", stale)
        yield
