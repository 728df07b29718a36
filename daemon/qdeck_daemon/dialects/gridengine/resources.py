"""The names in `-l name=value,...`, and Grid Engine's own spellings of sizes and times."""

import re
from collections.abc import Iterator
from decimal import Decimal
from math import ceil
from typing import NamedTuple

from qdeck_daemon.dialects.draft import Draft, require_value
from qdeck_daemon.dialects.options import Option, check_count
from qdeck_daemon.reading.blame import parsed
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.spelling import parse_duration, parse_size, shortened
from qdeck_protocol.text import closest
from qdeck_protocol.units import duration_words, size_words

# Keys of `Submission.extras`.
MEMORY_NAME = "memory_name"  # The resource that set the memory.
UNCAPPED = "uncapped"  # The value of a memory setting that books and does not limit.
SOFT_TIME_GRACE = "soft_time_grace"  # Seconds from SIGUSR1 to SIGKILL.

NOTIFY_SECONDS = 60
MEMORY_LIMITS = ("h_vmem", "h_rss", "h_data")
MEMORY = (*MEMORY_LIMITS, "s_vmem", "s_rss", "s_data", "mem_free", "m_mem_free", "virtual_free")
TIMES = ("h_rt", "s_rt", "h_cpu", "s_cpu")
HINTS = ("arch", "num_proc", "h_stack", "s_stack", "h_fsize", "s_fsize", "h_core", "s_core")
NAMES = (*TIMES, *MEMORY, *HINTS, "hostname", "qname", "slots", "gpu", "exclusive")
SHORTCUTS = {
    "a": "arch", "h": "hostname", "q": "qname", "s": "slots", "p": "num_proc", "mf": "mem_free",
    "vf": "virtual_free", "excl": "exclusive", "gpus": "gpu", "ngpus": "gpu",
}  # fmt: skip
_OTHER_NAMES = {
    "walltime": "h_rt", "time": "h_rt", "cput": "h_cpu", "mem": "h_vmem", "pmem": "h_vmem",
    "vmem": "h_vmem", "memory": "h_vmem", "host": "hostname",
}  # fmt: skip
_NAMES_FOR_CORES = ("nodes", "ncpus", "ppn", "procs", "select", "cores")
_TRUE = ("", "true", "1", "yes")
# A comma before a digit is a decimal or thousands mark, and stays in the value.
_SEPARATOR = re.compile(r",(?!(?<=\d,)\d)|\s+")


class Asked(NamedTuple):
    name: str
    value: str
    option: Option

    def setting(self, key: Key, draft: Draft, value: str | None = None) -> Setting:
        text = self.value if value is None else value
        return draft.setting(key, text, self.option, f"-l {self.name}=")


def asked_resources(options: list[Option]) -> list[Asked]:
    """Weakest first. A name that is not a resource and has no value is a `feature`."""
    asked = [each for option in options if option.letter == "l" for each in _items(option)]
    check_count(len(asked))
    return asked


def last_asked(asked: list[Asked], name: str) -> Asked | None:
    return next((each for each in reversed(asked) if each.name == name), None)


def add_resources(asked: list[Asked], draft: Draft) -> dict[str, str]:
    """Add all that does not depend on the slots or the queue; return the extras."""
    for each in asked:
        if each.name in HINTS:
            draft.pass_over(f"-l {each.name}={each.value}", each.option)
        elif each.name == "gpu":
            draft.settings.append(each.setting(Key.GPUS, draft))
        elif each.name == "exclusive":
            draft.settings.append(each.setting(Key.EXCLUSIVE, draft))
    return _add_time(asked, draft) | _add_memory(asked, draft)


def outdated_extras(asked: list[Asked]) -> dict[str, str]:
    """Those that an alteration with these resources replaces, each made empty."""
    names = {each.name for each in asked}
    memory = [MEMORY_NAME, UNCAPPED] * bool(names.intersection(MEMORY))
    return dict.fromkeys(memory + [SOFT_TIME_GRACE] * ("s_rt" in names), "")


def add_cpu_time(asked: list[Asked], slots: int, draft: Draft) -> None:
    if each := last_asked(asked, "h_cpu") or last_asked(asked, "s_cpu"):
        seconds = parsed(_time(each, Key.CPU_TIME, draft), parse_duration)
        draft.settings.append(each.setting(Key.CPU_TIME, draft, f"{seconds * slots}s"))


