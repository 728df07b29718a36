"""Sizes, lengths of time and array indexes, as people type them."""

import re
from decimal import Decimal
from math import ceil

from qdeck_protocol.indexes import Indexes
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable
from qdeck_protocol.units import DAY, HOUR, MIB, MINUTE

MAX_SIZE = 2**60
MAX_YEARS = 200
MAX_TASKS = 1_000_000
MAX_RANGES = 100_000
SMALLEST_BARE_SIZE = 4 * MIB  # Not even a shell starts in less, so a unit was forgotten.

_NUMBER = r"(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"
_SIZE = re.compile(rf"({_NUMBER}) *(?:([kmgtpe])i?)?(b|w|bytes?)?", re.ASCII)
_SIZE_GUESS = re.compile(r"(\d{1,20}(?:[.,]\d{1,2})?) *([kmgt])[a-z]{0,10}", re.ASCII)
_WORD_BYTES = 4

_CLOCK = re.compile(rf"{_NUMBER}(?::{_NUMBER}){{0,3}}", re.ASCII)
_DAYS_FIRST = re.compile(rf"\d{{1,20}}-{_NUMBER}(?::{_NUMBER}){{0,2}}", re.ASCII)
_AMOUNT = re.compile(rf"({_NUMBER}) *([a-z]+) *", re.ASCII)
_AMOUNTS = re.compile(rf"(?:{_AMOUNT.pattern}){{1,5}}", re.ASCII)
_FIELDS = (DAY, HOUR, MINUTE, 1)
_TIME_UNITS = {
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
}

_SPAN = re.compile(r" *(\d{1,15})(?: *- *(\d{1,15})(?: *: *(\d{1,15}))?)? *", re.ASCII)


class Misspelling(Refusal):
    """A refused value, with the value that was probably meant if there is one."""

    def __init__(self, text: str, meant: str | None = None, fault: Fault = Fault.BAD_VALUE) -> None:
        super().__init__(fault, f"{text} Did you mean {shortened(meant)}?" if meant else text)
        self.meant = meant


def shortened(text: str, most: int = 80) -> str:
    """Typed text, fit to be repeated in a message."""
    return printable(text if len(text) <= most else f"{text[:most]}...")


def quoted(text: str) -> str:
    return f"'{shortened(text)}'"


def parse_size(text: str) -> int:
    """Bytes, from `4g`, `4GB`, `1.5gb` or `2GiB`. Every unit is a power of 1024."""
    typed = text.strip().lower()
    match = _SIZE.fullmatch(typed)
    if not match:
        guess = _SIZE_GUESS.fullmatch(typed)
        raise Misspelling(
            f"{quoted(text)} is not a size. Write a number and a unit, such as 500mb or 4gb.",
            f"{guess[1].replace(',', '.')}{guess[2]}b" if guess else None,
        )
    number, prefix, suffix = match.groups()
    unit = 1024 ** ("kmgtpe".index(prefix) + 1) if prefix else 1
    size = ceil(Decimal(number) * unit * (_WORD_BYTES if suffix == "w" else 1))
    if size > MAX_SIZE:
        raise Misspelling(f"{quoted(text)} is more than any machine has. Check the unit.")
    if not (prefix or suffix) and 0 < size < SMALLEST_BARE_SIZE:
        likely = "gb" if size < 100 else "mb" if size < 1_000_000 else "kb"
        raise Misspelling(
            f"{quoted(text)} has no unit, so it means bytes: too little to run anything.",
            f"{number}{likely}",
        )
    return size


def parse_duration(text: str) -> int:
    """Seconds, from `[[[DD:]HH:]MM:]SS`, `DD-HH[:MM[:SS]]` or `2h30m`. Zero means no limit."""
    typed = text.strip().lower()
    if _CLOCK.fullmatch(typed):
        amounts = list(zip(reversed(typed.split(":")), reversed(_FIELDS), strict=False))
    elif _DAYS_FIRST.fullmatch(typed):
        amounts = list(zip(re.split("[-:]", typed), _FIELDS, strict=False))
    elif _AMOUNTS.fullmatch(typed):
        amounts = [(number, _TIME_UNITS.get(unit, 0)) for number, unit in _AMOUNT.findall(typed)]
    elif typed in ("unlimited", "infinite", "none"):
        return 0
    else:
        amounts = []
    if not amounts or not all(unit for _, unit in amounts):
        raise Misspelling(
            f"{quoted(text)} is not a length of time. Write hours:minutes:seconds, "
            "such as 01:30:00, or use units, such as 90m or 2h30m.",
            _duration_guess(typed),
        )
    seconds = sum(Decimal(number) * unit for number, unit in amounts)
    if seconds > MAX_YEARS * 365 * DAY:
        raise Misspelling(f"{quoted(text)} is over {MAX_YEARS} years. Write 0 for no limit.")
    # A sliver of a second must not round to "no limit".
    return max(1, int(seconds + Decimal("0.5"))) if seconds else 0


def _duration_guess(typed: str) -> str | None:
    if match := re.fullmatch(r"(\d{1,4}) *[.;:-] *(\d\d?) *[.;:-] *(\d\d?)[:;]?", typed, re.ASCII):
        return ":".join(match.groups())
    if re.fullmatch(r"\d{1,4}h\d\d?", typed, re.ASCII):
        return f"{typed}m"
    return None


def parse_indexes(text: str) -> Indexes:
    """Array indexes, from `1-10:2,20`. Repeats collapse."""
    if text.count(",") >= MAX_RANGES:
        raise Misspelling(
            f"A list of tasks may have at most {MAX_RANGES:,} numbers and ranges. "
            "Write runs of numbers as ranges, such as 1-500.",
            fault=Fault.BAD_ARRAY,
        )
    spans = {_span(item, text) for item in text.split(",")}
    ranges = _joined([span for span in spans if span.step == 1])
    plain_tasks = sum(map(len, ranges))
    ranges += [span for span in spans if span.step > 1]
    lengths = [len(span) for span in ranges]
    # Ranges with steps may overlap, and only expanding them tells by how much.
    if max(plain_tasks, *lengths) <= MAX_TASKS and sum(lengths) <= 2 * MAX_TASKS:
        indexes = Indexes.of_ranges(ranges)
        if len(indexes) <= MAX_TASKS:
            return indexes
    raise Misspelling(
        f"{quoted(text)} names more than the {MAX_TASKS:,} tasks that one array may have. "
        "Divide the work over several arrays.",
        fault=Fault.BAD_ARRAY,
    )


def _span(item: str, whole: str) -> range:
    match = _SPAN.fullmatch(item)
    if not match:
        guess = re.sub(r"\.\.+|[–—]", "-", whole.strip("[]{}, "))
        raise Misspelling(
            f"{quoted(whole)} is not a list of task numbers. Write a range such as 1-100; "
            "1-9:2 takes every second one.",
            guess if all(map(_SPAN.fullmatch, guess.split(","))) else None,
            Fault.BAD_ARRAY,
        )
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first:
        forwards = f"{last}-{first}" + f":{step}" * (step > 1)
        meant = ",".join(forwards if other == item else other for other in whole.split(","))
        raise Misspelling(f"The range {quoted(item)} runs backwards.", meant, Fault.BAD_ARRAY)
    if not step:
        raise Misspelling(f"The step in {quoted(item)} must be 1 or more.", fault=Fault.BAD_ARRAY)
    return range(first, last + 1, step) if first + step <= last else range(first, first + 1)


def _joined(ranges: list[range]) -> list[range]:
    joined: list[range] = []
    for span in sorted(ranges, key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined
