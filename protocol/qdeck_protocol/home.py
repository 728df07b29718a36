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
MEMBERSHIP_FILE = "membership.json"  # On a machine that has joined a cluster elsewhere.
LAYOUT_FILE = "layout.json"  # Which nodes this machine provides.
SHARED_HOME = "/var/lib/qdeck"
SHARED_FILE = "shared"  # Marks a cluster for all users. On its head it names the server's account.
SLURM_FILE = "slurm"  # Marks a folder whose server shows a Slurm cluster.
ALREADY_RUNNING = 3  # How a server, an agent or a launcher exits when another holds its lock.
_MAX_SOCKET_PATH = 100
# The level, name and size of the socket option. In both answers the user comes second.
_PEER = (0, 1, 76) if sys.platform == "darwin" else (_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)


def find_home() -> str:
    """`QDECK_HOME`, else this machine's shared cluster, else the user's own."""
    if chosen := os.environ.get("QDECK_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    return SHARED_HOME if is_shared(SHARED_HOME) else own_home()


def own_home() -> str:
    """One for each host, because hosts often share home folders."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "qdeck", os.uname().nodename)


def is_shared(home: str) -> bool:
    return os.path.exists(os.path.join(home, SHARED_FILE))


def state_folder(home: str) -> str:
    """Where the server keeps what no other user may read: the store, its keys and its logs."""
    return os.path.join(home, "server") if is_shared(home) else home


def agent_lock(home: str, node: str) -> str:
    """Held with flock for as long as the node's agent lives."""
    return os.path.join(home, "nodes", node, "agent.lock")


def is_set_up(home: str) -> bool:
    """Whether this is a cluster's folder, on its head or on another of its machines."""
    names = STORE_FILE, SHARED_FILE, MEMBERSHIP_FILE, SLURM_FILE
    return any(os.path.exists(os.path.join(home, name)) for name in names)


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
    return int.from_bytes(connection.getsockopt(*_PEER)[4:8], sys.byteorder)


def connect(connection: _socket.socket, home: str) -> None:
    """Connect to a socket opened by this user or by root; nobody else may see what is submitted.

    The kernel names whoever began to listen, and a shared server does so before it gives up root.
    """
    attach(connection, home)
    if peer_uid(connection) not in (0, os.geteuid()):
        raise PermissionError("its server is run by another user")


def why_unreachable(home: str, error: OSError) -> str:
    if isinstance(error, PermissionError):
        return (
            f"The qdeck cluster in {home} belongs to another user. "
            "Unset QDECK_HOME to use your own."
        )
    if is_set_up(home):
        who = "Root can start" if is_shared(home) and os.geteuid() else "Start"
        return f"The qdeck cluster in {home} is not running. {who} it with: qdeck up"
    return f"There is no qdeck cluster in {home}. Start one with: qdeck up"
