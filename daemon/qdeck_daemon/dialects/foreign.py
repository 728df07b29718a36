"""Whose directives a script carries, and what to say when they are another system's."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from qdeck_daemon.dialects.sbatch import as_pbs
from qdeck_daemon.dialects.words import BLANK, OPTION, Origin
from qdeck_protocol.commands import Flavour
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.units import KIB

TO_GRID_ENGINE = (
    "To use Grid Engine's qsub in this shell, run this and submit again:\n"
    '    eval "$(qdeck env gridengine)"'
)
_SYSTEMS = {"#PBS": "PBS", "#$": "Grid Engine", "#SBATCH": "Slurm", "#BSUB": "LSF"}
_PREFIXES: dict[Flavour, str] = {"pbs": "#PBS", "gridengine": "#$"}
_ANY = rf"(?:#(?i:PBS)|(?:#\$|#SBATCH|#BSUB)[^\S\n]){OPTION}"
_MOST_DIRECTIVES = _MOST_HERE_DOCUMENTS = 1000


def lines_starting(text: str, pattern: str, place: int = 0) -> Iterator[int]:
    """Where each such line begins. Here-documents are passed over: they hold other scripts."""
    sought = re.compile(rf"""^({BLANK}{pattern})|(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_]\w*)""", re.M)
    left = _MOST_HERE_DOCUMENTS
    while left and (match := sought.search(text, place)):
        place = match.end()
        if match[1]:
            yield match.start()
        elif match[2]:
            left -= 1
            if end := re.compile(rf"^\t*{match[2]}$", re.M).search(text, place, place + 64 * KIB):
                place = end.end()


def near_miss_note(text: str, match: re.Match[str], prefix: str) -> str:
    """For a line that starts with `match[1]`, a slip for the directives' prefix."""
    origin = Origin.at(text, match.start())
    return origin.note(
        f"This is only a comment, because it starts with '{shortened(match[1])}'. "
        f"To make it count, write: {shortened(origin.line.replace(match[1], prefix, 1))}"
    )


def flavour_of(script: bytes) -> Flavour | None:
    found = _directives(os.fsdecode(script))
    return next((flavour for flavour, prefix in _PREFIXES.items() if prefix in found), None)


def is_for_slurm(script: bytes) -> bool:
    return _directives(os.fsdecode(script)).keys() == {"#SBATCH"}


def check_directives(script: bytes, flavour: Flavour, *, has_own: bool = False) -> list[str]:
    """Refuse a script whose requests would all be lost. Otherwise, return notes."""
    text, own = os.fsdecode(script), _PREFIXES[flavour]
    found = _directives(text)
    has_own |= found.pop(own, None) is not None
    if not found:
        return []
    prefix = next(each for each in _SYSTEMS if each in found)
    origin = Origin.at(text, found[prefix][0])
    if has_own:
        return [origin.note(f"{_SYSTEMS[prefix]}'s directives are passed over.")]
    refusal = origin.refusal(
        Fault.USAGE,
        f"This is a directive for {_SYSTEMS[prefix]}, and the script has no {own} line, so the "
        "job would get none of what it asks for.",
    )
    if prefix == "#$":
        way = [TO_GRID_ENGINE]
    elif prefix == "#PBS":
        way = [
            "To use PBS's qsub in this shell, run this and submit again:",
            '    eval "$(qdeck env pbs)"',
        ]
    elif prefix == "#SBATCH" and flavour == "pbs":
        way = as_pbs([text[at : at + 1000].partition("\n")[0] for at in found[prefix]])
    else:
        way = [f"Write the requests as {own} lines (see qsub --help)."]
    passing_over = "To submit it without its directives, add: -C ''"
    raise Refusal(Fault.USAGE, "\n".join([refusal.text, *way, passing_over]))


def _directives(text: str) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for place in islice(lines_starting(text, _ANY), _MOST_DIRECTIVES):
        start = text.index("#", place)
        prefix = next(each for each in _SYSTEMS if text[start : start + 7].upper().startswith(each))
        found.setdefault(prefix, []).append(place)
    return found
