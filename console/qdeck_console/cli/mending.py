"""Make the q-commands start although the path to their Python is long or holds a space.

For a plain script, pip writes that path after `#!` as it is, and the kernel cuts it at the first
space. `qdeck` itself is an entry point, which pip does start properly, so it can put this right.
"""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
lazy from importlib.metadata import files

from qdeck_protocol.saving import replacing

_LONGEST_FIRST_LINE = 127  # Before Linux 5.1.


def script_start() -> bytes:
    """The lines that have a script run by this Python."""
    plain = os.fsencode(f"#!{sys.executable}")
    if len(plain.split()) == 1 and len(plain) <= _LONGEST_FIRST_LINE:
        return plain + b"\n"
    # To sh the second line is a command, and to Python a string.
    return os.fsencode(f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} \"$0\" \"$@\" #'''\n")


def write_script(path: Path, content: bytes, mode: int) -> None:
    """Replaced in one step, and only if it differs: jobs may be running it."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)
        os.fchmod(file.fileno(), mode)


def mend_scripts() -> None:
    start = script_start()
    if start == os.fsencode(f"#!{sys.executable}\n"):
        return
    for installed in files("qdeck") or ():
        if installed.parent.name == "bin":
            with suppress(OSError):  # Only its owner can mend an installation.
                _mend(Path(installed.locate()), start)


def _mend(script: Path, start: bytes) -> None:
    first, _, rest = script.read_bytes().partition(b"\n")
    if first.startswith(os.fsencode(f"#!{os.path.dirname(sys.executable)}")):
        write_script(script, start + rest, script.stat().st_mode)
