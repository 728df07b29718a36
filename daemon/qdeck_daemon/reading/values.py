"""Reading the values that mean the same on every cluster."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from qdeck_daemon.reading.depend import parse_depend
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Key
from qdeck_protocol.spelling import (
    Misspelling,
    parse_duration,
    parse_indexes,
    parse_size,
    quoted,
)
from qdeck_protocol.text import count, printable

MAX_COUNT = 1_000_000
MAX_GPUS = 64
MAX_NAME = 256
MAX_TEXT = 4096
LOWEST_PRIORITY, HIGHEST_PRIORITY = -1024, 1023
MAIL_EVENTS = {"a": "is aborted", "b": "begins", "e": "ends", "f": "fails"}

_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,18}", re.ASCII)
_ANSWERS = {
    **dict.fromkeys(("y", "yes", "true", "on", "1"), True),
    **dict.fromkeys(("n", "no", "false", "off", "0"), False),
}
_JOINS: dict[str, Literal["n", "oe", "eo"]] = {"n": "n", "oe": "oe", "eo": "eo"}


def parse_whole(text: str, what: str, least: int = 1, most: int = MAX_COUNT) -> int:
    if _WHOLE_NUMBER.fullmatch(text.strip()) and least <= int(text.strip()) <= most:
        return int(text.strip())
    raise Misspelling(
        f"The {what} must be a whole number from {least:,} to {most:,}, not {quoted(text)}."
    )


def parse_cores(text: str) -> int:
    return parse_whole(text, "number of cores")


def parse_procs(text: str) -> tuple[int, int]:
    """Cores, and how many of them must stay together: `8`, or `8/4`."""
    total, slash, group = text.partition("/")
    cores, grain = parse_cores(total), parse_cores(group) if slash else 1
    if cores % grain:
        raise Misspelling(f"{cores} cores cannot be divided into groups of {grain}.")
    return cores, grain


def spelled_procs(cores: int, grain: int) -> str:
    """What `parse_procs` reads."""
    return f"{cores}/{grain}" if grain > 1 else str(cores)


def parse_gpus(text: str, most: int = MAX_GPUS) -> float:
    typed = text.strip()
    if re.fullmatch(r"\d{1,7}(?:\.0*)?|0?\.\d{1,3}", typed, re.ASCII) and float(typed) <= most:
        return float(typed)
    raise Misspelling(
        f"{quoted(text)} is not a number of GPUs. Write a whole number up to {most:,}, or a share "
        "of one such as 0.5."
    )


def parse_time_limit(text: str) -> int:
    """A bare `1.30` would be a second, which nobody means."""
    if typed := re.fullmatch(r"(\d{1,3})[.,](\d\d?)", text.strip(), re.ASCII):
        clock = len(typed[2]) == 2 and int(typed[2]) < 60
        raise Misspelling(
            f"{quoted(text)} has no unit, and a bare number means seconds. Write "
            "hours:minutes:seconds, such as 01:30:00, or use units, such as 90m or 1.5h.",
            f"{int(typed[1]):02}:{typed[2]}:00" if clock else f"{typed[1]}.{typed[2]}h",
        )
    return parse_duration(text)


def parse_priority(text: str) -> int:
    return parse_whole(text, "priority", LOWEST_PRIORITY, HIGHEST_PRIORITY)


def parse_throttle(text: str) -> int:
    try:
        return parse_whole(text.strip().removeprefix("%"), "limit on running tasks", least=0)
    except Misspelling as trouble:
        raise Misspelling(trouble.text, fault=Fault.BAD_ARRAY) from None


def parse_array(text: str) -> Indexes:
    """The indexes alone; the `%N` after them is a setting of its own."""
    indexes, percent, throttle = text.partition("%")
    try:
        return parse_indexes(indexes)
    except Misspelling as trouble:
        trouble.meant = trouble.meant and f"{trouble.meant}{percent}{throttle}"
        raise


def parse_yes_no(text: str) -> bool:
    if (answer := _ANSWERS.get(text.strip().lower())) is None:
        raise Misspelling(f"{quoted(text)} is neither yes nor no. Write y or n.")
    return answer


def parse_name(text: str) -> str:
    if len(text) > MAX_NAME:
        raise Misspelling(
            f"The job's name has {count(len(text), 'character')}; the most is {MAX_NAME}."
        )
    return tidy_name(text)


def tidy_name(text: str) -> str:
    """One printable word, because tools split listings at white space."""
    text = "_".join(text.split())
    if not text.isprintable():
        text = "".join(char if char.isprintable() else "_" for char in text)
    return text[:MAX_NAME] or "job"


def parse_join(text: str) -> Literal["n", "oe", "eo"]:
    typed = text.strip().lower()
    if typed not in _JOINS:
        raise Misspelling(
            f"{quoted(text)} is not a way to join output and errors. Write oe for both in the "
            "output file, eo for both in the error file, or n to keep them apart.",
            {True: "oe", False: "n", None: None}[_ANSWERS.get(typed)],
        )
    return _JOINS[typed]


def parse_umask(text: str) -> int:
    """Octal with a leading 0, else decimal, as in Torque."""
    typed = text.strip()
    if re.fullmatch("0{1,2}[0-7]{0,3}", typed):
        return int(typed, 8)
    if not re.fullmatch("[1-9][0-9]{0,2}", typed) or int(typed) > 0o777:
        raise Misspelling(f"{quoted(text)} is not a umask. Write it in octal, such as 022.")
    if not int(typed) & 0o002:
        raise Misspelling(
            f"Without a leading 0 the umask {typed} is a decimal number, and would let "
            "everyone write to the job's files.",
            f"0{typed}" if max(typed) < "8" else None,
        )
    return int(typed)


def parse_mail_when(text: str) -> str:
    letters = "".join(dict.fromkeys(re.sub("[, ]", "", text.lower())))
    if letters in ("n", "p") or (letters and set(letters) <= set(MAIL_EVENTS)):
        return letters
    events = ", ".join(f"{letter} (the job {event})" for letter, event in MAIL_EVENTS.items())
    raise Misspelling(
        f"{quoted(text)} does not say when to send mail. Write any of {events}, "
        "or n alone for never."
    )


def parse_label(text: str) -> str:
    """An account or a list of addresses: one line, since it goes into records and mail."""
    label = parse_path(text.strip())
    if printable(label) != label:
        raise Misspelling(f"{quoted(text)} holds a character that cannot be printed. Remove it.")
    return label


def parse_path(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise Misspelling(f"{quoted(text)} is over the limit of {MAX_TEXT:,} characters.")
    if "\0" in text:
        raise Misspelling(f"{quoted(text)} holds a zero byte. Remove it.")
    return text


PARSERS: dict[Key, Callable[[str], Any]] = {
    Key.NAME: parse_name,
    Key.PROCS: parse_procs,
    Key.CORES: parse_cores,
    Key.MEM: parse_size,
    Key.PMEM: parse_size,
    Key.GPUS: parse_gpus,
    Key.EXCLUSIVE: parse_yes_no,
    Key.WALLTIME: parse_time_limit,
    Key.CPU_TIME: parse_time_limit,
    Key.ARRAY: parse_array,
    Key.THROTTLE: parse_throttle,
    Key.DEPEND: parse_depend,
    Key.HOLD: parse_yes_no,
    Key.PRIORITY: parse_priority,
    Key.RERUN: parse_yes_no,
    Key.REQUEUE_ON: partial(parse_whole, what="exit code", most=255),
    Key.HOLD_ON: partial(parse_whole, what="exit code", most=255),
    Key.SHELL: parse_path,
    Key.LOGIN_SHELL: parse_yes_no,
    Key.FOLDER: parse_path,
    Key.OUTPUT: parse_path,
    Key.ERROR: parse_path,
    Key.JOIN: parse_join,
    Key.UMASK: parse_umask,
    Key.ACCOUNT: parse_label,
    Key.MAIL_WHEN: parse_mail_when,
    Key.MAIL_TO: parse_label,
}
