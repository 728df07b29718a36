"""Refusals that say where a value was typed, and show that line corrected."""

import re
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.spelling import Misspelling, shortened
from qdeck_protocol.text import listed, natural_key, printable

_LONGEST_LINE = 200
ALTERED = ", altered "  # In a source, before who did that and when.
_RESOURCES = (Key.WALLTIME, Key.MEM, Key.PMEM, Key.NODES, Key.PROCS, Key.FEATURE)
# What qdeck run, alter and retry call a key, as does the Python client.
OPTION_NAMES = {Key.MEM: "memory"} | {
    key: key.value for key in (Key.QUEUE, Key.GPUS, Key.NODES, Key.CORES, Key.WALLTIME)
}


def parsed[Parsed](setting: Setting, parse: Callable[[str], Parsed]) -> Parsed:
    """`parse` the setting's value, blaming the setting if it is refused."""
    try:
        return parse(setting.value)
    except Misspelling as trouble:
        raise blamed(setting, trouble, trouble.meant) from None


def blamed(setting: Setting, trouble: Refusal, meant: str | None = None) -> Refusal:
    if setting.stored:  # Pasting its line corrected would submit a second job.
        origin = f"The job's own earlier request (from {printable(setting.source)})"
        text = f"{origin} cannot be kept. {trouble.text}\n{_how_to_change(setting.key, meant)}"
        return Refusal(trouble.fault, text)
    # It is being refused, so nothing was altered.
    setting = replace(setting, source=setting.source.partition(ALTERED)[0])
    lines = [located(setting, trouble.text)]
    if "$" in setting.value and setting.source.startswith("script"):
        lines.append(
            "A script's directives are read before any shell runs; "
            "give this value on the command line instead."
        )
    if setting.line:
        lines.append(f"  As written: {shortened(setting.line.strip(), _LONGEST_LINE)}")
        if meant and (corrected := _corrected(setting, meant)):
            lines.append(f"  Corrected:  {shortened(corrected.strip(), _LONGEST_LINE)}")
    return Refusal(trouble.fault, "\n".join(lines))


def _how_to_change(key: Key, meant: str | None) -> str:
    value = shortened(meant) if meant else key.upper()
    ways = []
    if key in OPTION_NAMES:
        ways.append(f"--{OPTION_NAMES[key]} {value} for qdeck alter or retry")
    if key is Key.QUEUE:
        ways.append(f"qalter -q {value} ...")
    elif key in _RESOURCES:
        ways.append(f"qalter -l {key}={value} ...")
    return "Change it in the same command" + (f", as in: {', or '.join(ways)}" if ways else ".")


def located(setting: Setting, text: str) -> str:
    """`Script line 4: ...`"""
    source = printable(setting.source)
    return f"{source[:1].upper() + source[1:] if ' ' in source else source}: {text}"


def real_ones(noun: str, names: Iterable[str]) -> str:
    """`The queues are batch and long.`"""
    ordered = [printable(name) for name in sorted(names, key=natural_key)]
    if not ordered:
        return f"This cluster has no {noun}s."
    if len(ordered) == 1:
        return f"The only {noun} is {ordered[0]}."
    return f"The {noun}s are {listed(ordered, most=12)}."


def _corrected(setting: Setting, meant: str) -> str | None:
    line, value = setting.line, setting.value
    if len(line) > _LONGEST_LINE:
        return None
    # The same text may stand in the line twice: `nodes=4,mem=4`.
    for before in (rf"\b{setting.key}[a-z]*[= ]", "=", r"(?<![\w.-])", ""):
        pattern = rf"{before}['\"]?({re.escape(value)})(?![\w.:])"
        if matches := list(re.finditer(pattern, line)):
            start, end = matches[-1].span(1)
            return line[:start] + meant + line[end:]
    return None
