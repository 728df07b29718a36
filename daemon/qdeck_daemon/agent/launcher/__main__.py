"""Started by the agent, with the spool folder as its argument."""

import fcntl
import os
import sys

from qdeck_daemon.agent.complaints import complain
from qdeck_daemon.agent.launcher.loop import Launcher
from qdeck_daemon.agent.launcher.processes import marks_are_usable
from qdeck_daemon.agent.spool import Lock
from qdeck_protocol.home import ALREADY_RUNNING


def main(spool: str) -> int:
    if not marks_are_usable():
        complain("Jobs cannot be tracked under a hard limit on file locks (ulimit -Hx). Lift it.")
        return 2
    try:
        # Unlike flock, lockf is not shared with a child that is stuck before its exec.
        launcher = Launcher(spool, Lock(os.path.join(spool, "launcher.lock"), fcntl.lockf))
    except BlockingIOError:
        return ALREADY_RUNNING
    except OSError as error:
        complain(f"The launcher cannot use {error.filename or spool}: {error.strerror}.")
        return 2
    launcher.run()
    return 0


if __name__ == "__main__":
    os._exit(main(sys.argv[1]))  # Without waiting for a thread that is stuck on a hung mount.
