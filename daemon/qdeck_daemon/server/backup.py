"""A snapshot of the cluster's files, taken while it runs."""

import asyncio
import os
import shutil
import sqlite3
import tempfile
import weakref
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO

from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.gate import IDENTITY_FILE
from qdeck_daemon.server.members import MEMBERS_FILE
from qdeck_protocol import home as homes
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import MIB, size_words

_SPARE_BYTES = 64 * MIB  # Left free, so that jobs are still accepted.


class Snapshot:
    """Its files have no names on disk, so nothing is left behind, whatever happens."""

    def __init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}

    def sizes(self) -> dict[str, int]:
        return {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}

    def read(self, name: str, offset: int) -> bytes:
        if name not in self._files:
            raise Refusal(Fault.BAD_MESSAGE, "The snapshot has no such file.")
        return os.pread(self._files[name].fileno(), MIB, offset)

    async def take(self, engine: Engine) -> None:
        home, folder = Path(engine.home), Path(engine.folder)
        store = folder / homes.STORE_FILE
        engine.catch_up()
        if (needed := engine.store.size() + _SPARE_BYTES) > shutil.disk_usage(folder).free:
            raise Refusal(
                Fault.SERVER_TROUBLE, f"A snapshot needs {size_words(needed)} free in {folder}."
            )
        try:
            copying = engine.store.copier.start(partial(_copy_of_store, folder))
            self._keep(store.relative_to(home), await asyncio.wrap_future(copying))
            # Empty, so that unpacking the backup replaces the WAL of another store.
            self._keep(Path(f"{store.relative_to(home)}-wal"), _copy_of(Path(os.devnull), folder))
            others = [home / name for name in (homes.SETTINGS_FILE, homes.SHARED_FILE)]
            others += [folder / name for name in (MEMBERS_FILE, IDENTITY_FILE, "audit.log")]
            others += [home / homes.LAYOUT_FILE] * os.access(home / homes.LAYOUT_FILE, os.R_OK)
            for path in filter(Path.exists, others):
                self._keep(path.relative_to(home), await asyncio.to_thread(_copy_of, path, folder))
        except (OSError, sqlite3.Error) as error:
            raise Refusal(Fault.SERVER_TROUBLE, f"The snapshot failed: {error}") from None

    def _keep(self, name: Path, copy: IO[bytes]) -> None:
        weakref.finalize(self, copy.close)
        self._files[str(name)] = copy


def _copy_of(path: Path, folder: Path) -> IO[bytes]:
    copy = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    with path.open("rb") as original:
        shutil.copyfileobj(original, copy)
    copy.flush()
    return copy


def _copy_of_store(folder: Path, db: sqlite3.Connection) -> IO[bytes]:
    """SQLite needs a name to open the copy, and no longer."""
    _check(db)
    with tempfile.NamedTemporaryFile(dir=folder) as named:
        copy, target = open(named.name, "rb"), sqlite3.connect(named.name)  # noqa: SIM115
        target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    with closing(target):
        db.backup(target)
    return copy


def _check(db: sqlite3.Connection) -> None:
    """Pages are copied unread, and a damaged copy must not take the place of a good backup."""
    try:
        (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError:
        raise  # Trouble with the disk, which says nothing of the store.
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise Refusal(
            Fault.SERVER_TROUBLE,
            f"The store is damaged ({verdict.splitlines()[-1]}), so no backup was written. Check "
            "the disk, and restore an earlier backup.",
        )
