"""A script's #! line: mistakes that would otherwise show only once the job has had its wait."""

import os
import posixpath
import re

from qdeck_daemon.dialects.asking import need
from qdeck_daemon.dialects.words import Origin
from qdeck_protocol.commands import Handed
from qdeck_protocol.refusal import Fault
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import closest

_ON_EVERY_MACHINE = ("/bin/sh", "/bin/bash", "/usr/bin/env")
_FIRST = re.compile(r"(?!#!PBS)(#!|!#|!|#)[ \t]*(\S+)")
_BELOW_COMMENTS = re.compile(r"(?:(?:#(?!!).*)?\n)++(#![ \t]*/\S*bin/.*)")
_SHELL = re.compile(r"\b(?:ba)?sh\b")
_LOOKED_AT = 16_000


def check_interpreter(script: bytes, handed: Handed) -> list[str]:
    """Refuses what cannot work, and returns notes on what may not."""
    text = os.fsdecode(script[:_LOOKED_AT])
    if not (first := _FIRST.match(text)):
        return []
    origin, (mark, path) = Origin.at(text, 0), first.groups()
    rest = origin.line[first.end() :]
    if mark == "#!" and not path.startswith(("/", "./", "../")):
        meant = f"/{path}" if "/" in path else f"/usr/bin/env {path}"
        problem = "The program after #! needs its full path."
        raise origin.refusal(Fault.USAGE, problem, f"#!{meant}{rest}")
    if mark == "#!":
        return _missing(path, origin, handed)
    if re.match(r"(?:/usr)?/bin/", path) and mark != "#":
        problem = "The line that names the script's interpreter starts with #!."
        raise origin.refusal(Fault.USAGE, problem, f"#!{path}{rest}")
    if re.match(r"(?:/usr)?/bin/", path):
        return [origin.note(f"This is only a comment. Did you mean #!{shortened(path + rest)}?")]
    if late := _BELOW_COMMENTS.match(text):
        origin = Origin.at(text, late.start(1))
        problem = "A #! line works only as the script's first line. Move it to the top."
        if not _SHELL.search(late[1]):  # Your shell would be given another language.
            raise origin.refusal(Fault.USAGE, problem)
        return [origin.note(problem)]
    return []


def _missing(path: str, origin: Origin, handed: Handed) -> list[str]:
    if path in _ON_EVERY_MACHINE or not posixpath.isabs(path):
        return []
    need(handed, paths=[path])
    if handed.paths[path].kind != "missing":
        return []
    meant = closest(path, _ON_EVERY_MACHINE) if path.startswith("/bin/") else None
    return [
        origin.note(
            f"There is no {shortened(path)} on this machine. If the job's node has none either, "
            "the job will fail." + (f" Did you mean {meant}?" if meant else "")
        )
    ]
