"""Named options, from `qdeck` or a Python program, as the settings of a job."""

import os
import time

from qdeck_console.workplace import workplace
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.text import closest, printable

COMMAND_LINE = "command line"
_KEYS = {key.value: key for key in Key} | {"memory": Key.MEM, "start": Key.START_AFTER}


def settings_from(source: str = COMMAND_LINE, /, **options: str | None) -> list[Setting]:
    """The options that were given, by their names on the command line."""
    nodes, cores = options.get("nodes"), options.get("cores")
    spelling = "--{} {}" if source == COMMAND_LINE else "{}={}"
    if nodes and cores:
        if "ppn=" in nodes.lower():
            raise Refusal(
                Fault.USAGE,
                f"Both {spelling.format('nodes', printable(nodes))} and "
                f"{spelling.format('cores', printable(cores))} say how many "
                "cores each node needs. Leave one of them out.",
            )
        parts = (f"{part}:ppn={cores}" for part in nodes.split("+"))
        options |= {"nodes": "+".join(parts), "cores": None}
    offsets = {Key.START_AFTER: time.localtime().tm_gmtoff}
    return [
        Setting(
            key := _key(name), value, source, spelling.format(name, value), False, offsets.get(key)
        )
        for name, value in options.items()
        if value is not None
    ]


def _key(name: str) -> Key:
    if name not in _KEYS:
        hint = f" Did you mean {guess}?" if (guess := closest(name, _KEYS)) else ""
        raise Refusal(Fault.USAGE, f"A job has no setting '{printable(name)}'.{hint}")
    return _KEYS[name]


def dependency_settings(after: list[str] | None, source: str = COMMAND_LINE) -> list[Setting]:
    if not after:
        return []
    conditions = (
        part if part[:1].isalpha() else f"afterok:{part}"
        for given in after
        for part in map(str.strip, given.split(","))
    )
    return [Setting(Key.DEPEND, ",".join(conditions), source)]


def output_settings(
    folder: str, output: str | None, error: str | None, source: str = COMMAND_LINE
) -> list[Setting]:
    """Paths are taken from `folder`. Errors go with the output unless given their own place."""
    given = {Key.OUTPUT: output, Key.ERROR: error or output}
    spelling = "--{}" if source == COMMAND_LINE else "`{}`"
    names = {Key.OUTPUT: "output", Key.ERROR: "error" if error else "output"}
    paths = {
        key: _writable(folder, path or "./", spelling.format(names[key]))
        for key, path in given.items()
    }
    settings = [Setting(key, path, source) for key, path in paths.items() if given[key]]
    if paths[Key.OUTPUT] == paths[Key.ERROR] and not paths[Key.OUTPUT].endswith("/"):
        return [settings[0], Setting(Key.JOIN, "oe", "qdeck run")]
    return settings


def _writable(base: str, given: str, option: str) -> str:
    """The absolute path, ending in / if it is a folder. Better refused now than after the wait."""
    place = workplace()
    path = place.absolute(given if given.startswith("~") else os.path.join(base, given))
    if given.endswith("/") or place.is_folder(path):
        path = os.path.join(path, "")
    folder = os.path.dirname(path)
    if not place.is_folder(folder):
        raise Refusal(
            Fault.BAD_PATH,
            f"The job's output cannot go in {folder}: there is no such folder. "
            f"Make it, or choose another place with {option}.",
        )
    if not place.is_writable(target := path if place.exists(path) else folder):
        raise Refusal(
            Fault.BAD_PATH,
            f"The job's output cannot go in {target}: you may not write there. "
            f"Choose another place with {option}.",
        )
    return path
