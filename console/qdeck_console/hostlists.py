"""Lists of hosts, written as administrators do: n[01-20,25], or rack[1-2]n[1-8]."""

import re
from collections.abc import Iterable
from itertools import product

from qdeck_protocol.administration import MOST_INVITED
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted

_RANGES = re.compile(r"\[([^\[\]:]*)\]")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_COMMA_OUTSIDE = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")


def expand_hosts(patterns: Iterable[str]) -> list[str]:
    """In order, and each only once. A user in front of a list with commas is for all of it."""
    hosts: dict[str, None] = {}
    for given in patterns:
        user = ""
        for pattern in _COMMA_OUTSIDE.findall(given):
            named, at, rest = pattern.rpartition("@")
            user = named + at or user
            hosts |= dict.fromkeys(user + host for host in _expand(rest))
            _check_count(len(hosts))
    if not hosts:
        raise Refusal(Fault.USAGE, "Name at least one host, as in: 'n[01-20]'")
    return list(hosts)


def _expand(pattern: str) -> list[str]:
    pieces = _RANGES.split(pattern)
    if ":" not in pattern and re.search(r"[\[\]]", "".join(pieces[::2])):
        raise _misspelt(pattern)
    choices, total = [], 1
    for place, piece in enumerate(pieces):
        choices.append(_numbers(piece, pattern) if place % 2 else [piece])
        _check_count(total := total * len(choices[-1]))
    return ["".join(parts) for parts in product(*choices)]


def _numbers(ranges: str, pattern: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        if not (match := _RANGE.fullmatch(part.strip())):
            raise _misspelt(pattern)
        if not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise _misspelt(pattern)
        _check_count(len(numbers) + len(span))
        numbers += (str(number).zfill(len(match[1])) for number in span)
    return numbers


def _check_count(hosts: int) -> None:
    if hosts > MOST_INVITED:
        raise Refusal(Fault.BAD_VALUE, f"That is more than {MOST_INVITED:,} hosts at once.")


def _misspelt(pattern: str) -> Refusal:
    return Refusal(
        Fault.BAD_VALUE,
        f"{quoted(pattern)} is not a list of hosts. Write ranges from low to high: n[01-20,25]",
    )
