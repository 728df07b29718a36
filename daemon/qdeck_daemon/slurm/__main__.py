"""`python -m qdeck_daemon.slurm`: the server for a Slurm cluster, in the foreground."""

import argparse
import asyncio
import fcntl
import gc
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
from qdeck_daemon.logs import start_logging
from qdeck_daemon.server.listener import Listener
from qdeck_daemon.slurm.commands import Commands
from qdeck_daemon.slurm.desk import SlurmBackend
from qdeck_daemon.slurm.mirror import Mirror, read_config
from qdeck_daemon.slurm.poller import Poller
from qdeck_daemon.slurm.store import Store
from qdeck_daemon.slurm.submitting import Submitter
from qdeck_protocol.home import SERVER_LOCK_FILE
from qdeck_protocol.refusal import Fault, Refusal

REFUSED, ALREADY_RUNNING = 2, 3
_HOME_CHECK_SECONDS = 5


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m qdeck_daemon.slurm")
    parser.add_argument("--home", required=True, type=Path, help="the cluster's folder")
    home = parser.parse_args().home.absolute()
    umask = os.umask(0o077)
    start_logging()
    signal.signal(signal.SIGHUP, lambda *_: None)  # Unlike ignoring it, this is not inherited.
    try:
        with open(home / SERVER_LOCK_FILE, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            asyncio.run(_serve(home, umask, _refresh_seconds()))
    except BlockingIOError:
        print(f"A server is already running in {home}.", file=sys.stderr)
        return ALREADY_RUNNING
    except (Refusal, OSError) as error:
        print(error, file=sys.stderr)
        return REFUSED
    return 0


def _refresh_seconds() -> float:
    text = os.environ.get("QDECK_SLURM_REFRESH", "").strip() or "5"
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", text) or float(text) < 0.1:
        raise Refusal(
            Fault.BAD_SETTINGS, "QDECK_SLURM_REFRESH must be a number of seconds, such as 30."
        )
    return float(text)


async def _serve(home: Path, umask: int, refresh_seconds: float) -> None:
    gc.set_threshold(50_000, 20, 1000)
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
