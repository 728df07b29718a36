"""What an agent and the server say to each other. Every message may safely be repeated.

The agent opens with `Join`, naming every run in its spool, then repeats `Started` and `Ended`
for them. The server launches again only what that same spool has never heard of.
"""

from typing import Annotated

from msgspec import Meta

from qdeck_protocol.cluster import Load
from qdeck_protocol.record import Record
from qdeck_protocol.runs import Ending, Machine, RunKey, Setup, Usage

HEARTBEAT_SECONDS = 2.0
NodeName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}\Z")]


class Join(Record, tag=True):
    node: NodeName
    cores: Annotated[int, Meta(ge=1, le=65536)]
    memory: Annotated[int, Meta(ge=1)]
    machine: Machine
    pid: int
    spool: str  # Differs after a reboot or the loss of the spool folder.
    runs: list[RunKey] = []
    gpus: Annotated[list[str], Meta(max_length=64)] = []  # The model of each.


class Started(Record, tag=True):
    """Optional: a run that ends at once may report only its end."""

    key: RunKey
    setup: Setup


class Ended(Record, tag=True):
    """Sent once nothing of the run is left, and on every connection until it is forgotten."""

    key: RunKey
    ending: Ending
    usage: Usage
    setup: Setup | None = None


class Heartbeat(Record, tag=True):
    load: Load
    usage: list[tuple[RunKey, Usage]] = []


class Launch(Record, tag=True):
    """Sent to each of a run's nodes. On all but the first it is `standby`."""

    key: RunKey
    user: str
    script: bytes
    arguments: list[str]
    variables: dict[str, str]  # They win over the login profile.
    files: dict[str, str]  # Variable name to content: written to the spool, the path put in it.
    folder: str  # Empty: the user's home.
    shell: str  # Empty: the user's own.
    login_shell: bool
    output: str
    error: str  # The same path as `output` joins the streams.
    umask: int
    slots: tuple[int, ...]
    memory: int = 0  # The limits, on this node.
    walltime: int = 0
    cpu_time: int = 0
    kill_delay: float = 2
    # Run no script, but admit the job's remote commands until `Kill`; then report `Ended`.
    standby: bool = False
    nodes: list[tuple[str, int]] = []  # With their cores, if there are several.
    gpus: tuple[int, ...] = ()
    name: str = ""  # These three are for prologue and epilogue.
    queue: str = ""
    account: str = ""
    shell_wins: bool = False  # `shell` runs the script even if it has a #! line.
    append: bool = False  # To the output files, in the first attempt too.
    input: str = ""
    path_first: str = ""  # A folder that leads PATH, whatever the profile does.
    stop_signal: int = 15  # Sent `kill_delay` ahead of SIGKILL.


class Kill(Record, tag=True):
    """SIGTERM, then SIGKILL. `ending` becomes the cause unless the run already has one."""

    key: RunKey
    ending: Ending


class SetWalltime(Record, tag=True):
    key: RunKey
    walltime: int


class SendSignal(Record, tag=True):
    """To all of the run's processes on this node. SIGSTOP and SIGCONT suspend and resume it."""

    key: RunKey
    signal: int


class Configure(Record, tag=True):
    """The first order on a connection, and again whenever the settings change."""

    cgroups: bool = True
    prologue: str = ""
    epilogue: str = ""
    health_script: str = ""
    health_seconds: int = 60
    cores: int = 0  # What the node offers. Jobs are pinned only if it really has as many.
    gpus: int = 0  # Found or declared. If it has any, a job that asked for none sees none.
    script_seconds: int = 300  # For prologue and epilogue.
    start_seconds: int = 60  # For a launch, after which a mount or the user database is hung.
    heartbeat_every: int = 1  # Only one in so many is sent, unless the node's health changed.


class RunCommand(Record, tag=True):
    """An administrator's shell line for a node that has been drained; sent at most once."""

    command: str


class Forget(Record, tag=True):
    """These runs' ends are stored."""

    keys: list[RunKey]


class Leave(Record, tag=True):
    """The agent and its launcher exit."""

    why: str


Report = Join | Started | Ended | Heartbeat
Order = Launch | Kill | SetWalltime | SendSignal | Configure | RunCommand | Forget | Leave
