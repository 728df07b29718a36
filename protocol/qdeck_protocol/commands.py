"""What a q-command and the server say to each other.

The command sends `Hello` and an `Invocation` at once. After the welcome the server sends steps:
a `Wanted`, which is answered with a `Handed`; a `Print`; a `Follow`; and last an `Exit`, which an
`Attend` may forestall. The command builds these by hand as plain lists and maps, so the order of
their fields is part of the protocol.
"""

from typing import Annotated, Literal

from msgspec import Meta

from qdeck_protocol.calls import Query
from qdeck_protocol.record import Record, Value
from qdeck_protocol.request import Submission, Submitter

Flavour = Literal["pbs", "gridengine"]


class Invocation(Record, array_like=True):
    command: str
    arguments: list[str]
    submitter: Submitter
    token: Annotated[str, Meta(min_length=8, max_length=64)]  # The same in every retry.
    terminal: bool  # Somebody is watching stderr.
    flavour: Flavour = "pbs"
    following: str = ""  # The job of an earlier `Follow`, when the command connects again.
    interrupted: bool = False  # That job is to be deleted.


class Wanted(Record, array_like=True, tag="wanted", omit_defaults=False):
    """What only the user's own process can find out."""

    script: str | None = None  # A file named in the arguments, or - for stdin.
    script_bytes: int = 0  # Read no more than this.
    environment: bool = False
    variables: list[str] = []
    paths: list[str] = []
    files: list[str] = []  # Of options. No more than `file_bytes` are read of each.
    file_bytes: int = 0


class Found(Value, array_like=True, frozen=True):
    """What the user finds at a path. It is `hidden` if a folder above it may not be entered."""

    kind: Literal["missing", "hidden", "file", "folder"]
    writable: bool = False


class Handed(Record):
    script: bytes | None = None
    script_error: str = ""  # The system's words, if the file could not be read.
    environment: dict[str, str] | None = None
    variables: dict[str, str | None] = {}  # None: not set.
    paths: dict[str, Found] = {}
    files: dict[str, bytes | None] = {}
    file_errors: dict[str, str] = {}  # For those that exist and could not be read.

    def plus(self, more: Handed) -> Handed:
        return Handed(
            self.script if more.script is None else more.script,
            self.script_error or more.script_error,
            self.environment if more.environment is None else more.environment,
            self.variables | more.variables,
            self.paths | more.paths,
            self.files | more.files,
            self.file_errors | more.file_errors,
        )


class Print(Record, array_like=True, tag="print"):
    stream: Literal[1, 2]
    data: bytes


class Follow(Record, array_like=True, tag="follow"):
    """The command now waits for this job's end, however often the server is restarted."""

    job: str


class Attend(Record, array_like=True, tag="attend"):
    """The command becomes the terminal of this interactive job."""

    job: str


class Exit(Record, array_like=True, tag="exit"):
    code: int


class QsubReading(Record):
    """One of the two is set."""

    submission: Submission | None = None
    wanted: Wanted | None = None


class ReadQsub(Query[QsubReading]):
    """Read arguments as qsub would. While something is wanted, ask again with that added."""

    arguments: list[str]
    submitter: Submitter
    handed: Handed
    flavour: Flavour | None = None  # None: that of the script's directives.
