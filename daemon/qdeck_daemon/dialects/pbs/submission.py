"""From qsub's arguments and the script's directives to a `Submission`, without I/O."""

import posixpath
import shlex

from qdeck_daemon.dialects.asking import need
from qdeck_daemon.dialects.options import Option, check_count, read_arguments
from qdeck_daemon.dialects.pbs import passing
from qdeck_daemon.dialects.pbs.directives import PREFIX, read_header
from qdeck_daemon.dialects.pbs.draft import Draft
from qdeck_daemon.dialects.pbs.places import add_places
from qdeck_daemon.dialects.pbs.settings import add_settings
from qdeck_daemon.dialects.pbs.syntax import directive_options, syntax_of
from qdeck_daemon.dialects.scripts import runnable
from qdeck_daemon.dialects.words import split_words, variable_names
from qdeck_protocol.commands import Handed
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submission, Submitter
from qdeck_protocol.spelling import shortened

_QSUB = syntax_of("qsub")


class Qsub(Record):
    submission: Submission
    quiet: bool


def read_submission(arguments: list[str], submitter: Submitter, handed: Handed) -> Qsub:
    """Raises `Lacking` until `handed` holds all that is needed, and `Refusal` for a mistake."""
    typed, operands = read_arguments(_QSUB, arguments)
    add_settings(typed, Draft())  # Refuse a wrong option before waiting for stdin.
    path = _script_operand(operands)
    check_working_folder(submitter)
    need(
        handed,
        script=path,
        environment=_last("V", typed) is not None,
        variables=passing.copied_names(typed),
        paths=[submitter.folder],
    )
    if handed.script is None:
        raise Refusal(
            Fault.BAD_PATH,
            f"script file '{shortened(path)}' cannot be loaded - {handed.script_error}",
        )
    name = "The script on standard input" if path == "-" else f"'{shortened(path)}'"
    script, notes = runnable(handed.script, name)
    prefix = _last("C", typed)
    header = read_header(script, prefix.value if prefix else PREFIX)
    draft = Draft(notes=notes + header.notes)

    texts = [each.text for each in header.directives] + path_texts(typed)
    values = variable_values(texts, handed) | passing.assigned(typed)
    options = []
    for each in header.directives:
        words = split_words(each.text, each.origin, values, draft.notes)
        options += directive_options(words, each.origin, draft.notes)
        check_count(len(options) + len(typed))
    if late_prefix := _last("C", options):
        draft.note("-C has an effect only on the command line.", late_prefix)
    options += typed

    add_settings(options, draft)
    everything = _last("V", options) is not None
    need(handed, environment=everything, variables=passing.copied_names(options))
    folder = add_places(options, submitter, passing.assigned(options) | values, handed, draft)
    variables = passing.passed_variables(options, handed, draft)
    submission = Submission(
        settings=draft.settings,
        script=header.script,
        submitter=Submitter(submitter.host, folder, submitter.variables),
        script_path=""
        if path == "-"
        else posixpath.join(submitter.folder, path.removeprefix("./")),
        arguments=_script_arguments(_last("F", options)),
        variables=variables,
        notes=draft.notes,
        command_line=shlex.join(["qsub", *arguments]),
    )
    return Qsub(submission, _last("z", options) is not None)


def check_working_folder(submitter: Submitter) -> None:
    if not submitter.folder:
        raise Refusal(
            Fault.BAD_PATH, "The current folder has been deleted. Change to one that exists."
        )


def path_texts(options: list[Option]) -> list[str]:
    return [option.value for option in options if option.letter in "oedw"]


def variable_values(texts: list[str], handed: Handed) -> dict[str, str]:
    """The submitter's values for the variables in `texts`. PBS_* there are an outer job's."""
    names = {name for text in texts for name in variable_names(text) if not name.startswith("PBS_")}
    need(handed, variables=names)
    return {name: value for name in names if (value := handed.variables[name]) is not None}


def _last(letter: str, options: list[Option]) -> Option | None:
    return next((option for option in reversed(options) if option.letter == letter), None)


def _script_operand(operands: list[str]) -> str:
    if len(operands) < 2:
        return operands[0] if operands else "-"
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
