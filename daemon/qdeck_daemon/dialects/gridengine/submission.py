"""From qsub's arguments and the script's directives to a `Submission`, without I/O."""

import os
import posixpath
import shlex

from msgspec.structs import replace

from qdeck_daemon.dialects import passing
from qdeck_daemon.dialects.asking import need
from qdeck_daemon.dialects.draft import Draft
from qdeck_daemon.dialects.foreign import check_directives
from qdeck_daemon.dialects.gridengine import sources
from qdeck_daemon.dialects.gridengine.holding import add_holds
from qdeck_daemon.dialects.gridengine.launching import without_outer_job
from qdeck_daemon.dialects.gridengine.places import add_places
from qdeck_daemon.dialects.gridengine.placing import asked_slots, placements
from qdeck_daemon.dialects.gridengine.settings import DEFAULT, DEFAULTS, add_settings
from qdeck_daemon.dialects.gridengine.syntax import is_yes, read_arguments
from qdeck_daemon.dialects.interpreters import check_interpreter
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.paths import check_working_folder, from_folder
from qdeck_daemon.dialects.scripts import runnable
from qdeck_protocol.commands import Handed
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from qdeck_protocol.spelling import shortened

_NOT_INTERACTIVE = ("t", "tc", "b", "shell", "sync", "r", "o", "e", "i", "j", "terse")


class Qsub(Record):
    submission: Submission
    options: list[Option]  # From every source, weakest first.


def read_submission(arguments: list[str], submitter: Submitter, handed: Handed) -> Qsub:
    """The whole submission, as far as it can be settled without looking at the cluster."""
    read, holds = read_unplaced(arguments, submitter, handed), Draft()
    add_holds(read.options, None, holds)
    placement = placements(read.options, [])[0](0)
    return Qsub(with_drafts(read.submission, holds, placement), read.options)


def with_drafts(submission: Submission, *drafts: Draft) -> Submission:
    return replace(
        submission,
        settings=submission.settings + [each for draft in drafts for each in draft.settings],
        notes=submission.notes + [each for draft in drafts for each in draft.notes],
    )


def read_unplaced(
    arguments: list[str], submitter: Submitter, handed: Handed, command: str = "qsub"
) -> Qsub:
    """All but slots, queue and dependencies. Raises `Lacking` until `handed` holds enough."""
    typed, operands = read_arguments(replace(sources.QSUB, command=command), arguments)
    add_settings(typed, Draft())  # Refuse a wrong option before waiting for stdin.
    check_working_folder(submitter)
    draft = Draft(settings=list(DEFAULTS), utc_offset=submitter.utc_offset)
    files = sources.defaults_files(submitter)
    need(handed, files=files)
    defaults = [sources.file_options(path, handed, draft.notes) for path in files]
    typed = sources.with_option_files(typed, submitter.folder, handed, draft.notes)
    options, path = sources.in_force(*defaults, typed), ""
    if command != "qsub":
        script, name = _interactive(command, typed, operands), command.upper()
        options = [each for each in options if each.letter not in _NOT_INTERACTIVE]
    elif is_yes(last(options, "b")):
        script, name = _command(operands, options), posixpath.basename(operands[0].split()[0])
    else:
        path = operands[0] if operands else "-"
        script, directives = _script(path, last(options, "C"), handed, draft.notes)
        directives = sources.with_option_files(directives, submitter.folder, handed, draft.notes)
        options, name = sources.in_force(*defaults, directives, typed), ""
        for option in (each for each in directives if each.letter in ("b", "C")):
            draft.note(f"-{option.letter} has an effect only on the command line.", option)
        if not last(options, "S"):
            draft.notes += check_interpreter(script, handed)
    if name:
        draft.settings.append(Setting(Key.NAME, name[:200], DEFAULT))
    extras = add_settings(options, draft)
    need(handed, environment=bool(last(options, "V")), variables=passing.copied_names(options))
    if input_file := add_places(options, submitter, handed, draft):
        extras["input"] = input_file
    if (slots := asked_slots(options)) and slots[-1].environment.name:
        extras["pe"] = slots[-1].environment.name
    if not path:
        extras["command"] = operands[0] if operands else name
    if name and script.startswith(b"#!/bin/sh\nexec "):
        extras["no_shell"] = "yes"
    inherited = without_outer_job(handed.environment or {})
    submission = Submission(
        settings=draft.settings,
        script=script,
        submitter=submitter,
        script_path="" if path in ("", "-") else from_folder(path, submitter),
        arguments=operands[1:] if path else [],
        variables=passing.passed_variables(options, inherited, handed, draft),
        notes=draft.notes,
        command_line=shlex.join([command, *arguments]),
        flavour="gridengine",
        extras=extras,
    )
    return Qsub(submission, options)


def _script(
    path: str, prefix: Option | None, handed: Handed, notes: list[str]
) -> tuple[bytes, list[Option]]:
    need(handed, script=path)
    if handed.script is None:
        raise Refusal(
            Fault.BAD_PATH,
            f"The script '{shortened(path)}' cannot be read: {handed.script_error}. "
            "To run a command in place of a script, put -b y before it.",
        )
    script, repairs = runnable(handed.script, path, "qsub -b y")
    notes += repairs
    if prefix is None:
        notes += check_directives(script, "gridengine")
    elif not prefix.value:
        return script, []
    return script, sources.directive_options(
        script, prefix.value if prefix else sources.PREFIX, notes
    )


def _command(words: list[str], options: list[Option]) -> bytes:
    """As in Grid Engine, a shell reads the words anew unless -shell n is given."""
    if not words or not words[0].strip():
        raise Refusal(Fault.USAGE, "-b y needs a command to run, as in: qsub -b y hostname")
    if (shell := last(options, "shell")) and not is_yes(shell):
        return os.fsencode(f"#!/bin/sh\nexec {shlex.join(words)}\n")
    return os.fsencode(" ".join(words) + "\n")


def _interactive(command: str, typed: list[Option], operands: list[str]) -> bytes:
    if operands:
        raise Refusal(
            Fault.USAGE,
            f"{command} opens a shell and takes no command. To run one and wait for its end: "
            f"qsub -sync y -cwd -b y {shortened(shlex.join(operands))}",
        )
    if option := last(typed, *_NOT_INTERACTIVE):
        raise option.origin.refusal(
            Fault.USAGE, f"-{option.letter} has no meaning for an interactive job. Leave it out."
        )
    return INTERACTIVE_SCRIPT
