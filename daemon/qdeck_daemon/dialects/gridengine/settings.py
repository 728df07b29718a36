"""Turn those options of qsub and qalter that stand alone into settings."""

import re

from qdeck_daemon.dialects.draft import Draft
from qdeck_daemon.dialects.gridengine.resources import add_resources, asked_resources
from qdeck_daemon.dialects.gridengine.syntax import is_yes
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.words import variable_names
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.spelling import shortened

DEFAULT = "Grid Engine's default"
DEFAULTS = (
    Setting(Key.RERUN, "no", DEFAULT),
    Setting(Key.REQUEUE_ON, "99", DEFAULT),
    Setting(Key.HOLD_ON, "100", DEFAULT),
)
_AS_TYPED = {
    "a": Key.START_AFTER, "A": Key.ACCOUNT, "M": Key.MAIL_TO, "N": Key.NAME, "p": Key.PRIORITY,
    "tc": Key.THROTTLE,
}  # fmt: skip
_HINTS = ("R", "binding", "js", "ac", "dc", "sc", "dl", "soft -l", "soft -q")
_TASKS = re.compile(r"([0-9]{1,15})(?:-([0-9]{1,15})(?::([0-9]{1,15}))?)?")


def add_settings(options: list[Option], draft: Draft) -> dict[str, str]:
    """Weakest first; returns the extras."""
    if last(options, "M") and not draft.altering:
        draft.settings.append(Setting(Key.MAIL_WHEN, "n", DEFAULT))
    for option in options:
        _add(option, options, draft)
    extras = add_resources(asked_resources(options), draft)
    if project := last(options, "P"):
        extras["project"] = project.value[:256]
    return extras | ({"notify": "yes"} if last(options, "notify") else {})


def _add(option: Option, options: list[Option], draft: Draft) -> None:
    name, value = option.letter, option.value
    if option.origin.in_script and name in ("N", "A", "M", "P", "v") and variable_names(value):
        draft.note("Variables are not filled in here, so the text is kept as typed.", option)
    if name in _AS_TYPED:
        draft.set(_AS_TYPED[name], value, option)
    elif name == "P" and not last(options, "A"):
        draft.set(Key.ACCOUNT, value, option)
    elif name == "h":
        draft.set(Key.HOLD, "yes", option)
    elif name == "j":
        draft.set(Key.JOIN, "oe" if is_yes(option) else "n", option)
    elif name == "r":
        draft.set(Key.RERUN, "yes" if is_yes(option) else "no", option)
    elif name == "t":
        draft.set(Key.ARRAY, _tasks(option), option)
    elif name == "m":
        if "s" in value:
            draft.note("No mail is sent when a job is suspended.", option)
        draft.set(Key.MAIL_WHEN, value.replace("s", "").strip(",") or (value and "n"), option)
    elif name == "S":
        _add_shell(option, draft)
    elif name == "w" and value not in ("e", "w", "n", "p", "v"):
        raise option.origin.refusal(
            Fault.USAGE, "-w takes v to check the job without submitting it. A folder is -wd."
        )
    elif name == "pty" and is_yes(option):
        raise option.origin.refusal(
            Fault.USAGE, "-pty y cannot be honoured. A job with a terminal is started with qrsh."
        )
    elif name in ("b", "now", "shell", "sync"):
        is_yes(option)
    elif name in _HINTS:
        draft.pass_over(f"-{name} {value}", option)


def _tasks(option: Option) -> str:
    """One range: SGE_TASK_FIRST, SGE_TASK_LAST and SGE_TASK_STEPSIZE must describe it."""
    value, origin = option.value.strip(), option.origin
    if "%" in value:
        raise origin.refusal(
            Fault.BAD_ARRAY,
            "The number of tasks that run at once is given by -tc.",
            origin.replacing("%", " -tc "),
        )
    if "," in value:
        raise origin.refusal(Fault.BAD_ARRAY, "-t takes one range, such as 1-10 or 2-10:2.")
    if (match := _TASKS.fullmatch(value)) and not int(match[1]):
        raise origin.refusal(
            Fault.BAD_ARRAY, f"Grid Engine counts tasks from 1, so {value} is not a range of them."
        )
    return value


def _add_shell(option: Option, draft: Draft) -> None:
    """Of `host:shell,shell`, the one that is not tied to a host."""
    shell = min(option.value.split(","), key=lambda each: ":" in each[1:]).rpartition(":")[2]
    if shell != option.value.removeprefix(":"):
        draft.note(f"{shortened(shell)} is the shell on every node.", option)
    draft.set(Key.SHELL, shell, option)
