"""Starting a cluster for a command that needs one, or showing the site's Slurm instead."""

import asyncio
import os
import pwd
import shutil
import socket
from pathlib import Path

from qdeck_console.cli.output import warn
from qdeck_console.cli.session import ask
from qdeck_protocol import home as homes
from qdeck_protocol.calls import GetStatus
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.systemd import managing_user
lazy from qdeck_console.lifecycle.processes import Daemon, prepare_home
lazy from qdeck_console.lifecycle.starting import bring_up
lazy from qdeck_console.lifecycle.units import is_in_charge

_LINGERERS = "/var/lib/systemd/linger"
_WAYS_OUT = (
    "To run jobs on this machine all the same: qdeck up\n"
    "To look around in a throw-away cluster: qdeck demo"
)


def ensure_cluster() -> None:
    """Start a personal cluster if none answers, unless the site has a scheduler of its own."""
    home = homes.find_home()
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            homes.connect(probe, home)
    except BlockingIOError:
        return
    except PermissionError as error:
        raise Refusal(Fault.NOT_ALLOWED, homes.why_unreachable(home, error)) from None
    except OSError:
        _start_unasked(Path(home))


def _start_unasked(home: Path) -> None:
    is_new = not homes.is_set_up(str(home))
    if homes.is_shared(str(home)) or (home / homes.MEMBERSHIP_FILE).exists():
        raise Refusal(Fault.UNREACHABLE, homes.why_unreachable(str(home), FileNotFoundError()))
    if os.path.exists(home / homes.SLURM_FILE) or (
        is_new and all(map(shutil.which, ("squeue", "sbatch")))
    ):
        try:
            warn(show_slurm(home))
        except Refusal as refusal:
            raise Refusal(refusal.fault, refusal.text + f"\n{_WAYS_OUT}" * is_new) from None
        return
    if is_new and (other := _other_scheduler()):
        raise Refusal(
            Fault.UNREACHABLE,
            f"No qdeck cluster was started, because this machine has another scheduler ({other}) "
            f"and may be a login node that is not meant for computing.\n{_WAYS_OUT}",
        )
    if asyncio.run(bring_up(home)):
        warn("Started your personal cluster on this machine. Stop it with: qdeck down")
        warn_if_tied_to_login(home)


def warn_if_tied_to_login(home: Path) -> None:
    """After this command has started some of the cluster."""
    server = Daemon.server(home)
    if (uid := managing_user()) is None or is_in_charge(server.unit, server.command):
        return
    if not Path(_LINGERERS, user := pwd.getpwuid(uid).pw_name).exists():
        warn(
            "systemd will stop this cluster when you log out of your last session. "
            f"To keep it running: loginctl enable-linger {user}"
        )


def show_slurm(home: Path) -> str:
    marker = home / homes.SLURM_FILE
    if (is_new := not marker.exists()) and homes.is_set_up(str(home)):
        raise Refusal(
            Fault.WRONG_STATE,
            f"{home} holds a cluster of qdeck's own. To show Slurm, set QDECK_HOME to another "
            "folder.",
        )
    prepare_home(home)
    marker.touch()
    try:
        asyncio.run(bring_up(home))
    except Refusal:
        if is_new:
            marker.unlink(missing_ok=True)
        raise
    return f"Showing the Slurm cluster {ask(GetStatus()).name}."


def _other_scheduler() -> Path | None:
    found = (Path(folder, name) for folder in os.get_exec_path() for name in ("qsub", "sbatch"))
    runnable = (path for path in found if os.path.isfile(path) and os.access(path, os.X_OK))
    return next((path for path in runnable if not _is_ours(path)), None)


def _is_ours(command: Path) -> bool:
    """Ours lies beside a `qdeck`, whichever installation or version manager put it there."""
    return command.name == "qsub" and command.resolve().with_name("qdeck").exists()
