"""Reading arguments without I/O: a reader states its needs, and is run again once they are met."""

from collections.abc import Collection, Iterable

from qdeck_daemon.dialects.scripts import MAX_SCRIPT
from qdeck_protocol.commands import Handed, Wanted
from qdeck_protocol.units import KIB

MAX_FILE = 256 * KIB


class Lacking(Exception):
    def __init__(self, wanted: Wanted) -> None:
        super().__init__()
        self.wanted = wanted


def need(
    handed: Handed,
    *,
    script: str | None = None,
    environment: bool = False,
    variables: Iterable[str] = (),
    paths: Iterable[str] = (),
    files: Iterable[str] = (),
) -> None:
    """Raise `Lacking` unless all of this has been handed over."""
    if handed.script is not None or handed.script_error:
        script = None
    unread = sorted(set(files) - handed.files.keys())
    wanted = Wanted(
        script,
        0 if script is None else MAX_SCRIPT + 1,
        environment and handed.environment is None,
        sorted(set(variables) - handed.variables.keys()),
        sorted(set(paths) - handed.paths.keys()),
        unread,
        MAX_FILE + 1 if unread else 0,
    )
    if wanted != Wanted():
        raise Lacking(wanted)


def exported(handed: Handed, names: Collection[str]) -> dict[str, str]:
    """The submitter's values for those of these variables that have one."""
    need(handed, variables=names)
    return {name: value for name in names if (value := handed.variables[name]) is not None}
