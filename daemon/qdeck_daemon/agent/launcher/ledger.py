"""Every run this node has heard of, kept in an append-only journal in the spool.

Nothing is synced: the journal has to survive the death of a process, and after the death of
the machine the spool's identity differs, which tells the server that its runs are gone.
"""

import os
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from qdeck_daemon.agent.complaints import complain
from qdeck_daemon.agent.launcher.files import write_private
from qdeck_daemon.agent.link import Frames, Inventory
from qdeck_protocol.agents import Ended, Forget, Kill, SetWalltime, Started
from qdeck_protocol.codec import decode
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.runs import RunKey
from qdeck_protocol.units import MIB
from qdeck_protocol.wire import frame

_FORGOTTEN_KEPT = 10_000


class Header(Record, tag=True):
    spool: str
    boot: str


class Booked(Record, tag=True):
    """Written before the launch: all that a later launcher needs to take the run over."""

    key: RunKey
    mark: int
    began: float  # On the monotonic clock, which all processes of one boot share.
    error: str
    memory: int
    walltime: int
    cpu_time: int
    kill_delay: float
    stop_signal: int = 15
    standby: bool = False
    interactive: bool = False
    user: str = ""
    scratch: str = ""  # Its TMPDIR.
    labels: tuple[str, ...] = ()  # For prologue and epilogue.

    @property
    def waits(self) -> bool:
        """It runs no script, but only the commands that come to it."""
        return self.standby or self.interactive


class Born(Record, tag=True):
    """Identifies the script's own process even if it changes its mark."""

    key: RunKey
    pid: int
    birth: int | None


Entry = Booked | Born | Started | Kill | SetWalltime


class Ledger:
    def __init__(self, spool: str) -> None:
        self._path = Path(spool, "journal")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._header = Header(os.urandom(8).hex(), boot)
        self.unfinished: dict[RunKey, dict[type, Entry]] = {}  # The latest entry of each kind.
        self.abandoned: dict[RunKey, Booked] = {}  # Unfinished when the machine went down.
        self._ended: dict[RunKey, bytes] = {}  # As frames, ready for journal and server alike.
        self._forgotten: OrderedDict[RunKey, None] = OrderedDict()
        self.outbox = bytearray()  # Reports not yet sent.
        self._unwritten: list[bytes] = []
        self._descriptor = self._room = -1
        self._trouble: OSError | None = None
        with suppress(FileNotFoundError):
            self._replay(self._path.read_bytes())
        self._write(b"")  # On a full disk, what the journal holds can still be reported.

    def knows(self, key: RunKey) -> bool:
        return key in self.unfinished or key in self._ended or key in self._forgotten

    def note(self, entry: Entry) -> None:
        self.unfinished.setdefault(entry.key, {})[type(entry)] = entry
        self._unwritten.append(frame(entry))

    def tell(self, report: Record) -> None:
        self.outbox += frame(report)

    def end(self, report: Ended) -> None:
        self.unfinished.pop(report.key, None)
        data = self._ended[report.key] = frame(report)
        self._unwritten.append(data)
        self.outbox += data

    def forget(self, keys: list[RunKey]) -> None:
        ended = [key for key in keys if self._ended.pop(key, None)]
        self._unwritten.append(frame(Forget(ended)))
        for key in ended:
            self._forgotten[key] = None
        while len(self._forgotten) > _FORGOTTEN_KEPT:
            self._forgotten.popitem(last=False)

    def retell(self) -> None:
        """Begin a new connection's reports."""
        self._forgotten.clear()  # A server with a new store uses the same numbers again.
        self.outbox.clear()
        self.tell(Inventory(self._header.spool, [*self.unfinished, *self._ended]))
        for entries in self.unfinished.values():
            if started := entries.get(Started):
                self.tell(started)
        self.outbox += b"".join(self._ended.values())

    def flush(self) -> OSError | None:
        """Write what was noted. After a failure, the next write starts the journal afresh."""
        if self._unwritten:
            data = b"".join(self._unwritten)
            self._unwritten.clear()
            self._write(data)
        return self._trouble

    def _write(self, data: bytes) -> None:
        self._room -= len(data)
        try:
            if self._trouble or self._room < 0 or os.write(self._descriptor, data) < len(data):
                self._rewrite()
            self._trouble = None
        except OSError as error:
            if not self._trouble:
                complain(f"Cannot write {self._path}: {error.strerror}.")
            self._trouble = OSError(error.errno, error.strerror, str(self._path))

    def _replay(self, journal: bytes) -> None:
        """A torn last entry is expected, and is left out."""
        rebooted = False
        for data in Frames().feed(journal):
            try:
                entry = decode(data[4:], Header | Entry | Ended | Forget)
            except Refusal as refusal:
                # What it held is not known, so the server must not take silence for "never ran".
                complain(f"{self._path} is damaged, and was read in part. {refusal.text}")
                self._header.spool = os.urandom(8).hex()
                break
            match entry:
                case Header(spool, boot):
                    rebooted = boot != self._header.boot
                    if not rebooted:
                        self._header.spool = spool
                case Booked(key) if rebooted:
                    self.abandoned[key] = entry
                case Ended(key):
                    self.abandoned.pop(key, None)
                    self.unfinished.pop(key, None)
                    self._ended[key] = data
                case Forget(keys):
                    for key in keys:
                        self._ended.pop(key, None)
                case _ if not rebooted:
                    self.unfinished.setdefault(entry.key, {})[type(entry)] = entry

    def _rewrite(self) -> None:
        entries = [entry for kinds in self.unfinished.values() for entry in kinds.values()]
        data = b"".join([frame(self._header), *map(frame, entries), *self._ended.values()])
        draft = self._path.with_suffix(".new")
        write_private(str(draft), data)
        draft.replace(self._path)
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._room = descriptor, len(data) + 4 * MIB
