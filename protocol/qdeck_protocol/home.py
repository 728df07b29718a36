"""Where a cluster keeps its files, and how to reach its socket.

The q-commands import this on every run, so it uses only modules that Python has loaded anyway.
"""

import _socket
import os
import sys

SETTINGS_FILE = "qdeck.toml"
SOCKET_FILE = "socket"
STORE_FILE = "store.sqlite"
SERVER_LOCK_FILE = "server.lock"  # Held with flock for as long as the server lives.
_MAX_SOCKET_PATH = 100


def find_home() -> str:
    """`QDECK_HOME`, else the user's own folder for this host: hosts often share home folders."""
    if chosen := os.environ.get("QDECK_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "qdeck", os.uname().nodename)


def attach(connection: _socket.socket, home: str, *, listen: bool = False) -> None:
    """Connect or bind to the cluster's socket, however long the path to it is."""
    act = connection.bind if listen else connection.connect
    path = os.path.join(home, SOCKET_FILE)
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        act(path)
        return
    folder = os.open(home, os.O_PATH | os.O_DIRECTORY)
    try:
        act(f"/proc/self/fd/{folder}/{SOCKET_FILE}")
    finally:
        os.close(folder)


def peer_uid(connection: _socket.socket) -> int:
    """Who is at the other end, by the kernel's word."""
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder)


def connect(connection: _socket.socket, home: str) -> None:
    """Connect to a server run by this user or by root; nobody else may see what is submitted."""
    attach(connection, home)
    if peer_uid(connection) not in (0, os.geteuid()):
        raise PermissionError("its server is run by another user")


def why_unreachable(home: str, error: OSError) -> str:
    if isinstance(error, PermissionError):
        return (
            f"The qdeck cluster in {home} belongs to another user. "
            "Unset QDECK_HOME to use your own."
        )
    if os.path.exists(os.path.join(home, STORE_FILE)):
        return f"The qdeck cluster in {home} is not running. Start it with: qdeck up"
    return f"There is no qdeck cluster in {home}. Start one with: qdeck up"
