"""Whether, and how, systemd has a say over a process."""

import os
import re
import subprocess
from pathlib import Path


def is_booted() -> bool:
    return os.path.isdir("/run/systemd/system")


def is_under_user_manager(pid: int) -> bool:
    """True of what is started from a desktop's terminal or a recent tmux, but not by SSH alone."""
    return is_booted() and bool(
        re.search(rb"/user@\d+\.service/", Path(f"/proc/{pid}/cgroup").read_bytes())
    )


def removes_shared_memory() -> bool:
    """Whether a user's last logout deletes their shared memory, even from under their jobs."""
    logind = "org.freedesktop.login1"
    asking = "busctl", "--timeout=5", "get-property", logind, "/org/freedesktop/login1"
    command = *asking, f"{logind}.Manager", "RemoveIPC"
    return is_booted() and subprocess.run(command, capture_output=True).stdout == b"b true\n"
