"""Find a script's #PBS lines, and the lines that only look as if they counted."""

import os
import re
from itertools import islice, pairwise

from qdeck_daemon.dialects.foreign import check_directives, lines_starting, near_miss_note
from qdeck_daemon.dialects.options import MAX_OPTIONS
from qdeck_daemon.dialects.words import BLANK, OPTION, Origin
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import listed
from qdeck_protocol.units import KIB, size_words

PREFIX = "#PBS"
MAX_DIRECTIVE_TEXT = 256 * KIB
_NEAR_MISS = re.compile(
    rf"^{BLANK}(#(?:[^\S\n]+PBS|!PBS|PSB|BPS|PB|PS|PBSS|PPBS|PBBS)){OPTION}.*", re.M | re.I
)
_MOST_REMARKS = 5


class Directive(Record):
    text: str  # What follows the prefix.
    origin: Origin


class Header(Record):
    script: bytes
    directives: list[Directive]
    notes: list[str]


def read_header(script: bytes, prefix: str = PREFIX) -> Header:
    """As in Torque, directives end at the first line that is not blank, a comment or a `:`."""
    header = Header(script, [], [])
    if not prefix:
        return header
    text = os.fsdecode(script)
    start = _start_pattern(prefix)
    end = _collect(text, start, header)
    if prefix == PREFIX:
        misses = islice(_NEAR_MISS.finditer(text, 0, end), _MOST_REMARKS)
        header.notes += (near_miss_note(text, match, PREFIX) for match in misses)
    below = islice(lines_starting(text, start + OPTION, end), 4 * _MOST_REMARKS)
    if late := [Origin.at(text, place) for place in below]:
        header.notes.append(_late_note(late, Origin.at(text, end), prefix))
    if prefix == PREFIX:
        header.notes += check_directives(script, "pbs", has_own=bool(header.directives))
    return header


def _start_pattern(prefix: str) -> str:
    if prefix != PREFIX:
        return re.escape(prefix)
    return rf"#(?:PBS(?![A-Za-z0-9_])|(?i:PBS)(?={OPTION}))"


def _collect(text: str, start: str, header: Header) -> int:
    """Fill in the directives, and return where the first command begins."""
    directive_or_command = re.compile(rf"^(?:{BLANK}({start})|(?!:|{BLANK}(?:#|$)))|\Z", re.M)
    repeated_prefix = re.compile(rf"{BLANK}{start}")
    place, number, size = 0, 1, 0
    uncommented: list[int] = []
    while (match := directive_or_command.search(text, place)) and match[1]:
        number += text.count("\n", place, match.start())
        first, place, pieces = number, match.end(), list[str]()
        while True:
            end = text.find("\n", place) + 1 or len(text)
            piece, size, place = text[place:end].rstrip(), size + end - place, end
            number += 1
            _check_limits(size, len(header.directives), first)
            continued = piece.endswith("\\") and not _has_comment(piece)
            pieces.append(piece.removesuffix("\\") if continued else piece)
            if not continued or place == len(text):
                break
            if repeat := repeated_prefix.match(text, place):
                place = repeat.end()
            elif text[place] not in "#\n":
                uncommented.append(place)
        origin = Origin.of(f"script line {first}", match[1] + "".join(pieces))
        header.directives.append(Directive("".join(pieces), origin))
        if match[1] != PREFIX and match[1].upper() == PREFIX:
            header.notes.append(origin.note(f"{match[1]} was read as {PREFIX}."))
    if uncommented:  # The shell does not continue a comment, and would run these as commands.
        cuts = pairwise([0, *uncommented, len(text)])
        header.script = os.fsencode("#".join(text[left:right] for left, right in cuts))
    return match.start() if match else len(text)


def _check_limits(size: int, directives: int, line: int) -> None:
    if size > MAX_DIRECTIVE_TEXT or directives == MAX_OPTIONS:
        raise Refusal(
            Fault.USAGE,
            f"A script may have {MAX_OPTIONS:,} directives, "
            f"of {size_words(MAX_DIRECTIVE_TEXT)} in all. Line {line} is past that.",
        )


def _has_comment(line: str) -> bool:
    return bool(re.search(r"\s#", re.sub(r""""[^"]*"|'[^']*'""", "", line)))


def _late_note(late: list[Origin], command: Origin, prefix: str) -> str:
    numbers = [origin.source.rpartition(" ")[2] for origin in late]
    subject = f"line {numbers[0]} is" if len(late) == 1 else f"lines {listed(numbers, 8)} are"
    return (
        f"Script {subject} ignored because {command.source.removeprefix('script ')} "
        f"({shortened(command.line, 40)}) is a command: {shortened(late[0].line)}. "
        f"Move every {prefix} line above the first command."
    )
