"""`python -m qdeck_daemon.server`: the server in the foreground."""

import argparse
import asyncio
import fcntl
import gc
import logging
import os
import resource
import signal
import socket
import sys
from pathlib import Path

import uvloop

from qdeck_daemon.core.site import Site
from qdeck_daemon.reading.site_file import read_site
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.listener import Listener
from qdeck_daemon.server.store import Store
from qdeck_protocol.home import SERVER_LOCK_FILE, SETTINGS_FILE, STORE_FILE
from qdeck_protocol.refusal import Refusal

REFUSED, ALREADY_RUNNING = 2, 3
_HOME_CHECK_SECONDS = 5


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m qdeck_daemon.server")
    parser.add_argument("--home", required=True, type=Path, help="the cluster's folder")
    home = parser.parse_args().home.absolute()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        with open(home / SERVER_LOCK_FILE, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            settings = home / SETTINGS_FILE
            data = settings.read_bytes() if settings.exists() else b""
            uvloop.run(_serve(home, read_site(data, str(settings), socket.gethostname())))
    except BlockingIOError:
        print(f"A server is already running in {home}.", file=sys.stderr)
        return ALREADY_RUNNING
    except (Refusal, OSError) as error:
        print(error, file=sys.stderr)
        return REFUSED
    return 0


async def _serve(home: Path, site: Site) -> None:
    # A full collection walks every job, and the core makes next to no cyclic garbage.
    gc.set_threshold(50_000, 20, 1000)
    store = Store(str(home / STORE_FILE))
    engine = Engine(str(home), site, store)
    gc.freeze()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, engine.stopped.set)
    guard = asyncio.create_task(_stop_if_deleted(home, engine))
    engine.changed()
    logging.info("Serving %s with %d jobs", home, len(engine.core.jobs))
    await Listener(engine).serve()
    guard.cancel()
    engine.catch_up()
    store.close()


async def _stop_if_deleted(home: Path, engine: Engine) -> None:
    """Nobody could reach a server whose folder is gone, even to stop it."""
    while (home / SERVER_LOCK_FILE).exists():
        await asyncio.sleep(_HOME_CHECK_SECONDS)
    engine.stopped.set()


if __name__ == "__main__":
    sys.exit(main())
