"""Commands run inside a running job, over a tunnel to one of its nodes.

The client opens with `Errand`. The node answers `Begun`, any amount of `Output` and then `Exit`,
or `Failed` at any point. A command outlives its tunnel: the client may open another and repeat
the `Errand` with `again`.
"""

from typing import Annotated, Literal

from msgspec import Meta

from qdeck_protocol.record import Record

# A job with this script runs nothing until its owner attaches a terminal; the shell on that
# terminal then stands for the script.
INTERACTIVE_SCRIPT = b"#!/bin/sh\n# An interactive job: its owner's shell runs instead of this.\n"

_Cells = Annotated[int, Meta(ge=0, le=65535)]


class Window(Record, tag=True):
    rows: _Cells
    columns: _Cells


class Errand(Record, tag=True):
    token: Annotated[str, Meta(max_length=64)]
    command: list[str] = []  # Empty: the user's shell, after the login profile if the job read it.
    variables: dict[str, str] = {}  # Over the job's own, except those that describe the node.
    folder: str = ""  # Empty: the job's own. Relative: from the user's home.
    window: Window | None = None  # Asks for a terminal.
    main: bool = False  # The shell of an interactive job.
    again: bool = False


class Input(Record, tag=True):
    data: bytes  # Empty: the end.


class Signal(Record, tag=True):
    """To the command's process group."""

    number: Annotated[int, Meta(ge=1, le=64)]


class Begun(Record, tag=True):
    pass


class Output(Record, tag=True):
    stream: Literal[1, 2]
    data: bytes


class Exit(Record, tag=True):
    status: int  # As a shell gives it: 128 plus the number for a signal.


class Failed(Record, tag=True):
    text: str


ToNode = Input | Window | Signal
FromNode = Begun | Output | Exit | Failed
