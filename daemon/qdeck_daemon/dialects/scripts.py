"""A script as an editor saved it, made into one that a shell can run."""

import codecs
import os
import re

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.units import MIB, size_words

MAX_SCRIPT = 4 * MIB
_UNTOUCHED = "The job's copy was corrected; your file is unchanged."
_DISPLACED_INTERPRETER = re.compile(rb"\s+(#![ \t]*/[^\n]*)")
_LINE_END = re.compile(rb"\r+\n|\r|\n")
_DATA_FOLLOWS = re.compile(rb"<<|^ex(?:it|ec)\b", re.M)
_NOT_TEXT = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\udc80-\udcff]")
_NO_BREAK_SPACE = "\xa0".encode()
_PASTED_COMMAND = re.compile("^(?!(?:[ \t]|\xa0){0,80}#).*?(\xa0| (?:–|—)[A-Za-z])".encode(), re.M)
_ZIP = b"PK\x03\x04"


def runnable(data: bytes, path: str, for_programs: str = "qdeck run --") -> tuple[bytes, list[str]]:
    """The script to store, with notes on what was put right. Every line keeps its number."""
    name = "The script on standard input" if path == "-" else f"'{shortened(path)}'"
    _refuse_non_scripts(data, name, for_programs)
    notes = []
    if data.startswith(codecs.BOM_UTF8):
        data = data.removeprefix(codecs.BOM_UTF8)
        notes.append(f"The script starts with an invisible byte order mark. {_UNTOUCHED}")
    if not data.strip():
        raise Refusal(
            Fault.USAGE,
            f"{name} is empty, so there is nothing to run. Name a script (qsub job.sh) "
            "or pipe commands in (echo hostname | qsub).",
        )
    if (converted := _with_unix_line_ends(data)) != data:
        data = converted
        notes.append(f"The script has Windows or old Mac line endings (CR). {_UNTOUCHED}")
    if displaced := _DISPLACED_INTERPRETER.match(data):
        blank_lines = b"\n" * data.count(b"\n", 0, displaced.end())
        data = displaced[1] + blank_lines + data[displaced.end() :]
        notes.append(f"The #! line only works at the very start of a script. {_UNTOUCHED}")
    first, newline, rest = data.partition(b"\n")
    if first.startswith(b"#!") and _NO_BREAK_SPACE in first:
        data = first.replace(_NO_BREAK_SPACE, b" ") + newline + rest
        notes.append(f"The #! line holds a non-breaking space. {_UNTOUCHED}")
    if pasted := _PASTED_COMMAND.search(data.partition(b"\0")[0]):
        # Only a note: in a quoted string either may be meant.
        what = "non-breaking space" if pasted[1] == _NO_BREAK_SPACE else "typographic dash"
        number = data.count(b"\n", 0, pasted.start()) + 1
        notes.append(
            f"Script line {number}: This command holds a {what}, which the shell does not take "
            "for a plain one. If it was pasted from a web page, type it again."
        )
    return data, notes


def _refuse_non_scripts(data: bytes, name: str, for_programs: str) -> None:
    if len(data) > MAX_SCRIPT:
        problem = (
            f"is over the limit of {size_words(MAX_SCRIPT)} for a script. "
            "Keep data in a file of its own, and let the script read it."
        )
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"#\0", b"\0#")):
        problem = (
            "is saved as UTF-16, which no shell can run. Save it as UTF-8, or convert it: "
            "iconv -f UTF-16 -t UTF-8 OLD > NEW"
        )
    elif data.startswith((rb"{\rtf", _ZIP, b"%PDF")):
        problem = "is a document or an archive, not a script. Save the commands as plain text."
    elif b"\0" in data.partition(b"\n")[0] or (b"\0" in data[:80] and b"#" not in data[:4]):
        problem = (
            "is a program or other binary file, not a script. "
            f"To run a program as a job: {for_programs} ./PROGRAM"
        )
    else:
        return
    raise Refusal(Fault.USAGE, f"{name} {problem}")


def _with_unix_line_ends(data: bytes) -> bytes:
    """Convert line ends in text only: a CR may be data, in a string or an appended archive."""
    if b"\r" not in data:
        return data
    text_end = data.rfind(b"\n", 0, data.find(b"\0")) + 1 if b"\0" in data else len(data)
    text, payload = data[:text_end], data[text_end:]
    if b"\n" not in text.rstrip() and (text.startswith(b"#") or not text.endswith(b"\n")):
        return _LINE_END.sub(b"\n", text) + payload
    if not text.partition(b"\n")[0].endswith(b"\r") and (payload or _may_hold_data(text)):
        return data
    return b"\n".join(line.rstrip(b"\r") for line in text.split(b"\n")) + payload


def _may_hold_data(text: bytes) -> bool:
    """Whether the CRs in a script that begins with Unix lines could be there on purpose."""
    unix_part = text.partition(b"\r")[0].rpartition(b"\n")[0]
    return bool(_DATA_FOLLOWS.search(unix_part) or _NOT_TEXT.search(os.fsdecode(text)))
