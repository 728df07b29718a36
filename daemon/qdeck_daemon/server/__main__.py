"""`python -m qdeck_daemon.server`: the server in the foreground."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import uvloop

from qdeck_daemon.core.site import Site
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.foreground import run_server
from qdeck_daemon.server.listener import Listener
from qdeck_daemon.server.office import Office
from qdeck_daemon.server.privileges import give_up_root, server_account
from qdeck_daemon.server.settings import read_settings
from qdeck_daemon.server.store import Store
from qdeck_protocol.home import STORE_FILE, state_folder

_HOME_CHECK_SECONDS = 1


def main() -> int:
    os.umask(0o077)
    gc.disable()  # Until the store is read: none of that is garbage.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return run_server(
        "qdeck_daemon.server", lambda home: uvloop.run(_serve(home, read_settings(str(home))))
    )


async def _serve(home: Path, site: Site) -> None:
    account = server_account(home) if site.shared else None
    listener = Listener(str(home), shared=site.shared)
    await listener.open()
    with ExitStack() as stack:
        try:
            if account:
                give_up_root(home, account)
            store = Store(os.path.join(state_folder(str(home)), STORE_FILE))
            stack.callback(store.close)
            engine = Engine(str(home), site, store)
            stack.callback(engine.land)
            await _work(home, engine, listener)
        finally:
            await listener.close()
        engine.catch_up()


async def _work(home: Path, engine: Engine, listener: Listener) -> None:
    office, loop = Office(engine, listener), asyncio.get_running_loop()
    gc.freeze()
    gc.enable()
    for number in signal.SIGTERM, signal.SIGINT:
        loop.add_signal_handler(number, engine.stopped.set)
    loop.add_signal_handler(signal.SIGHUP, office.reload_on_signal)
    guard = asyncio.create_task(_stop_if_deleted(home, engine))
    engine.changed()
    logging.info("Serving %s with %d jobs", home, len(engine.core.jobs))
    listener.start(office)
    await office.work()
    guard.cancel()


async def _stop_if_deleted(home: Path, engine: Engine) -> None:
    """Whatever it went on to acknowledge would be written to a file that nobody can open."""
    store = Path(state_folder(str(home)), STORE_FILE)
    with suppress(FileNotFoundError):
        opened = store.stat()
        while os.path.samestat(opened, store.stat()):
            await asyncio.sleep(_HOME_CHECK_SECONDS)
    logging.error("Stopping, because %s was deleted or replaced", store)
    engine.stopped.set()


if __name__ == "__main__":
    sys.exit(main())
