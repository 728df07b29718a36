"""The server and the agents as processes, and the folder they live in."""

import asyncio
import fcntl
import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from qdeck_console.lifecycle import sharing, units
from qdeck_console.lifecycle.layout import Offer
from qdeck_protocol import home as homes
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.systemd import agent_unit
from qdeck_protocol.units import duration_words

PATIENCE_SECONDS = 60
_FULL_BYTES = 64 * 1024


@dataclass
class Daemon:
    """The server or one agent. It is alive for as long as it holds its lock."""

    title: str
    module: str
    arguments: list[str]
    lock: Path
    log: Path
    unit: str
    process: subprocess.Popen[bytes] | None = None
    was_started: bool = False
    _log_start: int = 0

    @staticmethod
    def server(home: Path) -> Daemon:
        module = "slurm" if (home / homes.SLURM_FILE).exists() else "server"
        lock, log = home / homes.SERVER_LOCK_FILE, Path(homes.state_folder(str(home)), "server.log")
        return Daemon(
            "The server", module, ["--home", str(home)], lock, log, "qdeck-server.service"
        )

    @staticmethod
    def agent(home: Path, node: str, offer: Offer) -> Daemon:
        arguments = ["--home", str(home), "--name", node]
        for option, amount in offer._asdict().items():
            arguments += [f"--{option}", str(amount)] if amount else []
        lock = Path(homes.agent_lock(str(home), node))
        log, unit = home / f"agent-{node}.log", agent_unit(node)
        return Daemon(f"The agent of {node}", "agent", arguments, lock, log, unit)

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-P", "-m", f"qdeck_daemon.{self.module}", *self.arguments]

    def is_alive(self) -> bool:
        if self.process and self.process.poll() is None:
            return True  # Trying the lock could take it from under one that is starting.
        return is_locked(self.lock)

    def keep_alive(self) -> None:
        """Start it unless it lives. If it was started here and gave up, pass on what it said."""
        if self.is_alive():
            return
        if units.is_in_charge(self.unit, self.command):
            self._have_systemd_start()
            return
        if self.process and self.process.returncode != homes.ALREADY_RUNNING:
            with self.log.open("rb") as log:
                log.seek(self._log_start)
                said = os.fsdecode(log.read()[-4000:]).strip()
            said = said or f"It ended with status {self.process.returncode}; see {self.log}."
            if shutil.disk_usage(self.log.parent).free < _FULL_BYTES:
                said = f"There is no space left on the disk of {self.log.parent}. Free some."
            raise Refusal(Fault.SERVER_TROUBLE, f"{self.title} could not start.\n{said}")
        self.was_started = True
        self.log.parent.mkdir(mode=0o700, exist_ok=True)
        with open(self.log, "ab", opener=_private) as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                start_new_session=True,
            )

    def _have_systemd_start(self) -> None:
        if not self.was_started:
            self.was_started = True
            units.systemctl("start", self.unit)
        elif units.has_failed(self.unit):
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"{self.title} could not start. See why with: journalctl -eu {self.unit}",
            )


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


async def patiently(complaint: str) -> AsyncIterator[None]:
    """The turns of a loop that waits for something; `complaint` if it never comes."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        await asyncio.sleep(0.02)
    raise Refusal(Fault.SERVER_TROUBLE, f"After {duration_words(PATIENCE_SECONDS)}, {complaint}")


def check_ownership(home: Path) -> None:
    if homes.is_shared(str(home)):
        sharing.require_root(f"start or stop the shared cluster in {home}")
    if home.stat().st_uid != os.geteuid():
        raise Refusal(
            Fault.NOT_ALLOWED,
            f"{home} belongs to another user. Set QDECK_HOME to a folder of your own, or unset it.",
        )


def prepare_home(home: Path) -> None:
    """Make the folder, or make an existing one private: it holds scripts and environments."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(
            Fault.BAD_PATH,
            f"The folder {home} cannot be made: {error.strerror}. "
            "Set QDECK_HOME to a folder of your own.",
        ) from None
    check_ownership(home)
    mode = home.stat().st_mode
    if mode & stat.S_ISVTX or home == home.parent:
        raise Refusal(
            Fault.BAD_PATH,
            f"{home} is shared by all users, and a cluster's folder must be private. "
            f"Set QDECK_HOME to a folder inside it, such as {home / 'qdeck'}.",
        )
    if stat.S_IMODE(mode) != (wanted := 0o755 if homes.is_shared(str(home)) else 0o700):
        home.chmod(wanted)


@contextmanager
def sole_control(home: Path) -> Iterator[None]:
    """Wait until no other command is starting or stopping this cluster."""
    with open(home / "control.lock", "ab", opener=_private) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
