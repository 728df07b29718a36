"""The systemd scope that the launcher and its jobs get to themselves.

No other cgroup will do. A login session's is not ours to divide. A service cannot be started again
while it has cgroups with controllers beneath it. And systemd stops the whole of a terminal's scope
when the kernel kills one process in it for memory.
"""

import os
import shutil

from qdeck_daemon.agent.link import SHUTDOWN_SIGNAL
from qdeck_protocol.systemd import is_booted, is_under_user_manager

_SCOPE = (
    "systemd-run", "--scope", "--quiet", "--collect", "--description=qdeck: jobs",
    "--property=Delegate=yes", "--property=TasksMax=infinity",
    f"--property=KillSignal={SHUTDOWN_SIGNAL.name}", "--property=TimeoutStopSec=40",
    "--property=After=network.target remote-fs.target",  # Jobs save their work as they stop.
)  # fmt: skip


def scope_words() -> tuple[str, ...]:
    """What goes before the launcher's command; nothing where no scope is to be had."""
    if not (is_booted() and shutil.which(_SCOPE[0])):
        return ()
    if os.geteuid() == 0:
        return *_SCOPE, "--"
    # From a login session, the move would tie the jobs' life to that of the user's manager.
    return (*_SCOPE, "--user", "--") if is_under_user_manager(os.getpid()) else ()
