"""`qdeck env`: switch a shell between the PBS and Grid Engine flavours of the q-commands.

A wheel cannot install a second folder of commands, so that folder is written here, for the
Python that runs qdeck.
"""

import hashlib
import os
import shlex
import sys
from enum import StrEnum
from pathlib import Path

import click

from qdeck_console.cli.completion import calling_shell
from qdeck_console.cli.mending import script_start, write_script
from qdeck_console.cli.options import argument, text_option
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable

GRID_ENGINE_COMMANDS = (
    "qacct", "qalter", "qconf", "qdel", "qhold", "qhost", "qlogin", "qmod", "qresub", "qrls",
    "qrsh", "qstat", "qsub",
)  # fmt: skip
_MARK = ".qdeck-gridengine"
# Inside a job, qrsh -inherit runs a command on another of its nodes.
_INHERIT = """import sys

if "-inherit" in sys.argv[1:]:
    from qdeck_console.reach.parallel import rsh

    sys.exit(rsh(sys.argv[1:]))

"""


class Flavour(StrEnum):
    GRIDENGINE = "gridengine"
    PBS = "pbs"


class Shell(StrEnum):
    SH = "sh"
    CSH = "csh"
    FISH = "fish"


@argument("flavour", "gridengine|pbs", type=click.Choice(Flavour, case_sensitive=False))
@click.option(
    "--shell",
    type=click.Choice(Shell, case_sensitive=False),
    help="Whose syntax to print. Default: the calling shell's.",
)
@text_option(
    "--folder",
    "PATH",
    "Where to write the commands. Default: under ~/.local/share/qdeck.",
    type=Path,
)
def env(flavour: Flavour, shell: Shell | None, folder: Path | None) -> None:
    """Print shell lines that switch qsub and the rest to Grid Engine's, or back.

    Use it as: eval "$(qdeck env gridengine)"
    """
    shell = shell or _calling_shell()
    path = [each for each in os.get_exec_path() if not os.path.exists(Path(each).parent / _MARK)]
    variables: dict[str, str | None] = {}
    if flavour is Flavour.GRIDENGINE:
        root = Path(os.path.abspath(folder or _default_root()))
        write_commands(root)
        path.insert(0, str(root / "bin"))
        variables = {"SGE_ROOT": str(root), "SGE_CELL": "default"}
    elif os.path.exists(Path(os.environ.get("SGE_ROOT", os.devnull)) / _MARK):
        variables = {"SGE_ROOT": None, "SGE_CELL": None}
    variables["PATH"] = os.pathsep.join(path)
    lines = [_assignment(shell, name, value) for name, value in variables.items()]
    sys.stdout.buffer.write(os.fsencode("".join(f"{line};\n" for line in lines)))
    if sys.stdout.isatty():
        how = {Shell.SH: 'eval "$({})"', Shell.CSH: 'eval "`{}`"', Shell.FISH: "{} | source"}
        sys.stdout.flush()
        print(f"# To apply these lines: {how[shell].format(f'qdeck env {flavour}')}")


def write_commands(root: Path) -> None:
    """Laid out as a Grid Engine installation, whose settings.sh old scripts read."""
    if os.pathsep in str(root) or not str(root).isprintable():
        raise Refusal(
            Fault.BAD_PATH, f"{printable(str(root))} cannot go on PATH. Choose another: --folder"
        )
    if root.is_dir() and not (root / _MARK).exists() and any(root.iterdir()):
        raise Refusal(Fault.BAD_PATH, f"{root} holds other files. Choose a new or empty folder.")
    root.mkdir(parents=True, exist_ok=True)
    if not (root / _MARK).exists():
        (root / _MARK).touch()
    for name in GRID_ENGINE_COMMANDS:
        write_script(root / "bin" / name, _script(name, Flavour.GRIDENGINE), 0o755)
    write_script(root / "bin" / "qsub-pbs", _script("qsub", Flavour.PBS), 0o755)
    for shell in Shell.SH, Shell.CSH:
        lines = [
            _assignment(shell, "SGE_ROOT", str(root)),
            _assignment(shell, "SGE_CELL", "default"),
            _assignment(shell, "PATH", f"{root / 'bin'}:") + '"$PATH"',
        ]
        settings = os.fsencode("\n".join([*lines, ""]))
        write_script(root / "default" / "common" / f"settings.{shell}", settings, 0o644)


def _default_root() -> Path:
    """One for each installation of qdeck."""
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(
        data, "qdeck", f"gridengine-{hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:8]}"
    )


def _script(command: str, flavour: Flavour) -> bytes:
    body = f'from qdeck_console.relay import main\n\nmain("{command}", "{flavour}")\n'
    return script_start() + (_INHERIT + body if command == "qrsh" else body).encode()


def _calling_shell() -> Shell:
    name = calling_shell()
    return next((each for each in (Shell.CSH, Shell.FISH) if name.endswith(each)), Shell.SH)


def _assignment(shell: Shell, name: str, value: str | None) -> str:
    if value is None:
        return f"{ {Shell.SH: 'unset', Shell.CSH: 'unsetenv', Shell.FISH: 'set -e'}[shell] } {name}"
    quoted = shlex.quote(value)
    if shell is Shell.CSH:
        return f"setenv {name} " + quoted.replace("!", "\\!")
    if shell is Shell.FISH:
        return f"set -gx {name} " + quoted.replace("\\", "\\\\")
    return f"export {name}={quoted}"
