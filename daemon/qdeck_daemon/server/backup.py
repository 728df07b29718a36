"""A snapshot of the cluster's files, taken while it runs."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import weakref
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
        """With checkpoints off, changes go to the WAL only, and the store's file holds still."""
        home, folder = Path(engine.home), Path(homes.state_folder(engine.home))
        store, db = folder / homes.STORE_FILE, engine.store.db
        engine.catch_up()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if (needed := store.stat().st_size + _SPARE_BYTES) > shutil.disk_usage(folder).free:
            raise Refusal(
                Fault.SERVER_TROUBLE, f"A snapshot needs {size_words(needed)} free in {folder}."
            )
        (usual,) = db.execute("PRAGMA wal_autocheckpoint").fetchone()
        db.execute("PRAGMA wal_autocheckpoint = 0")
        try:
            await asyncio.to_thread(_copy, store, self._add(store, home, folder))
        finally:
            db.execute(f"PRAGMA wal_autocheckpoint = {usual}")
        # Empty, so that unpacking the backup replaces the WAL of another store.
        self._add(folder / f"{homes.STORE_FILE}-wal", home, folder)
        others = [home / name for name in (homes.SETTINGS_FILE, homes.SHARED_FILE)]
        others += [folder / name for name in (MEMBERS_FILE, IDENTITY_FILE, "audit.log")]
        for path in filter(Path.exists, others):
            await asyncio.to_thread(_copy, path, self._add(path, home, folder))

    def _add(self, path: Path, home: Path, folder: Path) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._files[str(path.relative_to(home))] = file
        return file


def _copy(path: Path, copy: IO[bytes]) -> None:
    """In another process: were this one to close the store's file, it would lose its lock."""
    done = subprocess.run(["/bin/cat", path], stdout=copy, stderr=subprocess.PIPE)
    if done.returncode:
        raise Refusal(
            Fault.SERVER_TROUBLE, f"The snapshot failed: {os.fsdecode(done.stderr).strip()}"
        )
