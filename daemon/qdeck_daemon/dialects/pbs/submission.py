"""From qsub's arguments and the script's directives to a `Submission`, without I/O."""

import os
import posixpath
import shlex

from qdeck_daemon.dialects import passing
from qdeck_daemon.dialects.asking import exported, need
from qdeck_daemon.dialects.foreign import flavour_of, is_for_slurm
from qdeck_daemon.dialects.interpreters import check_interpreter
from qdeck_daemon.dialects.options import Option, check_count, last, read_arguments, split_command
from qdeck_daemon.dialects.paths import check_working_folder, from_folder
from qdeck_daemon.dialects.pbs.directives import PREFIX, Header, read_header
from qdeck_daemon.dialects.pbs.draft import PbsDraft
from qdeck_daemon.dialects.pbs.environment import without_outer_job
from qdeck_daemon.dialects.pbs.places import add_places
from qdeck_daemon.dialects.pbs.settings import add_settings
from qdeck_daemon.dialects.pbs.syntax import directive_options, syntax_of
from qdeck_daemon.dialects.scripts import runnable
from qdeck_daemon.dialects.words import COMMAND_LINE, Origin, split_words, variable_names
from qdeck_daemon.reading.values import tidy_name
from qdeck_protocol.commands import Handed
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from qdeck_protocol.spelling import shortened

_QSUB = syntax_of("qsub")


class Qsub(Record):
    submission: Submission
    quiet: bool
    blocking: bool


def read_submission(
    arguments: list[str], submitter: Submitter, handed: Handed, *, sbatch: bool = False
) -> Qsub:
    """Raises `Lacking` until `handed` holds all that is needed, and `Refusal` for a mistake.

    With `sbatch`, Slurm is behind the server, and reads a script's #SBATCH lines itself.
    """
    before, command = split_command(arguments)
    typed, operands = read_arguments(_QSUB, before)
    add_settings(typed, PbsDraft())  # Refuse a wrong option before waiting for stdin.
    path = _script_operand(operands, command, interactive=last(typed, "I") is not None)
    check_working_folder(submitter)
    need(
        handed,
        script=path,
        environment=last(typed, "V") is not None,
        variables=passing.copied_names(typed),
        paths=[submitter.folder],
    )
    prefix = last(typed, "C")
    if path is None or (command and not _is_script(path, handed)):
        if command and (given := last(typed, "F")):
            raise given.origin.refusal(Fault.USAGE, "A command's arguments follow it, without -F.")
        path, header = "-", Header(_command_script(command, submitter), [], [])
        draft = PbsDraft(
            settings=[Setting(Key.NAME, _name(command), COMMAND_LINE)] if command else []
        )
    else:
        script, notes = _script(path, handed)
        for_slurm = sbatch and prefix is None and is_for_slurm(script)
        header = read_header(script, "" if for_slurm else prefix.value if prefix else PREFIX)
        draft = PbsDraft(notes=notes + header.notes, extras={"sbatch": "yes"} if for_slurm else {})

    texts = [each.text for each in header.directives] + path_texts(typed)
    values = variable_values(texts, handed) | passing.assigned(typed)
    options = []
    for each in header.directives:
        words = split_words(each.text, each.origin, values, draft.notes)
        options += directive_options(words, each.origin, draft.notes)
        check_count(len(options) + len(typed))
    if late_prefix := last(options, "C"):
        draft.note("-C has an effect only on the command line.", late_prefix)
    options += typed

    draft.utc_offset = submitter.utc_offset
    add_settings(options, draft)
    if draft.interactive:
        _make_interactive(options, command if path == "-" else [], draft)
    everything = last(options, "V") is not None or "sbatch" in draft.extras
    need(handed, environment=everything, variables=passing.copied_names(options))
    folder = add_places(options, submitter, passing.assigned(options) | values, handed, draft)
    inherited = without_outer_job(handed.environment or {})
    variables = passing.passed_variables(options, inherited, handed, draft)
    script_path = "" if path == "-" else from_folder(path, submitter)
    _protect_script(script_path, draft)
    submission = Submission(
        settings=draft.settings,
        script=INTERACTIVE_SCRIPT if draft.interactive else header.script,
        submitter=Submitter(submitter.host, folder, submitter.variables),
        script_path=script_path,
        arguments=_script_arguments(last(options, "F")),
        variables=variables,
        notes=draft.notes,
        command_line=shlex.join(["qsub", *arguments]),
        extras=draft.extras,
    )
    return Qsub(submission, last(options, "z") is not None, draft.blocking)


