"""Puts a login shell in front of a command, and learns afterwards what its profile did."""

import marshal
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from qdeck_daemon.agent.launcher import after_profile
from qdeck_daemon.agent.launcher.accounts import PATH
from qdeck_daemon.agent.launcher.endings import LaunchError, NodeFault
from qdeck_daemon.agent.launcher.files import JobFiles, is_public, write_private
from qdeck_daemon.agent.launcher.processes import read_limits
from qdeck_daemon.agent.launcher.recipe import Context, Recipe
from qdeck_protocol.runs import Setup
from qdeck_protocol.units import MIB

_C_SHELLS = {"csh", "tcsh", "bsd-csh"}
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "zsh", "fish", *_C_SHELLS}
# The paths travel in variables because the shells agree on little else about quoting.
_HAND_OVER = 'exec "$QDECK_PYTHON" -I -S "$QDECK_AFTER_PROFILE" "$QDECK_HANDOVER"'
# A C shell cannot be a login shell and take a command, so it is told what a login reads.
_C_LOGIN = "if ( -r /etc/csh.login ) source /etc/csh.login\nif ( -r ~/.login ) source ~/.login\n"
_AFTER_PROFILE = Path(after_profile.__file__).read_bytes()
_MARSHAL_VERSION = 4  # Any Python 3 that is still in use reads it.
_MOST_SEEN = 4 * MIB


def put_login_first(recipe: Recipe, context: Context, files: JobFiles) -> None:
    """Writes files, and so may raise `OSError`."""
    number, account = context.launch.key.number, context.account
    shells = context.launch.shell, account.shell, "/bin/sh"
    shell = next(shell for shell in shells if os.path.basename(shell) in _SHELLS)
    winners = context.variables | context.fixed
    orders = (
        [os.fsencode(word) for word in recipe.command],
        {os.fsencode(name): os.fsencode(text) for name, text in winners.items()},
        os.fsencode(recipe.folder),
        recipe.umask,
        os.fsencode(context.launch.path_first),
        os.fsencode(context.commands),
    )
    path = files.new_path(number, account.owner, "login")
    write_private(path, marshal.dumps(orders, _MARSHAL_VERSION), 0o400, account.owner)
    write_private(path + after_profile.SEEN, b"", 0o600, account.owner)
    recipe.handover, recipe.login_shell = path, shell
    recipe.environment |= {
        "QDECK_PYTHON": _public_python() if account.foreign else sys.executable,
        "QDECK_AFTER_PROFILE": files.provide(number, account.owner, _AFTER_PROFILE, "py", 0o400),
        "QDECK_HANDOVER": path,
    }
    if os.path.basename(shell) in _C_SHELLS:
        recipe.command = [shell, "-c", _C_LOGIN + _HAND_OVER]
    else:
        recipe.command = [shell, "-l", "-c", _HAND_OVER]


@cache
def _public_python() -> str:
    own, system = os.path.realpath(sys.executable), shutil.which("python3", path=PATH)
    for python in own, system, "/usr/libexec/platform-python":
        if python and is_public(python):
            return python
    raise NodeFault(
        f"a login profile needs a Python that every user can run, and {own} is not one; "
        "install python3 on this node"
    )


def setup_after_profile(handover: str, setup: Setup, asked: dict[str, str]) -> Setup | None:
    """What the script really got, or None if the profile has not finished.

    Raises `LaunchError` if the script could not be started after it. The job's user wrote the
    record and could hold a lease on it, so it is plain text and nothing waits for it.
    """
    try:
        with open(os.open(handover + after_profile.SEEN, os.O_NONBLOCK), "rb") as file:
            size = min(os.fstat(file.fileno()).st_size, _MOST_SEEN)
            step, errno, limits, *pairs, last = os.fsdecode(file.read(size)).split("\0")
        if last != after_profile.COMPLETE:
            return None
        if step:
            folder = f"enter the working folder {setup.folder}"
            what = folder if step == "folder" else f"start the interpreter {step[:4096]}"
            raise LaunchError.of(what, int(errno))
    except OSError, ValueError, OverflowError:
        return None
    seen = {name: text for name, _, text in (pair.partition("=") for pair in pairs)}
    return replace(
        setup,
        limits=read_limits(limits[:4096]),
        variables_set={name: text for name, text in seen.items() if asked.get(name) != text},
        variables_unset=tuple(name for name in asked if name not in seen),
    )


def discard_handover(handover: str) -> None:
    for path in handover, handover + after_profile.SEEN:
        with suppress(OSError):
            os.unlink(path)
