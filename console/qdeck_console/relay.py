"""qsub, qstat and the rest: send the arguments to the server, and print what comes back.

Starting Python is most of what a command costs, so this imports almost nothing. The messages
are those of `qdeck_protocol.commands`.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys
import time
lazy from typing import Any, NoReturn

from qdeck_console.handing import Hand, Overreach, current_folder, submitter_variables
from qdeck_console.packing import pack, unpack
from qdeck_protocol import home as homes
lazy from qdeck_console.reach.interactive import attend

PROTOCOL_VERSION = 1
RETRY_SECONDS = 30
_TRIED = "QDECK_HANDED_OVER"
_NOT_KNOWN = (
    "The outcome is not known: the server went away before it answered, so the job may or may "
    "not have been queued. Look for it with qstat before you submit it again."
)


class Failure(Exception):
    """Ends the command with this text and exit code 1."""


class Lost(Exception):
    """The connection broke, or the server turned it away; the text says which."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text or "The connection to the qdeck server was lost.")
        self.turned_away = bool(text)


class Away(Exception):
    """This machine's agent answered, but cannot reach the server. Nothing was passed on."""


class Interrupted(Exception):
    """A signal came while the command waited for its job's end."""


def main(command: str, flavour: str = "pbs") -> NoReturn:
    # Like any Unix tool, end quietly on Ctrl-C and when the reader of a pipe has gone.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    # If a standard stream was closed, the socket would take its number and be used as it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    try:
        code = run(command, sys.argv[1:], flavour)
    except (Failure, Overreach) as failure:
        _write(2, os.fsencode(f"{command}: {failure}\n"))
        code = 1
    os._exit(code)  # Nothing is buffered, and an orderly end would take a tenth longer.


def run(command: str, arguments: list[str], flavour: str) -> int:
    if os.environ.get("QDECK_HOST"):
        raise Failure(
            "QDECK_HOST names a cluster on another machine, which only the qdeck command reaches. "
            "Use qdeck submit, qdeck jobs or qdeck cancel, or unset QDECK_HOST."
        )
    conversation = Conversation(command, arguments, flavour)
    try:
        return conversation.hold()
    except Interrupted:
        conversation.interrupted = True
    try:
        return conversation.hold()
    except Failure as failure:
        job = conversation.following.removesuffix("[]")
        raise Failure(f"Interrupted, but job {job} is still there. {failure}") from None