def path_texts(options: list[Option]) -> list[str]:
    return [option.value for option in options if option.letter in "oedw"]


def variable_values(texts: list[str], handed: Handed) -> dict[str, str]:
    """The submitter's values for the variables in `texts`. PBS_* there are an outer job's."""
    names = {name for text in texts for name in variable_names(text) if not name.startswith("PBS_")}
    return exported(handed, names)


def _script(path: str, handed: Handed) -> tuple[bytes, list[str]]:
    if handed.script is None:
        raise Refusal(
            Fault.BAD_PATH,
            f"script file '{shortened(path)}' cannot be loaded - {handed.script_error}",
        )
    script, notes = runnable(handed.script, path)
    return script, notes + check_interpreter(script, handed)


def _protect_script(path: str, draft: PbsDraft) -> None:
    for setting in filter(None, map(draft.last, (Key.OUTPUT, Key.ERROR))):
        if path and posixpath.normpath(setting.value) == posixpath.normpath(path):
            raise Origin(setting.source, setting.line).refusal(
                Fault.BAD_PATH, "The job's output would overwrite its script. Name another file."
            )


def _is_script(word: str, handed: Handed) -> bool:
    """In Torque, `--` only ends the options, so a lone word after it may be a job's script."""
    if handed.script is None or b"\0" in handed.script[:80]:
        return False
    return "/" not in word or flavour_of(handed.script) is not None


def _command_script(command: list[str], submitter: Submitter) -> bytes:
    if not command:
        return INTERACTIVE_SCRIPT
    program = from_folder(command[0], submitter) if "/" in command[0] else command[0]
    return os.fsencode(f"#!/bin/sh\nexec {shlex.join([program, *command[1:]])}\n")


def _name(command: list[str]) -> str:
    return tidy_name(posixpath.basename(command[0]))


def _make_interactive(options: list[Option], command: list[str], draft: PbsDraft) -> None:
    asked = last(options, "I")
    assert asked
    if command or draft.last(Key.ARRAY):
        raise asked.origin.refusal(
            Fault.USAGE, "-I gives you one shell to type in, so it takes no array and no command."
        )
    draft.set(Key.RERUN, "no", asked)


def _script_operand(operands: list[str], command: list[str], *, interactive: bool) -> str | None:
    """The file to read, or - for stdin; None if there is certainly no script."""
    if command and not operands:
        return command[0] if len(command) == 1 else None
    operands = [*operands, *command]
    if len(operands) < 2:
        return operands[0] if operands else None if interactive else "-"
    problem = f"Only one script can be submitted, but there is also '{shortened(operands[1])}'."
    if "=" in operands[0]:
        advice = "Join the items of -l and -v with commas and no spaces: -v A=1,B=2"
    else:
        fixed = shlex.join(["qsub", "-F", shlex.join(operands[1:]), operands[0]])
        advice = f"Arguments for the script go in -F:\n    {shortened(fixed)}"
    raise Refusal(Fault.USAGE, f"{problem} {advice}")


def _script_arguments(option: Option | None) -> list[str]:
    if option is None:
        return []
    if "\0" in option.value:
        raise option.origin.refusal(Fault.USAGE, "An argument cannot hold a zero byte.")
    try:
        return shlex.split(option.value)
    except ValueError:
        raise option.origin.refusal(
            Fault.USAGE, "-F is split as by a shell, and it ends in an open quote or a backslash."
        ) from None
