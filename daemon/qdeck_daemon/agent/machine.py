"""What this machine is, what it can offer, and how busy it is."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

from qdeck_daemon.agent.gpus import Gpus
from qdeck_protocol.cluster import Load
from qdeck_protocol.runs import Machine
from qdeck_protocol.units import GIB, MIB


def describe_machine() -> Machine:
    kernel = os.uname()
    system = kernel.sysname
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return Machine(system, kernel.release, model[1] if model else kernel.machine, kernel.nodename)


def find_gpus() -> list[str]:
    """The model of each."""
    return Gpus().models


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def usable_memory(total: int) -> int:
    """All but a reserve for the system: 5%, within 256 MiB to 4 GiB, and never over half."""
    reserve = min(max(total // 20, 256 * MIB), 4 * GIB, total // 2)
    return (total - reserve) // MIB * MIB


def is_out_of_memory(available: int, total: int) -> bool:
    return available < min(total // 50, 256 * MIB)


def measure_load() -> Load:
    """The whole machine's; cores are averaged since the call before."""
    memory = psutil.virtual_memory()
    return Load(
        cores=round(psutil.cpu_percent() / 100 * (os.cpu_count() or 1), 2),
        memory=memory.total - memory.available,
        out_of_memory=is_out_of_memory(memory.available, memory.total),
    )
