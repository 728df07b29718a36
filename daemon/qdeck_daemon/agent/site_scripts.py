"""Why one of the administrator's scripts may not or cannot be run. All of this may block."""

import codecs
import os
import stat
from pathlib import Path

from qdeck_daemon.agent.launcher.accounts import PATH
from qdeck_protocol.text import printable

SCRIPT_PATH = f"/usr/local/sbin:/usr/sbin:/sbin:{PATH}"
PARALLEL = ".parallel"  # Ends the name of a prologue or epilogue for a job's further nodes.
_FIRST_LINE_BYTES = 256  # As many as the kernel reads.


def danger_in(script: str, resolved: Path) -> str:
    """Whoever can change the script, or a folder above it, could have root run anything."""
    return _other_writer(resolved) or _other_writer(Path(script).absolute().parent.resolve())


def defect_in(script: str) -> str:
    """What the system would report only as "No such file or directory" or "Exec format error"."""
    try:
        if not os.path.isfile(script):
            return ""
        with open(script, "rb") as file:
            line = file.readline(_FIRST_LINE_BYTES)
    except OSError:
        return ""
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "it is saved as UTF-16 (save it as UTF-8)"
    if line.startswith(codecs.BOM_UTF8):
        return "it begins with an invisible byte order mark (save it without one)"
    if b"\0" in line or line.startswith(b"\x7fELF"):
        return ""
    if not line.startswith(b"#!") or not (words := line[2:].split()):
        return "it does not begin with a #! line, such as #!/bin/sh"
    if b"\r" in line:
        return "it has Windows line ends (convert it with dos2unix)"
    return _missing_interpreter(*map(os.fsdecode, words))


def _missing_interpreter(program: str, argument: str = "", *_: str) -> str:
    if not _is_program(program):
        return f"its interpreter {printable(program)} is missing or cannot be run"
    is_looked_up = os.path.basename(program) == "env" and argument[:1].isalpha()
    places = (os.path.join(folder, argument) for folder in SCRIPT_PATH.split(":"))
    if is_looked_up and not any(map(_is_program, places)):
        return f"its interpreter {printable(argument)} is not in {SCRIPT_PATH}"
    return ""


def _is_program(path: str) -> bool:
    path = os.path.join("/", path)  # Where the scripts run.
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _other_writer(path: Path) -> str:
    for place in path, *path.parents:
        facts = place.stat()
        if facts.st_uid not in (0, os.geteuid()):
            return f"{place} belongs to another user"
        sticky = stat.S_ISDIR(facts.st_mode) and facts.st_mode & stat.S_ISVTX and place != path
        if facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not sticky:
            return f"others can write to {place} (chmod go-w it)"
    return ""
