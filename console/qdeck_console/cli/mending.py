"""Make the q-commands start although the path to their Python holds a space.

For a plain script, pip writes that path after `#!` as it is, and the kernel cuts it at the first
space. `qdeck` itself is an entry point, which pip does start properly, so it can put this right.
"""

import os
import shlex
import sys
from contextlib import suppress
from importlib.metadata import files
from pathlib import Path

_LONGEST_FIRST_LINE = 127  # Before Linux 5.1.


def mend_scripts() -> None:
    broken = os.fsencode(f"#!{sys.executable}")
    if len(broken.split()) == 1 and len(broken) <= _LONGEST_FIRST_LINE:
        return
    # The shell runs the second line, which Python takes for a string.
    start = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} \"$0\" \"$@\"\n' '''\n"
    for installed in files("qdeck") or ():
        if installed.parent.name == "bin":
            with suppress(OSError):  # Only its owner can mend an installation.
                _mend(Path(installed.locate()), os.fsencode(start))


def _mend(script: Path, start: bytes) -> None:
    first, _, rest = script.read_bytes().partition(b"\n")
    if first.startswith(os.fsencode(f"#!{os.path.dirname(sys.executable)}")):
        mended = script.with_name(f".{script.name}.{os.getpid()}")
        mended.write_bytes(start + rest)
        mended.chmod(script.stat().st_mode)
        mended.replace(script)
