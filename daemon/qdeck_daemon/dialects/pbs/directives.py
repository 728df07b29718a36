"""Find a script's #PBS lines, and the lines that only look as if they counted."""

import os
import re
from collections.abc import Iterator
from itertools import islice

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
_OPTION = rf"{_BLANK}[-{DASHES}]+[A-Za-z]"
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
    passed_over = re.compile(rf"(?:(?!{_BLANK}{start})(?:{_BLANK}(?:#.*)?|:.*)(?:\n|\Z))*+")
    directive = re.compile(rf"{_BLANK}({start})((?:.*\\[ \t]*\n)*+.*)\n?")
    joint = re.compile(rf"\\[ \t]*\n(?:{_BLANK}{start})?")
    place, counted, number, size = 0, 0, 1, 0
    copy: list[str] = []
    while True:
        skipped = passed_over.match(text, place)
        assert skipped
        copy.append(skipped[0])
        if not (match := directive.match(text, skipped.end())):
            break
        number += text.count("\n", counted, match.start())
        place, counted, size = match.end(), match.start(), size + len(match[0])
        if size > MAX_DIRECTIVE_TEXT or len(header.directives) == MAX_OPTIONS:
            raise Refusal(
                Fault.USAGE,
                f"A script may have {MAX_OPTIONS:,} directives, "
                f"of {size_words(MAX_DIRECTIVE_TEXT)} in all. Line {number} is past that.",
            )
        typed = match[2].partition("\n")[0] if _ends_in_comment(match[2]) else match[2]
        place = match.start(2) + len(typed) + 1
        origin = Origin(f"script line {number}", (match[1] + joint.sub("", typed)).rstrip())
        header.directives.append(Directive(origin.line[len(match[1]) :], origin))
        if match[1] != PREFIX and match[1].upper() == PREFIX:
            header.notes.append(origin.note(f"{match[1]} was read as {PREFIX}."))
        # The shell does not continue a comment, and would run the further lines as commands.
        copy.append(re.sub(r"\n(?=[^#])", "\n#", text[match.start() : place]))
    end = skipped.end()
    if (commented := "".join(copy)) != text[:end]:
        header.script = os.fsencode(commented + text[end:])
    return end


def _ends_in_comment(typed: str) -> bool:
    return bool(re.search(r"\s#[^'\"]*$", typed.partition("\n")[0])) and "\n" in typed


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
    return Origin(f"script line {number}", text[place : place + 1000].partition("\n")[0].strip())
