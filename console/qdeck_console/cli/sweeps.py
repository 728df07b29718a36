"""The file of `qdeck run --each`."""

import codecs
import os
import sys

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import KIB, MIB, size_words

MAX_FILE = 16 * MIB
MAX_LINE = 64 * KIB  # Linux refuses a variable of twice this.


def read_parameters(path: str) -> list[str]:
    """One parameter for each line that is not blank, without the spaces around it."""
    title = "The input" if path == "-" else path
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MAX_FILE + 1)
    except OSError as error:
        raise Refusal(Fault.BAD_PATH, f"{title} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE:
        raise Refusal(
            Fault.TOO_BIG,
            f"{title} is over the limit of {size_words(MAX_FILE)} for --each. Split it up.",
        )
    if b"\0" in data:
        raise Refusal(
            Fault.BAD_VALUE,
            f"{title} holds zero bytes, so it is not plain text. If it was saved as UTF-16 "
            '("Unicode" on Windows), save it as UTF-8.',
        )
    lines = [line.strip() for line in data.removeprefix(codecs.BOM_UTF8).splitlines()]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise Refusal(
                Fault.TOO_BIG,
                f"{title} has a line (number {number}) over the limit of {size_words(MAX_LINE)}. "
                "Put its data in a file, and list that file's name instead.",
            )
    if not any(lines):
        raise Refusal(Fault.BAD_VALUE, f"{title} is empty. --each needs one line for each task.")
    return [os.fsdecode(line) for line in lines if line]
