"""A cluster's head node as the workplace, over one SSH connection.

The connection lives in a thread of its own, so that it outlasts each event loop of the command. A
socket in a private folder here leads to the cluster's socket there, and so every client works
unchanged once QDECK_HOME names that folder.
"""

import asyncio
import errno
import json
import os
import posixpath
import shlex
import stat
import tempfile
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import asyncssh

from qdeck_console.cli import ssh
from qdeck_console.handing import Hand
from qdeck_console.threads import BackgroundLoop
from qdeck_console.workplace import NOT_A_FILE, OpenFile, Status, Whereabouts, Workplace
from qdeck_protocol.codec import typed
from qdeck_protocol.home import SOCKET_FILE
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submitter
from qdeck_protocol.tunnel import splice
from qdeck_protocol.units import KIB
from qdeck_protocol.wire import Channel, Reply

_BLOCK = 32 * KIB
_LOOK = """look() {
    if [ -d "$1" ]; then [ -x "$1" ] && kind=folder || kind=hidden
    elif [ -e "$1" ]; then kind=file; else kind=missing; fi
    [ -w "$1" ] && echo "@ $kind yes" || echo "@ $kind no"
}
"""


class HeadNode(Workplace):
    def __init__(self, address: str) -> None:
        self.address = address
        self._background = BackgroundLoop()
        self._connection: asyncssh.SSHClientConnection | None = None
        self._files: asyncssh.SFTPClient | None = None
        self._connecting = asyncio.Lock()
        self._blocks = lru_cache(maxsize=128)(lambda *_: list[bytes]())
        self.there = self._background.run(self._arrive())
        self.cluster_home = self.there.home
        self._folder = tempfile.TemporaryDirectory(prefix="qdeck-")
        self.local_home = self._folder.name
        path = os.path.join(self.local_home, SOCKET_FILE)
        self._background.run(asyncio.start_unix_server(self._forward, path))

    def close(self) -> None:
        self._background.run(self._leave())
        self._folder.cleanup()

    def submitter(self) -> Submitter:
        return self.there.submitter

    def environment(self) -> dict[str, str]:
        return dict(self.there.environment)

    def hand(self, arguments: list[str], script: bytes | None = None) -> Hand:
        return _HandThere(self, arguments, script)

    def absolute(self, path: str) -> str:
        """The shell here has already turned ~ into the home folder here."""
        home = self.there.submitter.folder
        for start in "~", os.path.expanduser("~"):
            if path == start or path.startswith(f"{start}/"):
                path = home + path.removeprefix(start)
                break
        return posixpath.normpath(posixpath.join(home, path))

    def look_at(self, paths: list[str]) -> dict[str, tuple[str, bool]]:
        calls = (f"look {shlex.quote(path.replace(chr(0), ''))}\n" for path in paths)
        said = self._background.run(self._run("sh", _LOOK + "".join(calls))) if paths else []
        found = [line.split()[1:] for line in said if line.startswith("@ ")]
        if len(found) != len(paths):
            raise Refusal(Fault.UNREACHABLE, f"The folders on {self.address} cannot be looked at.")
        return {path: (kind, may == "yes") for path, (kind, may) in zip(paths, found, strict=True)}

    def is_folder(self, path: str) -> bool:
        return self.look_at([path])[path][0] == "folder"

    def exists(self, path: str) -> bool:
        return self.look_at([path])[path][0] != "missing"

    def is_writable(self, path: str) -> bool:
        return self.look_at([path])[path][1]

    def make_folder(self, path: str) -> None:
        self._on_files(self._sftp().makedirs(os.fsencode(path.rstrip("/"))))

    def remove_folder(self, path: str) -> None:
        self._on_files(self._sftp().rmdir(os.fsencode(path)))

    @contextmanager
    def opened(self, path: str) -> Iterator[OpenFile]:
        files, name = self._sftp(), os.fsencode(path)
        first = self._on_files(files.stat(name))
        if not stat.S_ISREG(first.permissions or 0):
            raise OSError(0, NOT_A_FILE)

        async def opening() -> asyncssh.SFTPClientFile:
            return await files.open(name, "rb")

        file, latest = self._on_files(opening()), _status(first)

        def status() -> Status:
            nonlocal latest
            latest = _status(self._on_files(file.stat()))
            return latest

        def fetch(size: int, offset: int) -> bytes:
            return os.fsencode(self._on_files(file.read(size, offset)))

        def read(size: int, offset: int) -> bytes:
            """A screenful is many small reads, and each would cost a round trip."""
            if not 0 < size < _BLOCK:
                return fetch(size, offset) if size else b""
            parts, start = [], offset - offset % _BLOCK
            for block in range(start, offset + size, _BLOCK):
                kept = self._blocks(path, latest.version, block)
                kept[:] = kept or [fetch(_BLOCK, block)]
                parts += kept
            return b"".join(parts)[offset - start :][:size]

        try:
            yield OpenFile(status, read)
        finally:
            with suppress(OSError):
                self._on_files(file.close())

    def _on_files[Result](self, work: Coroutine[Any, Any, Result]) -> Result:
        try:
            return self._background.run(work)
        except asyncssh.SFTPNoSuchFile:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT)) from None
        except (asyncssh.Error, asyncssh.SFTPError) as error:
            raise OSError(0, error.reason) from None
        except Refusal as refusal:
            raise OSError(0, refusal.text.rstrip(".")) from None

    def _sftp(self) -> asyncssh.SFTPClient:
        async def started() -> asyncssh.SFTPClient:
            connection = await self._connected()
            async with self._connecting:
                self._files = self._files or await connection.start_sftp_client()
            return self._files

        return self._on_files(started())

    async def _connected(self) -> asyncssh.SSHClientConnection:
        """Again after a laptop's sleep; but only at the start is the terminal free for asking."""
        async with self._connecting:
            if not self._connection or self._connection.is_closed():
                may_ask = not self._connection and os.isatty(0)
                self._connection = await ssh.connect(self.address, may_ask=may_ask)
                self._files = None
            return self._connection

    async def _run(self, command: str, given: str = "") -> list[str]:
        try:
            process = await (await self._connected()).create_process(command, encoding=None)
            output, _ = await process.communicate(os.fsencode(given) or b"\n")
        except (asyncssh.Error, OSError) as error:
            raise Refusal(
                Fault.UNREACHABLE, f"The connection to {self.address} failed: {error}."
            ) from None
        return os.fsdecode(output).splitlines()

    async def _arrive(self) -> Whereabouts:
        said = await self._run(ssh.login_line("qdeck whereabouts"))
        if not (line := next((each for each in said if Whereabouts.MARK in each), None)):
            raise Refusal(
                Fault.UNREACHABLE,
                f"qdeck is not installed on {self.address}, or is not on PATH after logging in "
                "there. Install it there, or add its folder to PATH in your login profile.",
            )
        there: Whereabouts = typed(json.loads(line.partition(Whereabouts.MARK)[2]), Whereabouts)
        if there.trouble:
            raise Refusal(Fault.UNREACHABLE, f"On {self.address}: {there.trouble}")
        return there

    async def _leave(self) -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        if self._connection:
            self._connection.close()
        await asyncio.sleep(0)

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        here, path = Channel(reader, writer), posixpath.join(self.there.home, SOCKET_FILE)
        trouble = ""
        try:
            streams: Any = await (await self._connected()).open_unix_connection(path)
            await splice(here, Channel(*streams))
        except Refusal as refusal:
            trouble = refusal.text
        except asyncssh.Error:
            trouble = (
                f"The qdeck server on {self.address} cannot be reached. It is not running, or "
                "sshd there does not allow forwarding (AllowStreamLocalForwarding)."
            )
        except asyncio.CancelledError:
            pass
        if trouble:
            here.send(Reply(0, refusal=(Fault.UNREACHABLE, trouble)))
        here.close()


class _HandThere(Hand):
    def __init__(self, head: HeadNode, arguments: list[str], script: bytes | None) -> None:
        super().__init__(arguments, script)
        self._head = head

    def environment(self) -> dict[str, str]:
        return self._head.environment()

    def look_at(self, paths: list[str]) -> dict[str, tuple[str, bool]]:
        return self._head.look_at(paths)


def _status(found: asyncssh.SFTPAttrs) -> Status:
    return Status(found.size or 0, (found.size or 0, found.mtime or 0))
