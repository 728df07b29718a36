"""A throw-away cluster, busy with the scripts in examples/."""

import asyncio
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import files
from pathlib import Path
from types import FrameType

from qdeck_console.lifecycle.starting import bring_up
from qdeck_console.lifecycle.stopping import take_down
from qdeck_protocol.client import Client
from qdeck_protocol.home import SETTINGS_FILE
from qdeck_protocol.policy import Reserve
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import MIB

_LAYOUT = {"nodes": 6, "cores": 8, "memory": 7300 * MIB}
_PATH = "/usr/local/bin:/usr/bin:/bin"  # Explanations would otherwise speak of the viewer's own.
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

TOO_BIG = "-l mem=8gb,nodes=1:ppn=4,walltime=01:00:00 model.pbs"

# Labels and qsub's arguments, in the order of submission; {label} is an earlier job's id.
_WORKLOAD = {
    "hosts": "-l nodes=5:ppn=1 -j oe -N TestJob -q medium -o output.txt hosts.pbs",
    "prepare": "-t 1-1 prepare.pbs",
    "index": "-N index -W depend=afterany:{prepare} report.pbs",
    "greedy": "greedy.pbs",
    "plot": "plot.pbs",
    "simulate": "simulate.pbs",
    "assemble": "assemble.pbs",
    "model": "-l mem=7gb,nodes=1:ppn=4,walltime=01:00:00 model.pbs",
    "train": "-l gpus=2 train.pbs",
    "finetune": "-N finetune -l nodes=1:ppn=2,mem=3400mb,gpus=0.5 train.pbs",
    "scan": "scan.pbs",
    "climate": "-N climate -p 10 -l nodes=4:ppn=8,mem=16gb,walltime=15:00 simulate.pbs",
    "overrun": "overrun.pbs",
    "align": "align.pbs",
    "report": "-W depend=afterok:{simulate}:{align} report.pbs",
    "summary": "-N summary -W depend=afterany:{scan} report.pbs",
    "merged": "-h -l nodes=2:ppn=3,mem=3MB -l mem=2MB,walltime=2:00 merged.pbs",
    "held": "-h -N retrain -l nodes=1:ppn=1,mem=200mb -v EPOCHS=6 -l walltime=1:30 train.pbs",
    "pack": "pack.pbs",
}
_MAINTENANCE = Reserve("+12m", duration="10m", nodes=["n1"], name="service", note="new disks")


@dataclass
class Demo:
    home: Path
    work: Path  # Holds a copy of the examples, and the jobs' output.
    jobs: dict[str, str] = field(default_factory=dict)  # Job numbers by label.
    refusal: str = ""  # What qsub said to `TOO_BIG`.

    @property
    def tips(self) -> list[str]:
        return [
            f"Select job {self.jobs['align']} (align) to see why it waits and what would help.",
            f"Select job {self.jobs['held']} (retrain) and press r to release it.",
            "Press s and pick model.pbs. Ask for 8gb of memory to see why that cannot run here.",
        ]

    def qsub(self, arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [_installed_qsub(), *shlex.split(arguments)],
            cwd=self.work,
            env=os.environ | {"QDECK_HOME": str(self.home), "PWD": str(self.work), "PATH": _PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def fill(self) -> None:
        self.refusal = self.qsub(TOO_BIG).stderr.strip()
        for label, arguments in _WORKLOAD.items():
            done = self.qsub(arguments.format_map(self.jobs))
            if done.returncode:
                text = f"The demo's job '{label}' was refused.\n{done.stderr.strip()}"
                raise Refusal(Fault.SERVER_TROUBLE, text)
            self.jobs[label] = done.stdout.partition(".")[0].removesuffix("[]")


@contextmanager
def demo_cluster() -> Iterator[Demo]:
    """Nothing of it is left afterwards, even after SIGTERM or SIGHUP.

    Enter it in the main thread, outside any event loop.
    """
    with _unwinding_on_signals(), tempfile.TemporaryDirectory(prefix="qdeck-demo-") as folder:
        demo = Demo(Path(folder, "cluster"), Path(folder, "work"))
        try:
            shutil.copytree(_examples(), demo.work, copy_function=shutil.copyfile)
            demo.work.chmod(0o700)
            demo.home.mkdir(mode=0o700)
            (demo.work / SETTINGS_FILE).rename(demo.home / SETTINGS_FILE)
            asyncio.run(bring_up(demo.home, _LAYOUT))
            demo.fill()
            asyncio.run(_plan_maintenance(demo.home))
            yield demo
        finally:
            for number in _ENDING_SIGNALS:
                signal.signal(number, _carry_on)
            asyncio.run(take_down(demo.home, cancel=True))


async def _plan_maintenance(home: Path) -> None:
    async with await Client.connect(str(home)) as client:
        await client.call(_MAINTENANCE)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    def leave(number: int, _: FrameType | None) -> None:
        for ending in _ENDING_SIGNALS:
            signal.signal(ending, _carry_on)
        with suppress(RuntimeError):  # Between tasks: within one, asyncio would log a traceback.
            asyncio.get_running_loop().call_soon_threadsafe(sys.exit, 128 + number)
            return
        sys.exit(128 + number)

    before = {number: signal.signal(number, leave) for number in _ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _carry_on(number: int, frame: FrameType | None) -> None:
    """Keeps a signal from cutting the clean-up short. Unlike SIG_IGN, it is not inherited."""


def _examples() -> Path:
    """A wheel has them inside the package, a checkout at its top."""
    package = Path(__file__).parents[1]
    packaged = package / "examples"
    return packaged if packaged.is_dir() else package.parents[1] / "examples"


@cache
def _installed_qsub() -> str:
    """This installation's own: the first qsub on PATH may be a real cluster's."""
    for file in files("qdeck") or ():
        if file.name == "qsub":
            return str(file.locate())
    raise Refusal(Fault.BAD_PATH, "This installation of qdeck has no qsub. Install it again.")
