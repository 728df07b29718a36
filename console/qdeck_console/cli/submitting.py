"""Subcommands that make jobs: `run`, `submit` and `retry`."""

import os
import shlex
import sys
from contextlib import suppress

from qdeck_console.changed_script import has_changed, read_changes, script_on_disk
from qdeck_console.cli import options
from qdeck_console.cli.autostart import ensure_cluster
from qdeck_console.cli.options import AS_JSON, JOB, argument, flag, text_option
from qdeck_console.cli.output import print_json, say, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.cli.sweeps import read_parameters
from qdeck_console.commands import command_submission, job_name
from qdeck_console.presenting import shell_id
from qdeck_console.reading import read_qsub
from qdeck_console.settings import dependency_settings, output_settings, settings_from
from qdeck_console.steady import SteadyClient, new_token
from qdeck_console.workplace import workplace
from qdeck_protocol.calls import GetJob, GetRow, Retry, Submit, Submitted
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import count


@argument("command", "-- COMMAND...")
@options.ALTERABLE
@flag("--exclusive", help_text="Whole nodes, shared with no other job.")
@text_option("--account", "NAME", "The account to count it against.")
@flag("--hold", help_text="Do not start until released.")
@text_option("--output", "PATH", "A file for output and errors, or a folder for both.")
@text_option("--error", "PATH", "A separate file or folder for errors.")
@text_option("--each", "FILE", "Run once for each line of FILE (- for stdin), put in place of {}.")
@text_option("--array", "RANGE", "Run once for each of 1-100, given as QDECK_TASK.")
@AS_JSON
def run(
    command: list[str],
    exclusive: bool,
    after: list[str],
    hold: bool,
    output: str | None,
    error: str | None,
    each: str | None,
    as_json: bool,
    **asked: str | None,
) -> None:
    """Queue a command, to run in this folder and environment.

    \b
    qdeck run --cores 4 --memory 8gb -- python train.py
    qdeck run --each samples.txt --throttle 8 -- gzip -k {}
    """
    if each is not None and asked["array"] is not None:
        raise Refusal(
            Fault.USAGE, "--each and --array both say which tasks to make. Give only one."
        )
    parameters = None if each is None else read_parameters(each)
    asked |= {"exclusive": "yes" if exclusive else None, "hold": "yes" if hold else None}
    settings = settings_from(**asked) + dependency_settings(after)
    ensure_cluster()
    logs = ""
    if parameters:
        logs = output = os.path.join(
            output or f"{job_name([name] if (name := asked['name']) else command)}-logs", ""
        )
    made = bool(logs) and _make_folder(logs)
    try:
        settings += output_settings(os.curdir, output, error)
        submission = command_submission(command, settings, parameters)
        submission.command_line = shlex.join(["qdeck", *sys.argv[1:]])
        _send(Submit(submission, new_token()), as_json, logs)
    except Refusal as refusal:
        if made and refusal.fault is not Fault.UNREACHABLE:
            with suppress(OSError):
                workplace().remove_folder(workplace().absolute(logs))
        raise


def _make_folder(path: str) -> bool:
    place = workplace()
    if place.is_folder(place.absolute(path)):
        return False
    try:
        place.make_folder(place.absolute(path))
    except OSError as error:
        raise Refusal(
            Fault.BAD_PATH,
            f"The folder for the logs, {path}, cannot be made: {error.strerror}. "
            "Name another with --output.",
        ) from None
    return True


@argument("arguments", "[QSUB ARGUMENT]...")
@AS_JSON
def submit(arguments: list[str], as_json: bool) -> None:
    """Submit a script as qsub would. With --host, it is sent from this machine.

    \b
    qdeck --host ann@head submit -l nodes=1:ppn=4 align.pbs
    """

    async def submitting(client: SteadyClient) -> Submitted:
        submission = await read_qsub(client, arguments)
        return await client.call(Submit(submission, new_token()))

    submitted = with_cluster(submitting)
    if as_json:
        print_json(submitted)
        return
    print(submitted.job)
    _warn_of_notes(submitted)


@JOB
@flag("--failed", help_text="Of an array, only the tasks that did not succeed.")
@options.RESOURCES
@flag("--as-submitted", help_text="The stored script, even if its file has changed.")
@AS_JSON
def retry(job: str, failed: bool, as_submitted: bool, as_json: bool, **asked: str | None) -> None:
    """Submit a job again, with a changed request if wanted.

    If its script's file has been edited since, the new version is used.
    """
    call = Retry(job, new_token(), settings_from(**asked), failed_only=failed)
    edited = "" if as_submitted else with_cluster(lambda client: _take_edits(client, call))
    _send(call, as_json)
    if edited:
        warn(f"{edited} has been edited, and the new version was submitted.")


async def _take_edits(client: SteadyClient, call: Retry) -> str:
    """Give the script's path, if it has changed."""
    original = (await client.call(GetJob(call.job))).submission
    if not original or not has_changed(original, script := script_on_disk(original)):
        return ""
    call.script, directives = await read_changes(client, original, script, "qdeck retry")
    call.settings = directives + call.settings
    return original.script_path


def _send(call: Submit | Retry, as_json: bool, logs: str = "") -> None:
    """A person is told what happens next; a script gets the id alone."""

    async def sending(client: SteadyClient) -> None:
        submitted = await client.call(call)
        if as_json:
            print_json(submitted)
            return
        if sys.stdout.isatty():
            await _tell(client, submitted, logs)
        else:
            print(submitted.job)
        _warn_of_notes(submitted)

    with_cluster(sending)


def _warn_of_notes(submitted: Submitted) -> None:
    """On a terminal only, because workflow tools reject extra output."""
    if sys.stderr.isatty():
        warn(*(f"Note: {note}" for note in submitted.notes))


async def _tell(client: SteadyClient, submitted: Submitted, logs: str) -> None:
    number = shell_id(submitted.job)
    try:
        row = await client.call(GetRow(submitted.job))
    except Refusal:
        say(f"Job {submitted.job} is submitted.")
        return
    if row.tasks:
        where = f", with logs in {logs}" if logs else ""
        say(f"Array {row.id} ({row.name}) is submitted: {count(row.tasks.total, 'task')}{where}.")
        say(f"Watch it with: qdeck wait {number}")
    elif row.started is None:
        say(f"Job {row.id} ({row.name}) is {row.state}: {row.reason}.")
        say(f"Learn more with: qdeck why {number}")
    else:
        say(f"Job {row.id} ({row.name}) has started.")
        say(f"Follow its output with: qdeck logs -f {number}")
