"""The form's fields: how settings fill them, and how changes become settings and options."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from qdeck_console.settings import dependency_settings, settings_from
from qdeck_protocol.commands import Flavour
from qdeck_protocol.request import Key, Setting

SOURCE = "the form"


class Entry(NamedTuple):
    label: str
    key: Key
    example: str


# By the name of the `qdeck` command's option.
FIELDS = {
    "cores": Entry("Cores", Key.CORES, "(on each node)"),
    "nodes": Entry("Nodes", Key.NODES, "(how many, or which)"),
    "memory": Entry("Memory", Key.MEM, "(such as 8gb)"),
    "walltime": Entry("Walltime", Key.WALLTIME, "(such as 1:30:00)"),
    "gpus": Entry("GPUs", Key.GPUS, "(on each node; 0.5 is half)"),
    "name": Entry("Name", Key.NAME, ""),
    "queue": Entry("Queue", Key.QUEUE, ""),
    "array": Entry("Array", Key.ARRAY, "(such as 1-100%8)"),
    "throttle": Entry("Throttle", Key.THROTTLE, "(tasks at once)"),
    "after": Entry("After", Key.DEPEND, "(job ids)"),
    "start": Entry("Start at", Key.START_AFTER, "(such as 1830)"),
    "priority": Entry("Priority", Key.PRIORITY, "(higher goes first)"),
}
_NAMES = {entry.key: name for name, entry in FIELDS.items()}
_SIMPLE_SHAPE = re.compile(r"([^:+]+)(?::ppn=(\d+))?(?::gpus=([\d.]+))?")
_ONE_RANGE = re.compile(r"[1-9][\d:-]*")
_COMMON_OPTIONS = {
    Key.NAME: "-N {}",
    Key.QUEUE: "-q {}",
    Key.ARRAY: "-t {}",
    Key.PRIORITY: "-p {}",
}
_PBS_OPTIONS = _COMMON_OPTIONS | {
    Key.CORES: "-l nodes=1:ppn={}",
    Key.DEPEND: "-W depend={}",
    Key.START_AFTER: "-a {}",
}
_GRID_ENGINE_OPTIONS = _COMMON_OPTIONS | {
    Key.CORES: "-pe smp {}",
    Key.WALLTIME: "-l h_rt={}",
    Key.GPUS: "-l gpu={}",
}


def filled_from(settings: Iterable[Setting]) -> dict[str, str]:
    """What the fields show for settings given weakest first."""
    values: dict[str, str] = {}
    gpus_in_shape = ""
    for setting in settings:
        if setting.key in (Key.NODES, Key.CORES, Key.PROCS):
            values["nodes"] = values["cores"] = gpus_in_shape = ""
        if setting.key is Key.NODES and (simple := _SIMPLE_SHAPE.fullmatch(setting.value.strip())):
            values["nodes"], values["cores"], gpus_in_shape = simple.groups("")
        elif setting.key in _NAMES:
            values[_NAMES[setting.key]] = setting.value.strip()
    return values | {"gpus": values.get("gpus") or gpus_in_shape}


def changes(filled: Mapping[str, str], typed: Mapping[str, str]) -> dict[str, str]:
    """The fields that differ. Cores and nodes are one setting, so each brings the other along.

    That setting may also have held the GPUs. So they come along too, and are cleared with a zero.
    """
    changed = {name: value for name, value in typed.items() if value != filled.get(name, "")}
    if changed.get("gpus") == "":
        changed["gpus"] = "0"
    if changed.keys() & {"cores", "nodes"}:
        shape = {name: typed[name] for name in ("cores", "nodes") if typed[name]}
        rest = {name: value for name, value in changed.items() if name not in ("cores", "nodes")}
        gpus = {"gpus": typed["gpus"]} if typed["gpus"] else {}
        return (shape or {"nodes": ""}) | gpus | rest
    return changed


def settings_for(changed: Mapping[str, str]) -> list[Setting]:
    options = dict(changed)
    after = options.pop("after", None)
    settings = settings_from(**options) + dependency_settings([after] if after else None)
    settings += [Setting(Key.DEPEND, "", SOURCE)] * (after == "")
    return [replace(setting, source=SOURCE, line="") for setting in settings]


def qdeck_options(changed: Mapping[str, str]) -> list[str]:
    return [word for name, value in changed.items() for word in (f"--{name}", value)]


def qsub_options(settings: Iterable[Setting], flavour: Flavour) -> tuple[list[str], list[str]]:
    """Also the settings for which that flavour has no option that means the same."""
    words, unspelt = list[str](), list[str]()
    for setting in settings:
        key, value = setting.key, setting.value
        if flavour == "pbs":
            spelling = _PBS_OPTIONS.get(key, f"-l {key}={{}}")
        else:
            is_plain = key is not Key.ARRAY or _ONE_RANGE.fullmatch(value)
            spelling = _GRID_ENGINE_OPTIONS.get(key, "") if is_plain else ""
        words += (word.format(value) for word in spelling.split())
        unspelt += [f"{key}={value}"] * (not spelling)
    return words, unspelt
