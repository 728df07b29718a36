"""Calls for running a cluster: its members, settings, backups, audit trail and health."""

from typing import Annotated

from msgspec import Meta

from qdeck_protocol.calls import Call
from qdeck_protocol.record import Record
from qdeck_protocol.units import HOUR

MOST_INVITED = 10_000
LONGEST_INVITATION = 30 * 24 * HOUR
MOST_EXAMINED_PATHS = 16


class Invitation(Record):
    token: str
    host: str  # The server's own name for its machine.
    port: int
    expires: float


class Invite(Call[Invitation]):
    """Opens the TCP port, if it is not open."""

    machines: Annotated[int, Meta(ge=1, le=MOST_INVITED)] = 1
    seconds: Annotated[int, Meta(ge=1, le=LONGEST_INVITATION)] = HOUR
    login: bool = False
    port: Annotated[int, Meta(ge=0, le=65535)] = 0  # Zero: as before, or the default.


class Withdraw(Call[int]):
    """Make a token worthless, or with none all of them. The answer is how many."""

    token: str = ""


class MemberRow(Record, omit_defaults=False):
    name: str
    login: bool
    address: str  # From where it joined.
    joined: float
    invited_by: str


class ListMembers(Call[list[MemberRow]]):
    pass


class Reload(Call[list[str]]):
    """Read the settings file again. The answer names the settings that changed."""


class Deed(Record, omit_defaults=False):
    at: float
    by: str
    action: str
    outcome: str


class ReadAudit(Call[list[Deed]]):
    """The latest, oldest first."""

    limit: Annotated[int, Meta(ge=1, le=10_000)] = 50


class StartBackup(Call[dict[str, int]]):
    """Take a snapshot, which lasts as long as the connection. Answers with its files' sizes."""


class ReadBackup(Call[bytes]):
    """The next part of one of the snapshot's files."""

    name: str
    offset: Annotated[int, Meta(ge=0, le=2**62)]


class Examination(Record):
    """What the server asks of an agent that it has called back."""

    user: str
    paths: list[str]
    scripts: dict[str, str] = {}  # The administrator's, by their settings.


class Vitals(Record):
    version: str
    clock: float
    free_bytes: int  # Where the agent keeps its files.


class Probe(Record):
    """Follows `Vitals`, which must not wait for a hung mount."""

    user_trouble: str = ""
    uid: int | None = None
    path_troubles: dict[str, str] = {}
    removes_shared_memory: bool = False  # From under the jobs of a user who logs out.


class Finding(Record, omit_defaults=False):
    subject: str  # server, settings, disk, or a node's name.
    text: str
    well: bool = False


class Examine(Call[list[Finding]]):
    """Check the server and every node, where the caller must be able to enter `paths`."""

    paths: Annotated[list[str], Meta(max_length=MOST_EXAMINED_PATHS)] = []
    user: Annotated[str, Meta(max_length=256)] = ""  # For administrators: check another.
