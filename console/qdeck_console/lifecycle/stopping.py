"""`qdeck down`: stop every process of the cluster, whichever of them are still alive."""

from contextlib import suppress
from pathlib import Path

import psutil

from qdeck_console.lifecycle.layout import remembered
from qdeck_console.lifecycle.processes import Daemon, check_ownership, patiently, sole_control
from qdeck_console.lifecycle.starting import join_agents, reach_server
from qdeck_protocol.calls import Shutdown
from qdeck_protocol.wire import Disconnected


async def take_down(home: Path, cancel: bool) -> bool:
    """Return once nothing of the cluster is left; False if nothing was running."""
    server = Daemon.server(home)
    if not server.lock.exists():
        return False
    check_ownership(home)
    with sole_control(home):
        if not _processes_of(home):
            return False
        async with await reach_server(home, server) as client:
            await join_agents(home, client, remembered(home).offers())
            processes = _processes_of(home)
            with suppress(Disconnected):
                await client.call(Shutdown(cancel))
        async for _ in patiently(f"some processes have not stopped. See the logs in {home}."):
            if not any(map(_is_alive, processes)):
                break
    return True


def _processes_of(home: Path) -> list[psutil.Process]:
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if any("qdeck_daemon" in word for word in process.info["cmdline"] or ())
        and any(f"{word}/".startswith(f"{home}/") for word in process.info["cmdline"])
    ]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
