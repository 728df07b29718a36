"""The `qdeck` command: its subcommands, and how each of them ends."""

import gc
import io
import signal
import sys

import click

from qdeck_console.cli import remote
from qdeck_console.cli.completion import completion_script, install_completion, prepare_completion
from qdeck_console.cli.mending import mend_scripts
from qdeck_console.cli.options import flag
from qdeck_console.cli.output import has_terminal, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.cli.subcommands import Subcommands
from qdeck_console.exit_status import ExitStatus
from qdeck_protocol.home import find_home
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable
lazy from qdeck_console.cli.autostart import ensure_cluster
lazy from qdeck_console.cli.listing import print_snapshot
lazy from qdeck_console.tui.app import run_console


@click.group(
    cls=Subcommands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@remote.HOST
@click.version_option(package_name="qdeck", message="qdeck %(version)s", help="Print the version.")
@flag("--install-completion", "install", help_text="Add completion to the current shell.")
@flag("--show-completion", "show", help_text="Print the script that it would install.")
@click.pass_context
def app(context: click.Context, host: str, install: bool, show: bool) -> None:
    """A batch scheduler that explains itself.

    With no command, opens the console, starting a personal cluster if there is none.
    New here? Try: qdeck demo
    """
    if install or show:
        install_completion(app) if install else print(completion_script(app))
        context.exit()
    remote.work_on(host, context)
    if context.invoked_subcommand:
        return
    ensure_cluster()
    if has_terminal():
        run_console(find_home())
    else:
        with_cluster(print_snapshot)


def main() -> None:
    mend_scripts()
    prepare_completion()
    sys.stdout = sys.stdout or io.StringIO()  # It was closed.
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