def _items(option: Option) -> Iterator[Asked]:
    texts = list(filter(None, _SEPARATOR.split(re.sub(r" ?([=|&]) ?", r"\1", option.value))))
    check_count(len(texts))
    require_value("".join(texts), option)
    for text in texts:
        typed, equals, value = text.partition("=")
        name = SHORTCUTS.get(typed.lower(), typed.lower())
        if name in ("gpu", "exclusive") and not equals:
            yield Asked(name, "1", option)
        elif name in NAMES and value:
            yield Asked(name, value, option)
        elif name in NAMES:
            raise option.origin.refusal(
                Fault.USAGE,
                f"{name} has no value. Write {name}=VALUE; if a shell variable was meant to give "
                "it, that variable is not set.",
            )
        elif value.lower() in _TRUE and typed and name not in (*_NAMES_FOR_CORES, *_OTHER_NAMES):
            yield Asked("feature", typed, option)
        else:
            raise _unknown(typed, option)


def _unknown(typed: str, option: Option) -> Refusal:
    origin, name, corrected = option.origin, typed.lower(), ""
    if name in _NAMES_FOR_CORES:
        advice = "Ask for cores with -pe smp COUNT (on one node) or -pe mpi COUNT (on any)."
    elif meant := _OTHER_NAMES.get(name) or closest(name, NAMES):
        advice = f"Did you mean {meant}{', which is for each slot' * (meant in MEMORY)}?"
        corrected = origin.replacing(typed, meant)
    else:
        advice = "To list the resources: qconf -sc"
    problem = f'There is no resource "{shortened(typed)}". {advice}'
    return origin.refusal(Fault.UNKNOWN_RESOURCE, problem, corrected)


def _add_time(asked: list[Asked], draft: Draft) -> dict[str, str]:
    """The job ends at the earlier of the two limits; at the soft one it is warned first."""
    hard, soft = (
        [_time(each, Key.WALLTIME, draft) for each in asked if each.name == name]
        for name in ("h_rt", "s_rt")
    )
    limit, warning = (parsed(each[-1], parse_duration) if each else 0 for each in (hard, soft))
    if not warning or 0 < limit <= warning:
        draft.settings += [*soft, *hard]
        return {}
    draft.settings += [*hard, *soft]
    return {SOFT_TIME_GRACE: str(min(NOTIFY_SECONDS, limit - warning) if limit else NOTIFY_SECONDS)}


def _time(asked: Asked, key: Key, draft: Draft) -> Setting:
    value, origin = asked.value, asked.option.origin
    if short := re.fullmatch(r"([0-9]{1,6}):([0-9]{1,6})", value):
        as_hours = duration_words(int(short[1]) * 3600 + int(short[2]) * 60)
        raise origin.refusal(
            Fault.BAD_VALUE,
            f"{asked.name}={value} may be hours and minutes or minutes and seconds. Write all "
            f"three: {value}:00 is {as_hours}, and 0:{value} the shorter time.",
        )
    if value.count(":") == 2:
        value = ":".join(part or "0" for part in value.split(":"))
    return asked.setting(key, draft, "0" if value.upper() == "INFINITY" else value)


def _add_memory(asked: list[Asked], draft: Draft) -> dict[str, str]:
    """The largest amount named is booked for each slot. Only the h_ resources make it a limit."""
    named = [(each, _size(each, draft)) for each in asked if each.name in MEMORY]
    latest = {each.name: (parsed(setting, parse_size), setting) for each, setting in named}
    if not latest:
        return {}
    name = max(latest, key=lambda name: (latest[name][0], name in MEMORY_LIMITS))
    most, winner = latest[name]
    draft.settings += [*(setting for _, setting in named if setting is not winner), winner]
    limits = {each: latest[each][0] for each in MEMORY_LIMITS if each in latest and latest[each][0]}
    if not limits:
        return {MEMORY_NAME: name, UNCAPPED: winner.value}
    if min(limits.values()) < most:
        draft.notes.append(
            f"Each slot gets {size_words(most)} ({name}), the largest amount named. "
            "That is also its limit."
        )
    return {MEMORY_NAME: name}


def _size(asked: Asked, draft: Draft) -> Setting:
    value = "0" if asked.value.upper() == "INFINITY" else asked.value
    if decimal := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})([kmgt])", value):
        size = ceil(Decimal(decimal[1]) * 1000 ** ("kmgt".index(decimal[2]) + 1))
        draft.note(
            f"{asked.name}={value} is {size:,} bytes ({size_words(size)}), because a small letter "
            f"counts in thousands. {value.upper()} would be a little more.",
            asked.option,
        )
        value = f"{size}b"
    return asked.setting(Key.PMEM, draft, value)
