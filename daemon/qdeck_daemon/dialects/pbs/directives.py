"""Find a script's #PBS lines, and the lines that only look as if they counted."""

import os
import re
from collections.abc import Iterator
from itertools import islice, pairwise

from qdeck_daemon.dialects.options import MAX_OPTIONS
from qdeck_daemon.dialects.words import DASHES, INVISIBLE, Origin
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import listed
from qdeck_protocol.units import KIB, size_words

PREFIX = "#PBS"
MAX_DIRECTIVE_TEXT = 256 * KIB
_BLANK = rf"(?:[^\S\n]|[\udca0{INVISIBLE}])*+"
_OPTION = rf"{_BLANK}[-{DASHES}]{{1,2}}[A-Za-z]"
_NEAR_MISS = re.compile(
    rf"^{_BLANK}(#(?:[^\S\n]+PBS|!PBS|PSB|BPS|PB|PS|PBSS|PPBS|PBBS)){_OPTION}.*", re.M | re.I
)
_FOREIGN = rf"(?:#\$|#SBATCH|#BSUB)[^\S\n]{_OPTION}"
_SYSTEMS = {"#$": "Grid Engine", "#S": "Slurm", "#B": "LSF"}
_MOST_REMARKS = 5
_MOST_HERE_DOCUMENTS = 1000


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
    _note_near_misses(text[:end], prefix, header)
    strays = list(_strays(text, end, start))
    late = [origin for origin in strays if not re.match(_BLANK + _FOREIGN, origin.line)]
    if late:
        header.notes.append(_late_note(late, _origin_at(text, end), prefix))
    if foreign := [origin for origin in strays if origin not in late]:
        _judge_foreign(foreign[0], prefix, header)
    return header


def _start_pattern(prefix: str) -> str:
    if prefix != PREFIX:
        return re.escape(prefix)
    return rf"#(?:PBS(?![A-Za-z0-9_])|(?i:PBS)(?={_OPTION}))"


def _collect(text: str, start: str, header: Header) -> int:
    """Fill in the directives, and return where the first command begins."""
    directive_or_command = re.compile(rf"^(?:{_BLANK}({start})|(?!:|{_BLANK}(?:#|$)))|\Z", re.M)
    repeated_prefix = re.compile(rf"{_BLANK}{start}")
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


def _note_near_misses(text: str, prefix: str, header: Header) -> None:
    if prefix != PREFIX:
        return
    for match in islice(_NEAR_MISS.finditer(text), _MOST_REMARKS):
        origin = _origin_at(text, match.start())
        header.notes.append(
            origin.note(
                f"This is only a comment, because it starts with '{shortened(match[1])}'. "
                f"To make it count, write: {shortened(origin.line.replace(match[1], PREFIX, 1))}"
            )
        )


def _strays(text: str, header_end: int, start: str) -> Iterator[Origin]:
    """Directives below a command, and other systems' anywhere; not those in here-documents."""
    foreign = re.compile(rf"^{_BLANK}(?!{start}){_FOREIGN}", re.M)
    if match := foreign.search(text, 0, header_end):
        yield _origin_at(text, match.start())
    sought = re.compile(
        rf"""^{_BLANK}(?:{start}{_OPTION}|{_FOREIGN})|<<-?[ \t]*['"\\]?([A-Za-z_]\w*)""", re.M
    )
    place, left = header_end, 4 * _MOST_REMARKS
    for _ in range(_MOST_HERE_DOCUMENTS):
        if not left or not (match := sought.search(text, place)):
            return
        place = match.end()
        if not match[1]:
            left -= 1
            yield _origin_at(text, match.start())
        elif closing := re.compile(rf"^\t*{match[1]}$", re.M).search(text, place, place + 64 * KIB):
            place = closing.end()


def _late_note(late: list[Origin], command: Origin, prefix: str) -> str:
    numbers = [origin.source.rpartition(" ")[2] for origin in late]
    subject = f"line {numbers[0]} is" if len(late) == 1 else f"lines {listed(numbers, 8)} are"
    return (
        f"Script {subject} ignored because {command.source.removeprefix('script ')} "
        f"({shortened(command.line, 40)}) is a command: {shortened(late[0].line)}. "
        f"Move every {prefix} line above the first command."
    )


def _judge_foreign(origin: Origin, prefix: str, header: Header) -> None:
    system = _SYSTEMS[origin.line[origin.line.index("#") :][:2]]
    if header.directives:
        header.notes.append(origin.note(f"{system}'s directives are passed over."))
        return
    raise origin.refusal(
        Fault.USAGE,
        f"This is a directive for {system}, and the script has no {prefix} line, so the job would "
        f"get none of what it asks for. Write the requests as {prefix} lines (see qsub --help), "
        "or give them on the command line and add -C '' to pass over the script's.",
    )


def _origin_at(text: str, place: int) -> Origin:
    number = text.count("\n", 0, place) + 1
    return Origin.of(f"script line {number}", text[place : place + 1000].partition("\n")[0].strip())
