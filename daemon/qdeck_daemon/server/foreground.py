"""What makes a process the one server of a cluster's folder, whichever scheduler it serves."""

import argparse
import fcntl
import gc
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from qdeck_daemon.logs import start_logging
from qdeck_protocol.home import ALREADY_RUNNING, SERVER_LOCK_FILE
from qdeck_protocol.refusal import Refusal

_REFUSED = 2


def run_server(module: str, serve: Callable[[Path], None]) -> int:
    """Call `serve` with the folder on the command line, under its lock. Gives the exit code."""
    parser = argparse.ArgumentParser(prog=f"python -m {module}")
    parser.add_argument("--home", required=True, type=Path, help="the cluster's folder")
    home = parser.parse_args().home.absolute()
    start_logging()
    signal.signal(signal.SIGHUP, lambda *_: None)  # Unlike ignoring it, this is not inherited.
    # A full collection walks every job, and a server makes next to no cyclic garbage.
    gc.set_threshold(50_000, 20, 10_000)
    try:
        with open(home / SERVER_LOCK_FILE, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            serve(home)
    except BlockingIOError:
        print(f"A server is already running in {home}.", file=sys.stderr)
        return ALREADY_RUNNING
    except (Refusal, OSError) as error:
        print(error, file=sys.stderr)
        return _REFUSED
    return 0
