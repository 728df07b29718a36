"""Turns a launch order into a command: the interpreter, the login shell and the environment."""

import marshal
import os
import sys
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from qdeck_daemon.agent.launcher import after_profile
from qdeck_daemon.agent.launcher.accounts import Account
from qdeck_daemon.agent.launcher.endings import LaunchError
from qdeck_daemon.agent.launcher.files import JobFiles, write_private
from qdeck_daemon.agent.launcher.processes import read_limits
from qdeck_protocol.agents import Launch
from qdeck_protocol.runs import Setup

_C_SHELLS = {"csh", "tcsh", "bsd-csh"}
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "zsh", "fish", *_C_SHELLS}
_NO_LOGIN = {"nologin", "false"}
# The paths travel in variables because the shells agree on little else about quoting.
_HAND_OVER = 'exec "$QDECK_PYTHON" -I -S "$QDECK_AFTER_PROFILE" "$QDECK_HANDOVER"'
# A C shell cannot be a login shell and take a command, so it is told what a login reads.
_C_LOGIN = "if ( -r /etc/csh.login ) source /etc/csh.login\nif ( -r ~/.login ) source ~/.login\n"
_OWN_LIMITS = read_limits(Path("/proc/self/limits").read_text())


class Recipe(Struct, gc=False):
    command: list[str]
    environment: dict[str, str]
    folder: str
    output: str
    error: str
    input: str
    append: bool
    umask: int
    first_to_go: bool  # If the machine runs out of memory.
    setup: Setup
    handover: str = ""  # With a login shell: the file that `after_profile` reads.


def choose_interpreter(
    script: bytes, asked_shell: str, own_shell: str, shell_wins: bool = False
) -> tuple[list[str], str]:
    """The words that go before the script's path, and why.

    A `#!` line is split as the kernel does it, into a program and at most one argument. It is
    not left to the kernel, because the spool may be on a mount that forbids execution.
    """
    if shell_wins and asked_shell:
        return [asked_shell], "the shell asked for, which wins over a #! line"
    first_line = script[:4096].removeprefix(BOM_UTF8).partition(b"\n")[0]
    if first_line.startswith(b"#!") and (words := first_line[2:].strip().split(None, 1)):
        return [os.fsdecode(word) for word in words], "the script's #! line"
    if asked_shell:
        return [asked_shell], "the shell asked for, as the script has no #! line"
    if os.path.basename(own_shell) in _NO_LOGIN:
        return ["/bin/sh"], "the script has no #! line and the user has no shell on this node"
    return [own_shell], "the user's own shell, as the script has no #! line"


def prepare(launch: Launch, account: Account, files: JobFiles) -> Recipe:
    """Writes the files that the job needs, and so may raise `OSError`."""
    number = launch.key.number
    words, reason = choose_interpreter(
        launch.script, launch.shell, account.shell, launch.shell_wins
    )
    script = files.provide(number, launch.script, "SC", 0o500)
    paths = {
        name: files.provide(number, os.fsencode(content), "txt", 0o400)
        for name, content in launch.files.items()
    }
    environment = account.variables | launch.variables | paths
    added = {name: text for name, text in account.variables.items() if name not in launch.variables}
    folder = os.path.join(account.home, launch.folder) if launch.folder else account.home
    recipe = Recipe(
        command=[*words, script, *launch.arguments],
        environment=environment,
        folder=folder,
        output=launch.output,
        error=launch.error,
        input=launch.input,
        append=launch.append or launch.key.attempt > 1,
        umask=launch.umask,
        first_to_go=not launch.memory,
        setup=Setup(" ".join(words), reason, "", folder, 0, _OWN_LIMITS, added | paths),
    )
    if launch.login_shell:
        shells = launch.shell, account.shell, "/bin/sh"
        shell = next(shell for shell in shells if os.path.basename(shell) in _SHELLS)
        _put_login_first(recipe, shell, launch.variables | paths, files.new_path(number, "login"))
    return recipe


def _put_login_first(recipe: Recipe, shell: str, winners: dict[str, str], path: str) -> None:
    command = [os.fsencode(word) for word in recipe.command]
    variables = {os.fsencode(name): os.fsencode(text) for name, text in winners.items()}
    write_private(
        path, marshal.dumps((command, variables, os.fsencode(recipe.folder), recipe.umask))
    )
    recipe.handover = path
    recipe.setup = replace(recipe.setup, login_shell=shell)
    recipe.environment |= {
        "QDECK_PYTHON": sys.executable,
        "QDECK_AFTER_PROFILE": after_profile.__file__,
        "QDECK_HANDOVER": path,
    }
    if os.path.basename(shell) in _C_SHELLS:
        recipe.command = [shell, "-c", _C_LOGIN + _HAND_OVER]
    else:
        recipe.command = [shell, "-l", "-c", _HAND_OVER]


def setup_after_profile(handover: str, setup: Setup, asked: dict[str, str]) -> Setup | None:
    """What the script really got, or None if the profile has not finished.

    Raises `LaunchError` if the script could not be started after it.
    """
    try:
        raw, limits, step, errno = marshal.loads(Path(handover + after_profile.SEEN).read_bytes())
    except (OSError, EOFError, ValueError, TypeError):
        return None
    if step == "folder":
        raise LaunchError.of_folder(setup.folder, errno)
    if step:
        raise LaunchError.of_program(os.fsdecode(step), errno)
    seen = {os.fsdecode(name): os.fsdecode(text) for name, text in raw.items()}
    return replace(
        setup,
        limits=read_limits(limits),
        variables_set={name: text for name, text in seen.items() if asked.get(name) != text},
        variables_unset=tuple(name for name in asked if name not in seen),
    )


def discard_handover(handover: str) -> None:
    for path in handover, handover + after_profile.SEEN:
        with suppress(OSError):
            os.unlink(path)
