"""What the error lines of shells and common programs say went wrong."""

import re
from collections.abc import Iterable
from enum import Enum, auto


class Symptom(Enum):
    NO_COMMAND = auto()
    NO_FILE = auto()
    NO_PYTHON_MODULE = auto()
    NO_SUCH_MODULEFILE = auto()
    CONDA_NOT_SET_UP = auto()
    NOT_PERMITTED = auto()
    NOT_BASH = auto()


_OPEN, _CLOSE = "['‘`\"]", "['’\"]"
_NO_FILE = "No such file(?: or directory)?"
# The first that matches a line decides; the group, if any, is the name of what was wanted.
_PATTERNS = [
    (symptom, re.compile(pattern))
    for symptom, pattern in (
        (Symptom.CONDA_NOT_SET_UP, r"Run 'conda init' before 'conda activate'"),
        (Symptom.CONDA_NOT_SET_UP, r"not been properly configured to use 'conda activate'"),
        (Symptom.NO_PYTHON_MODULE, r"No module named '?([\w.]+)"),
        (Symptom.NO_SUCH_MODULEFILE, r"Unable to locate a modulefile for '([^']+)'"),
        (Symptom.NO_SUCH_MODULEFILE, r"module\(s\) are unknown: \"([^\"]+)\""),
        (Symptom.NOT_BASH, r": \d+: (?:source|\[\[|declare|shopt|pushd|let): not found$"),
        (Symptom.NOT_BASH, r': \d+: (?:Syntax error: "\(" unexpected|Bad substitution)'),
        (Symptom.NOT_BASH, r": \d+: set: Illegal option -o pipefail"),
        (Symptom.NO_COMMAND, r"command not found: (\S+)$"),  # zsh
        (Symptom.NO_COMMAND, r"(?:^| )([^\s/]+): (?:[Cc]ommand )?not found\.?$"),
        (Symptom.NO_COMMAND, rf"env: {_OPEN}?([^\s/]+?){_CLOSE}?: {_NO_FILE}$"),
        (Symptom.NO_FILE, r"(?:^| )(\S+): (?:Command )?not found\.?$"),
        (Symptom.NO_FILE, rf"\[Errno 2\] {_NO_FILE}: '([^']+)'"),
        (Symptom.NO_FILE, rf"{_OPEN}([^'’\"]+){_CLOSE}(?: for \w+)?: (?:\[Errno 2\] )?{_NO_FILE}"),
        (Symptom.NO_FILE, rf"cannot (?:open|create) (.+): (?:{_NO_FILE}|Directory nonexistent)$"),
        (Symptom.NO_FILE, r"can't cd to (.+)$"),
        (Symptom.NO_FILE, rf"(?:^|: )([^:]+): {_NO_FILE}\.?$"),
        (Symptom.NOT_PERMITTED, r"(?:^|: )([^:]+): Permission denied\.?$"),
    )
]


def symptoms_in(lines: Iterable[str]) -> list[tuple[Symptom, str]]:
    """Each symptom with the name it is about, in the order they appeared."""
    found: dict[tuple[Symptom, str], None] = {}
    for line in lines:
        for symptom, pattern in _PATTERNS:
            if match := pattern.search(line):
                found[symptom, match[1] if pattern.groups else ""] = None
                break
    return list(found)
