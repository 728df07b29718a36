"""What the form's first line names: a script or a command. It reads files, so it can block."""

import os
import re
import shlex
import shutil
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from typing import NamedTuple

from qdeck_console.reading import DIRECTIVE, MOST_READ
from qdeck_console.workplace import workplace
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable

_FOR_THE_SHELL = re.compile(r"[;&|<>$`*?~(){}\[#]")


class Script(NamedTuple):
    arguments: list[str]  # For qsub.
    path: str
    content: bytes


class Command(NamedTuple):
    words: list[str]


def read_script(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MOST_READ)
    except OSError as error:
        raise _refusal(f"{path} cannot be read: {error.strerror}.") from None


def target_of(line: str) -> Script | Command:
    """A text file is a script if it stands alone, has directives, or could not be run as it is."""
    try:
        words = [os.path.expanduser(word) for word in shlex.split(line)]
    except ValueError:
        raise _refusal("The line ends inside a quotation, or with a backslash.") from None
    if not words or not words[0]:
        raise _refusal("Type the path of a script, or a command.")
    first, *rest = words
    if first == "qsub" or first.startswith("-"):
        return _qsub_line(rest if first == "qsub" else words)
    if os.path.isfile(first) and (content := _text(first)) is not None:
        for_shell = rest and _FOR_THE_SHELL.search(" ".join(rest))
        has_directives = DIRECTIVE.search(os.fsdecode(content.removeprefix(BOM_UTF8)))
        if not rest or (not for_shell and (has_directives or not _can_run(first))):
            return Script([*["-F", shlex.join(rest)] * bool(rest), first], first, content)
    if _can_run(first) and not _FOR_THE_SHELL.search(line):
        return Command(words)
    if _can_run(first) or (rest and "/" not in first) or _FOR_THE_SHELL.search(first):
        return Command([line] if rest else ["bash", "-c", line])
    if os.path.isdir(first):
        raise _refusal(f"{first} is a folder. Tab completes the name of a script in it.")
    if os.path.exists(first):
        raise _refusal(f"{first} is not a script, and cannot be run as a command.")
    raise _refusal(f"There is no script or command called {first}.")


def _can_run(word: str) -> bool:
    """With --host, a file here is a script to send, and any other word may be a command there."""
    return not os.path.exists(word) if workplace().address else bool(shutil.which(word))


def _text(path: str) -> bytes | None:
    """None for a compiled program. A script saved as UTF-16 has zero bytes too."""
    content = read_script(path)
    is_text = b"\0" not in content[:512] or content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    return content if is_text else None


def _qsub_line(arguments: list[str]) -> Script:
    path = next((word for word in reversed(arguments) if os.path.isfile(word)), None)
    if path is None:
        raise _refusal("After qsub's options, name a script that exists.")
    return Script(arguments, path, read_script(path))


def _refusal(text: str) -> Refusal:
    return Refusal(Fault.BAD_PATH, printable(text))
