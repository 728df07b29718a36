"""`python -m qdeck_daemon.slurm`: the server for a Slurm cluster, in the foreground."""

import asyncio
import logging
import os
import re
import signal
import sys
from contextlib import closing
from pathlib import Path

# Every kind of call must be known, so that those which Slurm lacks can be named and refused.
import qdeck_protocol.administration
import qdeck_protocol.policy  # noqa: F401
from qdeck_daemon.server.foreground import run_server
from qdeck_daemon.server.listener import Listener
from qdeck_daemon.slurm.commands import Commands
from qdeck_daemon.slurm.desk import SlurmBackend
from qdeck_daemon.slurm.mirror import Mirror, read_config
from qdeck_daemon.slurm.poller import Poller
from qdeck_daemon.slurm.store import Store
from qdeck_daemon.slurm.submitting import Submitter
from qdeck_protocol.home import SERVER_LOCK_FILE
from qdeck_protocol.refusal import Fault, Refusal

_HOME_CHECK_SECONDS = 5


def main() -> int:
    umask = os.umask(0o077)
    return run_server(
        "qdeck_daemon.slurm", lambda home: asyncio.run(_serve(home, umask, _refresh_seconds()))
    )


def _refresh_seconds() -> float:
    text = os.environ.get("QDECK_SLURM_REFRESH", "").strip() or "5"
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", text) or float(text) < 0.1:
        raise Refusal(
            Fault.BAD_SETTINGS, "QDECK_SLURM_REFRESH must be a number of seconds, such as 30."
        )
    return float(text)


async def _serve(home: Path, umask: int, refresh_seconds: float) -> None:
    commands, listener = Commands(), Listener(str(home))
    config = await read_config(commands)
    with closing(Store(home / f"slurm-{config.name}.sqlite")) as store:
        mirror = Mirror(commands, config, store)
        poller = Poller(mirror, refresh_seconds)
        await poller.first()
        backend = SlurmBackend(poller, Submitter(poller, home / "outbox", umask))
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, backend.stopped.set)
        await listener.open()
        try:
            logging.info("Serving the Slurm cluster %s in %s", config.name, home)
            listener.start(backend)
            # Nobody could reach a server whose folder is gone, even to stop it.
            stopping = asyncio.create_task(backend.stopped.wait())
            while not stopping.done() and (home / SERVER_LOCK_FILE).exists():
                await asyncio.wait([stopping], timeout=_HOME_CHECK_SECONDS)
        finally:
            await listener.close()


if __name__ == "__main__":
    sys.exit(main())
