"""Paths as typed, made absolute and checked against what the user finds there."""

import posixpath
import shlex
from collections.abc import Mapping

from qdeck_daemon.dialects.words import Origin
from qdeck_protocol.commands import Found
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submitter
from qdeck_protocol.spelling import shortened

_MAX_PATH = 4000


def absolute(path: str, base: str, home: str, origin: Origin) -> str:
    """Keeps a final slash, and keeps `..`, which means something else behind a link."""
    if len(path) > _MAX_PATH or "\0" in path:
        raise origin.refusal(
            Fault.BAD_PATH, f"A path may have {_MAX_PATH:,} characters, and no zero byte."
        )
    first, slash, rest = path.partition("/")
    if first == "~":
        path = home + slash + rest
    elif first.startswith("~") and slash:
        raise origin.refusal(
            Fault.BAD_PATH, f"{shortened(first)} is not looked up. Write that home folder in full."
        )
    parts = [part for part in posixpath.join(base, path).split("/") if part not in ("", ".")]
    return "/" + "/".join(parts) + "/" * (bool(parts) and path.endswith("/"))


def to_look_at(path: str) -> list[str]:
    """What `checked_output` needs to know about."""
    return [path.rstrip("/") or "/", posixpath.dirname(path)]


def checked_output(path: str, found: Mapping[str, Found], origin: Origin) -> str:
    """The path, with a final slash if it is a folder that the file is to go into."""
    itself, parent = to_look_at(path)
    if path.endswith("/") or found[itself].kind == "folder":
        check_folder(itself, found[itself], "for the job's output", origin, writing=True)
        return posixpath.join(itself, "")
    if found[itself].kind != "file":
        check_folder(parent, found[parent], "for the job's output", origin, writing=True)
    elif not found[itself].writable:
        raise origin.refusal(
            Fault.BAD_PATH,
            f"You may not write to {shortened(itself, _MAX_PATH)}. Choose another file.",
        )
    return path


def check_folder(
    path: str, found: Found, purpose: str, origin: Origin, *, writing: bool = False
) -> None:
    folder = f"The folder {purpose}, {shortened(path, _MAX_PATH)},"
    if found.kind == "missing":
        refusal = origin.refusal(Fault.BAD_PATH, f"{folder} does not exist.")
        fix = f"Create it first:  mkdir -p {shortened(shlex.quote(path), _MAX_PATH)}"
        raise Refusal(Fault.BAD_PATH, f"{refusal.text}\n{fix}")
    if found.kind == "file":
        problem = "is a file"
    elif found.kind == "hidden":
        problem = "is one that you may not enter"
    elif writing and not found.writable:
        problem = "is one that you may not write to"
    else:
        return
    raise origin.refusal(Fault.BAD_PATH, f"{folder} {problem}. Choose another folder.")


def check_working_folder(submitter: Submitter) -> None:
    if not submitter.folder:
        raise Refusal(
            Fault.BAD_PATH, "The current folder has been deleted. Change to one that exists."
        )


def from_folder(path: str, submitter: Submitter) -> str:
    """A script or program as typed, made absolute. No `~` is left to fill in by then."""
    return posixpath.join(submitter.folder, path.removeprefix("./"))


def unset_variable(name: str, hint: str, origin: Origin) -> Refusal:
    return origin.refusal(
        Fault.BAD_PATH,
        f"${name} has no value here, because the path is read before the script runs. "
        f"Write it out, or export the variable before qsub. {hint}",
    )
