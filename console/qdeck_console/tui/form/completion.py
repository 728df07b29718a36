"""Completing the path at the end of a line, as a shell would. It reads folders, so it can block."""

import os
import re
from itertools import islice, takewhile
from typing import NamedTuple

MOST_ENTRIES = 50_000  # Read from one folder.
_LAST_WORD = re.compile(r"(?:\\.|[^\s\\])*\Z", re.DOTALL)
_SPECIAL = re.compile(r"""([\s'"\\$`&|;<>()*?\[\]{}#!])""")


class Completion(NamedTuple):
    line: str  # With as much added as all the names have in common.
    names: list[str]
    lines: list[str]  # With each name in turn.


def complete(line: str) -> Completion:
    word = last[0] if (last := _LAST_WORD.search(line)) else ""
    folder, begun = os.path.split(re.sub(r"\\(.)", r"\1", word))
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as entries:
            names = sorted(
                entry.name + "/" * entry.is_dir()
                for entry in islice(entries, MOST_ENTRIES)
                if entry.name.startswith(begun)
                and entry.name.isprintable()
                and (begun or not entry.name.startswith("."))
            )
    except OSError, ValueError:
        names = []
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    common = "".join(letters[0] for letters in alike)
    lines = [line + _SPECIAL.sub(r"\\\1", name[len(begun) :]) for name in (common, *names)]
    return Completion(lines[0], names, lines[1:])
