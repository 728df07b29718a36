"""`qdeck down`: stop every process of the cluster, whichever of them are still alive."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from qdeck_console.lifecycle.processes import Daemon, check_ownership, patiently, sole_control
from qdeck_console.lifecycle.starting import (
    bring_up,
    join_agents,
    offers_of,
    reach_server,
    refusal_of,
)
from qdeck_protocol.administration import Reload
from qdeck_protocol.agents import Leave
from qdeck_protocol.calls import ListNodes, Shutdown
from qdeck_protocol.client import Client
from qdeck_protocol.home import (
    SLURM_FILE,
    SOCKET_FILE,
    attach,
    is_set_up,
    state_folder,
    why_unreachable,
)
from qdeck_protocol.joining import Membership, read_membership
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Disconnected, frame

_AGENT, _LAUNCHER = "qdeck_daemon.agent", "qdeck_daemon.agent.launcher"
_SERVER, _SLURM = "qdeck_daemon.server", "qdeck_daemon.slurm"


async def take_down(home: Path, cancel: bool) -> bool:
    """Return once nothing of the cluster is left; False if it was down already."""
    if not home.exists():
        return False
    check_ownership(home)
    server = Daemon.server(home)
    if member := read_membership(str(home)):
        return await _stop_member(home, member, cancel)
    if not server.lock.exists():
        return False
    if (home / SLURM_FILE).exists():  # Slurm's jobs are not ours to stop.
        await _end(running := _processes(home, _SLURM))
        return bool(running)
    with sole_control(home):
        # A socket that is left over shows a crash, which jobs may have outlived.
        if not (home / SOCKET_FILE).exists() and not _processes(home, _SERVER, _AGENT, _LAUNCHER):
            return False
        if client := await _revived_server(home, server):
            async with client:
                await _shut_down(home, client, cancel)
        await _gone(_processes(home, _SERVER))
        await _end(_processes(home, _AGENT))
        await _end_launchers(home)
        (home / SOCKET_FILE).unlink(missing_ok=True)
    return True


async def restart_all(home: Path) -> list[str]:
    """Launchers, and so jobs, go on. Names what was started."""
    if not is_set_up(str(home)):
        raise Disconnected(why_unreachable(str(home), FileNotFoundError()))
    check_ownership(home)
    if Daemon.server(home).is_alive():
        await _check_settings(home)
    with sole_control(home):
        await _end(_processes(home, _SERVER, _SLURM, _AGENT))
    return await bring_up(home)


async def _check_settings(home: Path) -> None:
    """A server that is stopped could not start again with a mistake in them."""
    try:
        async with asyncio.timeout(10), await Client.connect(str(home)) as client:
            await client.call(Reload())
    except TimeoutError:
        pass  # A server that is stuck is a good reason to restart.
    except Refusal as refusal:
        if refusal.fault is Fault.BAD_SETTINGS:
            raise Refusal(refusal.fault, f"{refusal.text} Nothing was restarted.") from None


async def end_agents(home: Path) -> None:
    await _end(_processes(home, _AGENT))


async def _stop_member(home: Path, member: Membership, cancel: bool) -> bool:
    with sole_control(home):
        if had_jobs := has_jobs(home):
            await _check_may_stop_jobs(member, cancel)
        await _end(agents := _processes(home, _AGENT))
        await _end_launchers(home)
    return had_jobs or bool(agents)


async def _check_may_stop_jobs(member: Membership, cancel: bool) -> None:
    node, trouble = member.node, await refusal_of(member)
    if not trouble:
        raise Refusal(
            Fault.WRONG_STATE,
            f"Jobs are running on this node, and only the head can stop them. There, run qdeck "
            f"node drain {node} and wait for them, or cancel them: qdeck jobs node:{node}",
        )
    if not cancel:
        raise Refusal(
            Fault.WRONG_STATE,
            f"{trouble.text}\nJobs are running on this node, out of the head's reach. Wait for "
            "them, or stop them too with: qdeck down --cancel",
        )


async def _end_launchers(home: Path) -> None:
    """After their agents. Jobs would outlive a signal to their launcher, so it stops them first."""
    launchers = _processes(home, _LAUNCHER)
    for launcher in filter(_runs_jobs, launchers):
        with socket.socket(socket.AF_UNIX) as connection:
            with suppress(OSError, psutil.NoSuchProcess):  # It may be leaving already.
                attach(connection, launcher.cmdline()[-1])
                connection.sendall(frame(Leave("qdeck down was run on its node.")))
            await _gone([launcher])
    await _end(launchers)


async def _revived_server(home: Path, server: Daemon) -> Client | None:
    """Only the server knows which jobs run. None if it cannot start and none seems to."""
    if not server.is_alive():
        # Otherwise they would rejoin and be given waiting jobs. Running jobs outlive them.
        await _end(_processes(home, _AGENT))
    try:
        return await reach_server(home, server)
    except Refusal as refusal:
        if server.is_alive():
            raise
        if has_jobs(home):
            text = f"{refusal.text}\nJobs are running, and only the server can stop them in order."
            raise Refusal(refusal.fault, text) from None
        return None


async def _shut_down(home: Path, client: Client, cancel: bool) -> None:
    offers = offers_of(home)
    nodes = (await client.call(ListNodes(list(offers)))).rows
    # Only its agent can stop a node's jobs, or report that they have ended.
    busy = {node.name: offers[node.name] for node in nodes if node.cores_used}
    if not cancel:
        await join_agents(home, client, busy)
    shutdown = asyncio.create_task(client.call(Shutdown(cancel)))
    # Asked first, the server gives returning agents no waiting job, only to cancel it.
    await asyncio.sleep(0)
    for node, offer in busy.items() if cancel else ():
        Daemon.agent(home, node, offer).keep_alive()
    try:
        with suppress(Disconnected):
            await shutdown
    except Refusal:
        await join_agents(home, client, offers)
        raise


def has_jobs(home: Path) -> bool:
    return any(map(_runs_jobs, _processes(home, _LAUNCHER)))


def _runs_jobs(launcher: psutil.Process) -> bool:
    """Each job has a session of its own, unlike the launcher's forker."""
    with suppress(psutil.NoSuchProcess):
        for child in launcher.children():
            with suppress(ProcessLookupError):
                if os.getsid(child.pid) != os.getsid(launcher.pid):
                    return True
    return False


