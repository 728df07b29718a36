"""The `qdeck` command: its subcommands, and how each of them ends."""

import gc
import io
import signal
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from qdeck_console.cli import (
    accounting,
    acting,
    admin,
    admin_nodes,
    autostart,
    cluster,
    comparing,
    demo,
    flavours,
    following,
    inspecting,
    listing,
    policy,
    remote,
    replay,
    shell,
    submitting,
    waiting,
)
from qdeck_console.cli.mending import mend_scripts
from qdeck_console.cli.output import has_terminal, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.cli.subcommands import Subcommands, add
from qdeck_console.exit_status import ExitStatus
from qdeck_protocol.calls import QueueVerb
from qdeck_protocol.home import find_home
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable
lazy from qdeck_console.tui.app import run_console

# Words that begin with a dash are arguments here: qsub's options, and negated search words.
_DASHED_WORDS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

app = typer.Typer(
    cls=Subcommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
queue = typer.Typer(help="Stop, start, close or open queues.", no_args_is_help=True)
node = typer.Typer(help="Add, drain, resume or remove nodes.", no_args_is_help=True)


add(app, submitting.run, allow_interspersed_args=False)
add(app, listing.jobs, listing.history, inspecting.check, **_DASHED_WORDS)
add(app, inspecting.why, inspecting.show, comparing.diff, following.logs, waiting.wait)
add(app, acting.hold, acting.release, acting.cancel, acting.alter, submitting.retry)
add(app, listing.queues, listing.nodes, demo.demo, cluster.up, cluster.down, cluster.status)
add(app, shell.shell)
add(app, submitting.submit, **_DASHED_WORDS)
add(app, policy.suspend, policy.resume, policy.requeue)
add(app, accounting.gaps, accounting.shares, accounting.report)
add(app, policy.start, policy.pause, policy.reserve, policy.reservations, policy.unreserve)
add(app, replay.replay, flavours.env)
add(app, admin.restart, admin.reload, admin.doctor, admin.backup, admin.audit, admin.units)
add(app, admin_nodes.join)
app.command(hidden=True)(remote.whereabouts)
add(queue, *map(policy.queue_command, QueueVerb))
add(node, acting.drain, acting.resume, admin_nodes.add, admin_nodes.invite)
add(node, admin_nodes.members, admin_nodes.remove, admin_nodes.dead)
app.add_typer(queue, name="queue")
app.add_typer(node, name="node")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"qdeck {version('qdeck')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def console(
    context: typer.Context,
    host: remote.Host = "",
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """A batch scheduler that explains itself.

    With no command, opens the console, starting a personal cluster if there is none.
    New here? Try: qdeck demo
    """
    remote.work_on(host, context)
    if context.invoked_subcommand:
        return
    autostart.ensure_cluster()
    if has_terminal():
        run_console(find_home())
    else:
        with_cluster(listing.print_snapshot)


def main() -> None:
    mend_scripts()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="qdeck")
        finally:
            # The last of the output may find its reader gone: end as other commands do.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            sys.stdout.flush()
            gc.freeze()  # Python would look through all that was imported before it ends.
    except Refusal as refusal:
        warn(refusal.text)
        unreachable = refusal.fault is Fault.UNREACHABLE
        sys.exit(ExitStatus.UNREACHABLE if unreachable else ExitStatus.REFUSED)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        print(printable(f"qdeck cannot go on: {error.strerror or error}{where}."), file=sys.stderr)
        sys.exit(ExitStatus.REFUSED)
