"""Long work on the store, in a thread with its own connection, while the server goes on."""

import asyncio
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from qdeck_daemon.server.metering import payers
from qdeck_daemon.server.schema import connect, log_of, longest_log

# Before this version, a checkpoint that races with a commit can corrupt the file.
CAN_CHECKPOINT_ASIDE = sqlite3.sqlite_version_info >= (3, 51, 3)
_QUICK_SECONDS = 0.004
_PAUSE_SECONDS = 0.25
_STEPS_BETWEEN_LOOKS = 2000
# It should take few rows from SQLite: in a thread, each of them waits for the interpreter's lock.
type Work[Result] = Callable[[sqlite3.Connection], Result]


def started_thread() -> ThreadPoolExecutor:
    """Later, the user's jobs may have used up all the processes that they are allowed."""
    thread = ThreadPoolExecutor(1)
    thread.submit(lambda: None).result()
    return thread


class Aside:
    def __init__(self, path: str) -> None:
        self._db, self._thread = connect(path), started_thread()

    def start[Result](self, work: Work[Result]) -> Future[Result]:
        return self._thread.submit(work, self._db)

    def close(self) -> None:
        self._db.interrupt()
        self._thread.shutdown(cancel_futures=True)
        self._db.close()


class Checkpointer(Aside):
    """Copies the log into the store as it grows, so that the writer's own checkpoint is short."""

    def __init__(self, path: str, file: int) -> None:
        super().__init__(path)
        self._file, self._changes = file, 0
        self._last: Future[None] | None = None

    def follow(self, writer: sqlite3.Connection, least_rows: int) -> None:
        due = writer.total_changes - self._changes >= least_rows
        if CAN_CHECKPOINT_ASIDE and due and (not self._last or self._last.done()):
            self._changes = writer.total_changes
            # If this fails, so does the writer's checkpoint, and in the end its commit.
            self._last = self.start(self._copy)

    def _copy(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA wal_checkpoint").fetchall()
        os.fdatasync(self._file)  # SQLite would leave that to the writer, and all at once.


class Reader(Aside):
    def __init__(self, path: str, writer: sqlite3.Connection) -> None:
        super().__init__(path)
        self._writer, self._log = writer, log_of(path)
        self.longest_log = longest_log(0)
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def read[Result](self, work: Work[Result], user: str = "") -> Result:
        """At once if it proves quick. Otherwise the store may have changed by the time it ends."""
        until = time.monotonic() + _QUICK_SECONDS
        self._writer.set_progress_handler(lambda: time.monotonic() > until, _STEPS_BETWEEN_LOOKS)
        try:
            return work(self._writer)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
        finally:
            self._writer.set_progress_handler(None, 0)
        return await self.read_slowly(work, user)

    async def read_slowly[Result](self, work: Work[Result], user: str = "") -> Result:
        """Users take turns, however much each has asked. They pay even if they stop waiting."""
        loop, to_charge = asyncio.get_running_loop(), payers.get()

        def on_one_snapshot(db: sqlite3.Connection) -> Result:
            if os.path.getsize(self._log) > self.longest_log:
                time.sleep(_PAUSE_SECONDS)  # The log can start again only while nobody reads.
            began = time.thread_time()
            try:
                with db:
                    db.execute("BEGIN")
                    return work(db)
            finally:
                for pay in to_charge:
                    loop.call_soon_threadsafe(pay, time.thread_time() - began)

        async with self._turns[user]:
            return await asyncio.wrap_future(self.start(on_one_snapshot))