def _processes(home: Path, *modules: str) -> list[psutil.Process]:
    """This cluster's own, known by user, module and folder: no stored id can have been reused."""
    found, folders = [], (home, Path(state_folder(str(home))))
    owners = {folder.stat().st_uid for folder in folders if folder.exists()}
    for process in psutil.process_iter(["cmdline", "uids"]):
        match [word for word in process.info["cmdline"] or () if word != "-P"]:
            case [_, "-m", module, "--home", path, *_] if module in modules:
                its_home = Path(path)
            case [_, "-m", module, spool] if module in modules:
                its_home = Path(spool).parent.parent
            case _:
                continue
        with suppress(OSError):
            if process.info["uids"].effective in owners and _sees_same(process, its_home, home):
                found.append(process)
    return found


def _sees_same(process: psutil.Process, its_home: Path, home: Path) -> bool:
    """In a container, the same path is another folder."""
    try:
        return Path(f"/proc/{process.pid}/root/{its_home}").samefile(home)
    except PermissionError:
        return its_home.samefile(home)


async def _end(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    await _gone(processes)


async def _gone(processes: list[psutil.Process]) -> None:
    numbers = ", ".join(str(process.pid) for process in processes)
    async for _ in patiently(f"some of the cluster's processes ({numbers}) have not stopped."):
        if not any(map(_is_alive, processes)):
            return


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
