"""Where qsub's options come from: defaults files, the script's #$ lines and the command line."""

import os
import posixpath
import re
from itertools import islice

from qdeck_daemon.dialects.asking import MAX_FILE, need
from qdeck_daemon.dialects.foreign import lines_starting, near_miss_note
from qdeck_daemon.dialects.gridengine.syntax import Syntax, read_options
from qdeck_daemon.dialects.options import MAX_OPTIONS, Option, check_count
from qdeck_daemon.dialects.words import BLANK, OPTION, Origin, split_words
from qdeck_protocol.commands import Handed
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submitter
from qdeck_protocol.spelling import shortened
from qdeck_protocol.units import size_words

PREFIX = "#$"
_OF_PBS = "It is an option of PBS's qsub, which is at hand as qsub-pbs."
_NO_CHECKPOINTS = "qdeck takes no checkpoints. A script that exits with code 99 is run again."
QSUB = Syntax(
    "qsub",
    {
        **dict.fromkeys(("clear", "cwd", "h", "hard", "notify", "soft", "terse", "V"), ""),
        **dict.fromkeys(("b", "j", "now", "pty", "r", "R", "shell", "sync"), "y"),
        "@": "options.txt", "a": "12241830", "A": "ACCOUNT", "ac": "key=value",
        "binding": "linear:1", "C": "'#$'", "dc": "key", "dl": "12241830", "e": "logs/",
        "hold_jid": "12,align", "hold_jid_ad": "12", "i": "input.txt", "js": "10",
        "l": "h_rt=1:00:00", "m": "ea", "M": "ADDRESS", "N": "align", "o": "logs/", "p": "-10",
        "P": "PROJECT", "pe": "smp 4", "q": "QUEUE", "S": "/bin/bash", "sc": "key=value",
        "t": "1-10", "tc": "4", "v": "NAME=value", "verify": "", "w": "v", "wd": "FOLDER",
    },
    operands_end_options=True,
    advice={
        **dict.fromkeys("WFJkdz", _OF_PBS),
        "I": "An interactive job is started with qrsh.",
        "ar": "A job enters its owner's reservation by itself. Leave the option out.",
        "c": _NO_CHECKPOINTS,
        "ckpt": _NO_CHECKPOINTS,
        "inherit": "To run a command on another of the job's nodes: qrsh -inherit NODE COMMAND",
        "jsv": "qdeck runs no job verification scripts.",
        "masterq": "A job's script runs on the first of its nodes. Choose the queue with -q.",
    },
)  # fmt: skip
_NEAR_MISS = re.compile(rf"^{BLANK}(#[^\S\n]+\$|\$#|#!\$){OPTION}.*", re.M)
_FIRST_COMMAND = re.compile(rf"^(?!{BLANK}(?:#|$))|\Z", re.M)
_MOST_REMARKS = 5


def defaults_files(submitter: Submitter) -> list[str]:
    """Weakest first."""
    root, home = (submitter.variables.get(name) for name in ("SGE_ROOT", "HOME"))
    paths = (
        root and posixpath.join(root, "default/common/sge_request"),
        home and posixpath.join(home, ".sge_request"),
        posixpath.join(submitter.folder, ".sge_request"),
    )
    return list(dict.fromkeys(filter(None, paths)))


def file_options(path: str, handed: Handed, notes: list[str]) -> list[Option]:
    """A file that does not exist has none."""
    if path in handed.file_errors:
        raise Refusal(
            Fault.BAD_PATH,
            f"The options in {shortened(path, 400)} cannot be read: {handed.file_errors[path]}.",
        )
    data, options = handed.files[path] or b"", list[Option]()
    if len(data) > MAX_FILE:
        raise Refusal(
            Fault.USAGE, f"{shortened(path, 400)} is over the limit of {size_words(MAX_FILE)}."
        )
    for number, line in enumerate(data.splitlines(), 1):
        origin = Origin.of(f"line {number} of {path}", text := os.fsdecode(line))
        options += _line_options(text, origin, notes)
        check_count(len(options))
    return options


def directive_options(script: bytes, prefix: str, notes: list[str]) -> list[Option]:
    """Directives count anywhere in the script; below the first command only if not indented."""
    text, options = os.fsdecode(script), list[Option]()
    first_command = next(_FIRST_COMMAND.finditer(text)).start()
    start, size, remarks = re.compile(BLANK + re.escape(prefix)), 0, list[str]()
    for count, place in enumerate(lines_starting(text, re.escape(prefix))):
        line = text[place : text.find("\n", place) + 1 or None].rstrip()
        origin, size = Origin.at(text, place), size + len(line)
        if count == MAX_OPTIONS or size > MAX_FILE:
            raise origin.refusal(
                Fault.USAGE,
                f"A script may have {MAX_OPTIONS:,} directives, of {size_words(MAX_FILE)} in all.",
            )
        rest = start.sub("", line, count=1)
        if re.match(r"[\w{(]", rest, re.ASCII):  # A command that was commented out: #$MPIRUN ...
            continue
        if place < first_command or line.startswith(prefix):
            options += _line_options(rest, origin, notes)
            check_count(len(options))
        elif re.match(OPTION, rest):
            remarks.append(origin.note(f"This {prefix} line is indented, so it is only a comment."))
    misses = islice(_NEAR_MISS.finditer(text, 0, first_command), _MOST_REMARKS)
    remarks += (near_miss_note(text, match, prefix) for match in misses)
    notes += remarks[:_MOST_REMARKS]
    return options


def with_option_files(
    options: list[Option], folder: str, handed: Handed, notes: list[str]
) -> list[Option]:
    """Each `-@ FILE` replaced by the options in that file."""
    paths = {each: posixpath.join(folder, each.value) for each in options if each.letter == "@"}
    need(handed, files=paths.values())
    expanded = []
    for option in options:
        if option not in paths:
            expanded.append(option)
            continue
        inner = file_options(paths[option], handed, notes)
        if handed.files[paths[option]] is None:
            raise option.origin.refusal(
                Fault.BAD_PATH, f"There is no file {shortened(paths[option], 400)}."
            )
        if nested := next((each for each in inner if each.letter == "@"), None):
            raise nested.origin.refusal(Fault.USAGE, "A file of options cannot name another.")
        expanded += inner
        check_count(len(expanded))
    return expanded


def in_force(*sources: list[Option]) -> list[Option]:
    """Weakest first, without what -clear forgot. After -soft, `l` and `q` become `soft`."""
    options: list[Option] = []
    for source in sources:
        soft = False
        for option in source:
            if option.letter == "clear":
                options = []
            elif option.letter in ("soft", "hard"):
                soft = option.letter == "soft"
            elif soft and option.letter in ("l", "q"):
                options.append(Option(f"soft -{option.letter}", option.word, option.origin))
            else:
                options.append(option)
    check_count(len(options))
    return options


def _line_options(text: str, origin: Origin, notes: list[str]) -> list[Option]:
    options, strays = read_options(QSUB, split_words(text, origin, {}, notes), origin)
    if not strays:
        return options
    problem = f"'{shortened(strays[0])}' is not an option."
    if not options and strays[0] in QSUB.options:
        corrected = re.sub(rf"\b{re.escape(strays[0])}\b", r"-\g<0>", origin.line, count=1)
        raise origin.refusal(Fault.USAGE, f"{problem} Its dash is missing.", corrected)
    raise origin.refusal(
        Fault.USAGE, f"{problem} Put quotes round a value with spaces, and # before a comment."
    )