class Conversation:
    def __init__(self, command: str, arguments: list[str], flavour: str) -> None:
        self.following, self.interrupted = "", False
        self._command, self._arguments, self._flavour = command, arguments, flavour
        self._home, self._hand = homes.find_home(), Hand(arguments)
        self._token = os.urandom(16).hex()

    def hold(self) -> int:
        """Talk until there is an exit code, connecting again where that is safe."""
        patience = os.environ.get("PBS_CLIENTRETRY", "")
        seconds = int(patience) if patience.isdecimal() else RETRY_SECONDS
        deadline = time.monotonic() + seconds if patience.isdecimal() else None
        lost, pause = False, 0.02
        while True:
            connection = _socket.socket(_socket.AF_UNIX)
            try:
                homes.connect(connection, self._home)
            except OSError as error:
                trouble = homes.why_unreachable(self._home, error)
                if isinstance(error, PermissionError) and not lost:
                    raise Failure(trouble) from None
                if not homes.is_set_up(self._home) and (not lost or self.following):
                    if not self.following:
                        _hand_over(self._command, self._arguments)
                    raise Failure(trouble) from None
            else:
                try:
                    return self._converse(connection)
                except Away as away:
                    trouble = str(away)
                except Lost as loss:
                    trouble = str(loss)
                    if loss.turned_away and not lost and not self.following:
                        raise Failure(trouble) from None
                    if self._command != "qsub":  # Only its token makes a repeat safe.
                        raise Failure(f"{trouble} See what was done with: qstat") from None
                    if not lost:
                        lost, deadline = True, time.monotonic() + seconds
                        self._say_retrying(trouble, seconds)
            finally:
                connection.close()
            if self.interrupted:
                raise Failure(trouble)
            if not self.following and (deadline is None or time.monotonic() >= deadline):
                sent = lost or self._hand.script is not None
                raise Failure(f"{_NOT_KNOWN} {trouble}" if sent else trouble)
            time.sleep(pause)
            pause = min(pause * 2, 0.5)

    def _say_retrying(self, trouble: str, seconds: int) -> None:
        how_long = "until it is back" if self.following else f"for {seconds} seconds"
        if os.isatty(2):
            _write(2, os.fsencode(f"qsub: {trouble} Trying again {how_long}.\n"))

    def _converse(self, connection: _socket.socket) -> int:
        _send(connection, _frame([PROTOCOL_VERSION, "relay"]) + _frame(self._invocation()))
        welcome = _receive(connection)
        if len(welcome) > 2 and welcome[2]:
            raise (Away if welcome[2][0] == "unreachable" else Lost)(welcome[2][1])
        while True:
            step, *fields = _receive(connection)
            if step == "exit":
                return int(fields[0])
            if step == "print":
                _write(*fields)
            elif step == "wanted":
                _send(connection, _frame(self._hand.over(*fields)))
            elif step == "follow":
                self.following = fields[0]
                _on_interruption(_interrupt)
            elif step == "attend":
                connection.close()
                # The shell may end before the last of its input is sent; its status still counts.
                _signal.signal(_signal.SIGPIPE, _signal.SIG_IGN)
                return attend(self._home, fields[0], self._command)
            else:
                raise Lost(fields[1][1])  # A `Reply` that refuses the whole connection.

    def _invocation(self) -> list[object]:
        submits = self._command in ("qsub", "qalter") or self._flavour != "pbs"
        variables = submitter_variables() if submits else {}
        if self._flavour == "gridengine":
            variables["SGE_ROOT"] = os.path.dirname(os.path.dirname(os.path.abspath(sys.argv[0])))
        origin: dict[str, object] = {
            "host": os.uname().nodename,
            "folder": current_folder(),
            "variables": variables,
        }
        origin["utc_offset"] = time.localtime().tm_gmtoff
        return [
            self._command, self._arguments, origin, self._token, os.isatty(2),
            self._flavour, self.following, self.interrupted,
        ]  # fmt: skip


def _on_interruption(handler: object) -> None:
    for number in (_signal.SIGINT, _signal.SIGTERM):
        if _signal.getsignal(number) != _signal.SIG_IGN:
            _signal.signal(number, handler)


def _interrupt(number: int, frame: object) -> None:
    _on_interruption(_signal.SIG_DFL)
    raise Interrupted


def _frame(message: object) -> bytes:
    body = pack(message)
    return len(body).to_bytes(4) + body


def _send(connection: _socket.socket, data: bytes) -> None:
    try:
        connection.sendall(data, _socket.MSG_NOSIGNAL)
    except OSError:
        return  # The next read finds the server's last words, or that it is gone.


def _receive(connection: _socket.socket) -> Any:
    return unpack(_read(connection, int.from_bytes(_read(connection, 4))))


def _read(connection: _socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        try:
            more = connection.recv(size - len(data), _socket.MSG_WAITALL)
        except OSError:
            raise Lost from None
        if not more:
            raise Lost
        data += more
    return data


def _write(stream: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(stream, data) :]
        except BlockingIOError:
            time.sleep(0.01)
        except OSError as error:
            if stream == 2:
                return
            raise Failure(
                f"The command was carried out, but its output cannot be written: {error.strerror}."
            ) from None


def _hand_over(command: str, arguments: list[str]) -> None:
    """Become the site's own command of this name, if there is one.

    A wrapper, such as a version manager's shim, may lead back here, so each path is tried once.
    The list is tied to the session, because `qsub -V` carries it into the site's jobs.
    """
    session = str(os.getsid(0))
    tried = os.environ.get(_TRIED, "").split(os.pathsep)
    tried = tried if tried[0] == session else [session]
    for folder in os.get_exec_path():
        path = os.path.join(folder, command)
        if path not in tried and os.access(path, os.X_OK) and _is_another_program(path):
            try:
                os.execve(
                    path, [path, *arguments], os.environ | {_TRIED: os.pathsep.join([*tried, path])}
                )
            except OSError as error:
                raise Failure(f"{path} cannot be run: {error.strerror}.") from None


def _is_another_program(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return b"qdeck_console" not in file.read(4096)
    except OSError:
        return os.path.isfile(path)  # One that may be run but not read is no Python script.
