"""Whether, and how, systemd has a say over a process."""

import os
import re
import shutil
import subprocess
from pathlib import Path


def is_booted() -> bool:
    return os.path.isdir("/run/systemd/system")


def agent_unit(node: str) -> str:
    return f"qdeck-agent-{node}.service"


def managing_user() -> int | None:
    """Whose own systemd we run under: in a desktop's terminal or a recent tmux, but not by SSH."""
    cgroups = Path("/proc/self/cgroup").read_bytes() if is_booted() else b""
    return int(found[1]) if (found := re.search(rb"/user@(\d+)\.service/", cgroups)) else None


def removes_shared_memory() -> bool:
    """Whether a user's last logout deletes their shared memory, even from under their jobs."""
    logind = "org.freedesktop.login1"
    asking = "busctl", "--timeout=5", "get-property", logind, "/org/freedesktop/login1"
    command = *asking, f"{logind}.Manager", "RemoveIPC"
    if not (is_booted() and shutil.which("busctl")):
        return False
    return subprocess.run(command, capture_output=True).stdout == b"b true\n"
