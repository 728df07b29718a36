"""Turn the options of qsub and qalter into settings, apart from paths and variables."""

import re
from collections.abc import Iterable

from qdeck_daemon.dialects.options import Option, check_count
from qdeck_daemon.dialects.pbs.draft import PbsDraft
from qdeck_daemon.dialects.pbs.resources import add_resources, book_virtual_memory, settle_ncpus
from qdeck_daemon.dialects.pbs.selection import settle_selection
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import closest, listed

_AS_TYPED = {
    "a": Key.START_AFTER, "A": Key.ACCOUNT, "j": Key.JOIN, "J": Key.ARRAY, "m": Key.MAIL_WHEN,
    "M": Key.MAIL_TO, "N": Key.NAME, "p": Key.PRIORITY, "r": Key.RERUN, "t": Key.ARRAY,
}  # fmt: skip
_HINTS = "bcfiKRX"
_UNSUPPORTED = {
    "x": "To run a command as a job and wait for it: qsub -W block=true -- COMMAND",
    "D": "Jobs see the node's own file system. The folder that a job starts in is set with -d.",
    "L": "Ask for cores with -l nodes=COUNT:ppn=CORES, and for memory with -l mem=SIZE.",
    "T": "Run the prologue and epilogue from the job's script instead.",
    "u": "A job always runs as the user who submits it.",
}
_COPY_YOURSELF = "Copy the files in the job's script instead."
_UNSUPPORTED_ATTRIBUTES = {
    "stagein": _COPY_YOURSELF,
    "stageout": _COPY_YOURSELF,
}
_HINT_ATTRIBUTES = ("x", "group_list")
# Text may well hold a dollar sign; anything else cannot be read with one left in it.
_FREE_TEXT = "AFMNPv"
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


def add_settings(options: Iterable[Option], draft: PbsDraft) -> None:
    """Weakest first. Dependencies add up, wherever they were typed."""
    for option in options:
        _check_variables(option, draft)
        _add(option, draft)
    settle_selection(draft)
    if not draft.selection:
        settle_ncpus(draft)
    book_virtual_memory(draft)
    if draft.project and not draft.last(Key.ACCOUNT):
        draft.settings.append(draft.project)
    if len(draft.dependencies) > 1:
        value = ",".join(filter(None, (each.value for each in draft.dependencies)))
        source = listed(list(dict.fromkeys(each.source for each in draft.dependencies)))
        draft.settings.append(Setting(Key.DEPEND, value, source, f"-W depend={value}"))
    else:
        draft.settings += draft.dependencies


def _add(option: Option, draft: PbsDraft) -> None:
    letter, value = option.letter, option.value
    if letter in "AMP" and not value and not draft.altering:
        draft.pass_over(f"-{letter} with an empty value", option)
    elif letter in _AS_TYPED:
        draft.set(_AS_TYPED[letter], value, option)
        if letter in "Jt":
            draft.extras["array_option"] = letter
    elif letter == "P":  # The project stands for the account, unless -A names one.
        draft.extras["project"] = value
        draft.project = draft.setting(Key.ACCOUNT, value, option)
    elif letter in "nE":
        draft.set(Key.EXCLUSIVE, "yes", option)
    elif letter == "I":
        draft.interactive = True
    elif letter == "h":
        draft.set(Key.HOLD, "yes", option)
    elif letter == "l":
        draft.check_value(value, option)
        add_resources(option, draft)
    elif letter == "W":
        _add_attributes(option, draft)
    elif letter == "q":
        _add_queue(option, draft)
    elif letter == "S":
        _add_shell(option, draft)
    elif letter == "b" and not value.lstrip("-").isdigit():
        raise option.origin.refusal(
            Fault.USAGE,
            "-b y is an option of Grid Engine. To run a command without a script: qsub -- COMMAND",
        )
    elif letter in _HINTS:
        draft.pass_over(f"-{letter} {value}", option)
    elif letter in _UNSUPPORTED:
        raise option.origin.refusal(
            Fault.USAGE, f"-{letter} cannot be honoured. {_UNSUPPORTED[letter]}"
        )


def _check_variables(option: Option, draft: PbsDraft) -> None:
    if option.letter in "oedw" or not option.origin.in_script:
        return
    if option.word.unset:
        problem = f"${option.word.unset[0]} has no value here"
    elif re.search(r"\$[({\d]|`", option.value):
        problem = "Commands and arguments are not filled in here"
    else:
        return
    if option.letter in _FREE_TEXT:
        draft.note(f"{problem}, so the text is kept as typed.", option)
        return
    raise option.origin.refusal(
        Fault.USAGE,
        f"{problem}, because directives are read before the script runs. Write the value out, "
        f"or give it on the command line: qsub -{option.letter} {shortened(option.value)}",
    )


def _add_queue(option: Option, draft: PbsDraft) -> None:
    if server := option.value.partition("@")[2]:
        draft.note(f"@{shortened(server)} is passed over: the job goes to this cluster.", option)
    draft.set(Key.QUEUE, option.value, option)


def _add_shell(option: Option, draft: PbsDraft) -> None:
    """Of `shell@host,shell`, the one that is not tied to a host."""
    shells = option.value.split(",")
    shell = min(shells, key=lambda each: "@" in each).partition("@")[0]
    if shell != option.value:
        draft.note(f"{shortened(shell)} is the shell on every node.", option)
    draft.set(Key.SHELL, shell, option)


def _add_attributes(option: Option, draft: PbsDraft) -> None:
    origin = option.origin
    items = re.split(r",(?=\w+=)", "".join(option.value.split()))
    check_count(len(draft.settings) + len(draft.dependencies) + len(draft.notes) + len(items))
    for item in items:
        typed, equals, value = item.partition("=")
        name = typed.lower()
        if equals and name == "depend":
            draft.dependencies.append(draft.setting(Key.DEPEND, value, option, "-W depend="))
        elif equals and name == "umask":
            draft.set(Key.UMASK, value, option, "-W umask=")
        elif name == "block":
            if draft.altering or value.lower() not in _TRUTHS:
                raise origin.refusal(Fault.USAGE, "To wait for a job's end: qsub -W block=true")
            draft.blocking = _TRUTHS[value.lower()]
        elif item.lower() == "x=naccesspolicy:singlejob":
            draft.set(Key.EXCLUSIVE, "yes", option)
        elif equals and name in _HINT_ATTRIBUTES:
            draft.pass_over(f"-W {item}", option)
        elif name in _UNSUPPORTED_ATTRIBUTES:
            raise origin.refusal(
                Fault.USAGE, f"-W {name} cannot be honoured. {_UNSUPPORTED_ATTRIBUTES[name]}"
            )
        elif name.startswith(("after", "before", "depend:")):
            condition = item.removeprefix("depend:").replace("=", ":")
            raise origin.refusal(
                Fault.USAGE,
                "A dependency is written -W depend=TYPE:ID.",
                origin.replacing(item, f"depend={condition}"),
            )
        else:
            meant = closest(name, ["depend", "umask", "block", "group_list"]) if equals else None
            raise origin.refusal(
                Fault.USAGE,
                f"-W does not take '{shortened(typed)}'. "
                + (
                    f"Did you mean {meant}?"
                    if meant
                    else "It takes depend=TYPE:ID, block=true and umask=022."
                ),
                origin.replacing(typed, meant) if meant else "",
            )
