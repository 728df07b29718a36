"""Ranges in the names of hosts, as administrators and Slurm write them: n[01-20,25]."""

import re
from itertools import product
from math import prod

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted

_RANGES = re.compile(r"\[([^\[\]:]*)\]")
_RANGE = re.compile(r"([0-9]{1,15})(?:-([0-9]{1,15}))?")
_COMMA_OUTSIDE = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")


def patterns_in(hosts: str) -> list[str]:
    """A list, split at the commas and spaces outside its brackets."""
    return _COMMA_OUTSIDE.findall(hosts)


def expand(pattern: str, most: int) -> list[str]:
    """The names that one pattern stands for. Brackets around an IPv6 address stay."""
    pieces = _RANGES.split(pattern)
    if ":" not in pattern and re.search(r"[\[\]]", "".join(pieces[::2])):
        raise _misspelt(pattern)
    ranges = [[_span(part, pattern) for part in each.split(",")] for each in pieces[1::2]]
    check_count(prod(sum(len(span) for span, _ in spans) for spans in ranges), most)
    choices = [[piece] for piece in pieces]
    choices[1::2] = (
        [str(number).zfill(width) for span, width in spans for number in span] for spans in ranges
    )
    return ["".join(parts) for parts in product(*choices)]


def check_count(hosts: int, most: int) -> None:
    if hosts > most:
        raise Refusal(Fault.BAD_VALUE, f"That is more than {most:,} hosts at once.")


def _span(text: str, pattern: str) -> tuple[range, int]:
    """With the width that its numbers are padded to."""
    match = _RANGE.fullmatch(text.strip())
    if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise _misspelt(pattern)
    return span, len(match[1])


def _misspelt(pattern: str) -> Refusal:
    return Refusal(
        Fault.BAD_VALUE,
        f"{quoted(pattern)} is not a list of hosts. Write ranges from low to high: n[01-20,25]",
    )
