"""The systemd scope that the launcher and its jobs get to themselves.

No other cgroup will do. A login session's is not ours to divide. A service cannot be started again
while it has cgroups with controllers beneath it. And systemd stops the whole of a terminal's scope
when the kernel kills one process in it for memory.
"""

import os
import shutil

from qdeck_daemon.agent.link import SHUTDOWN_SIGNAL
from qdeck_protocol.systemd import agent_unit, is_booted, managing_user

_SCOPE = (
    "systemd-run", "--scope", "--quiet", "--collect", "--description=qdeck: jobs",
    "--property=Delegate=yes", "--property=TasksMax=infinity",
    f"--property=KillSignal={SHUTDOWN_SIGNAL.name}", "--property=TimeoutStopSec=40",
)  # fmt: skip


def scope_words(node: str) -> tuple[str, ...]:
    """What goes before the launcher's command; nothing where no scope is to be had."""
    if not (is_booted() and shutil.which(_SCOPE[0])):
        return ()
    if os.geteuid() == 0:
        # It is then stopped before these: jobs save their work, and the server hears of it.
        return *_SCOPE, f"--property=After=network.target remote-fs.target {agent_unit(node)}", "--"
    # From a login session, the move would tie the jobs' life to that of the user's manager.
    return (*_SCOPE, "--user", "--") if managing_user() is not None else ()
