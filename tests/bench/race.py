"""Driving a scheduler from outside, through its commands.

A job counts as run only when it has written its own line to a file.
"""

import getpass
import os
import shlex
import shutil
import statistics
import subprocess
import time
from time import perf_counter as now
from typing import NamedTuple

from tests.bench.contenders import SLOTS


class Commands(NamedTuple):
    """A scheduler's command lines; {} stands for a job id, a task count or the user."""

    identity: str  # Shell text that differs in every job and every array task.
    submit: str
    hold: str = ""
    array: str = ""
    after: str = ""
    status: str = ""
    show: str = ""
    delete: str = ""
    clear: str = ""


COMMANDS = {
    "qdeck": Commands(
        identity="$PBS_JOBID", submit="qsub",
        hold="-h", array="-t 1-{}", after="-W depend=afterok:{}",
        status="qstat", show="qstat -f {}", delete="qdel {}", clear="qdel all",
    ),
    "slurm": Commands(
        identity="$SLURM_JOB_ID", submit="sbatch --parsable -o %j.out -e %j.err",
        hold="--hold", array="--array=1-{}", after="--dependency=afterok:{}",
        status="squeue", show="scontrol show job {}", delete="scancel {}", clear="scancel -u {}",
    ),
    "gridengine": Commands(
        identity="$JOB_ID.$SGE_TASK_ID", submit="qsub -terse -cwd",
        hold="-h", array="-t 1-{}", after="-hold_jid {}",
        status="qstat", show="qstat -j {}", delete="qdel {}", clear="qdel -u {}",
    ),
    "xargs": Commands(identity="$1", submit="xargs -n 1 -P {} /bin/sh"),
}  # fmt: skip
COMMANDS["contained"] = COMMANDS["qdeck"]


def milliseconds(action):
    began = now()
    action()
    return 1000 * (now() - began)


def medians(repeats, **actions):
    """Each action's median time. They take turns, so that a slow spell falls on all alike."""
    rounds = [[milliseconds(action) for action in actions.values()] for _ in range(repeats)]
    return dict(zip(actions, map(statistics.median, zip(*rounds, strict=True)), strict=True))


class Race:
    """One workload's scratch folder, job script and view of the scheduler."""

    def __init__(self, name, folder):
        self.name, self.commands = name, COMMANDS[name]
        self.folder, self.output, self.marks = folder, folder / "output", folder / "marks"
        self.output.mkdir()
        self.marks.touch()
        self.user = os.environ.get("RACE_USER")
        for path in (folder, self.output, self.marks) if self.user else ():
            shutil.chown(path, self.user)
        self.job = self.script("job", 'exec >"$1.out" 2>"$1.err"' if name == "xargs" else "")

    def script(self, name, prelude):
        path = self.folder / name
        mark = f'echo "{self.commands.identity}" >>{shlex.quote(str(self.marks))}'
        path.write_text(f"#!/bin/sh\n{prelude}\n{mark}\n")
        path.chmod(0o755)
        return str(path)

    def run(self, command, stdin=""):
        words, place = shlex.split(command), {"cwd": self.output, "user": self.user}
        done = subprocess.run(words, input=stdin.encode(), capture_output=True, **place)
        if done.returncode:
            raise RuntimeError(f"{command}: exit {done.returncode}: {done.stderr[-300:]!r}")
        return done.stdout.decode()

    def submit(self, flags="", script=""):
        job = self.run(f"{self.commands.submit} {flags} {shlex.quote(script or self.job)}")
        return job.strip().partition(".")[0]

    def launch(self, first, last, flags="", slots=SLOTS):
        """Submit one job, or an array if there are several tasks; xargs simply runs them."""
        if self.name == "xargs":
            command = f"{self.commands.submit.format(slots)} {shlex.quote(self.job)}"
            self.run(command, "\n".join(map(str, range(first, last + 1))))
        else:
            self.submit(f"{flags} {self.commands.array.format(last) if last > first else ''}")

    def started(self):
        return self.marks.read_bytes().count(b"\n")

    def await_started(self, count):
        """The moment when `count` jobs had run, to within about 0.3 ms or 0.5% of the wait."""
        began, first = now(), self.started()
        while (done := self.started()) < count:
            # Looking takes a core from the jobs, so it is done seldom while the end is far off.
            waited, part = now() - began, (done - first) / (count - first)
            time.sleep(max(0.0002, waited / 200, waited * (0.9 - part) / 10 * (done > first)))
        return now()

    def unfinished(self):
        listing = self.run(self.commands.status) if self.commands.status else ""
        rows = [line.split() for line in listing.splitlines()]
        return sum(len(row) > 2 and row[0][0].isdigit() and row[-2] != "C" for row in rows)

    def await_idle(self):
        while self.unfinished():
            time.sleep(0.05)

    def verify(self, count):
        """Every job must have run exactly once and left both of its output files."""
        self.await_idle()
        lines = self.marks.read_text().splitlines()
        found = len(lines), len(set(lines)), len(os.listdir(self.output))
        if found != (count, count, 2 * count):
            raise RuntimeError(f"{count} jobs gave (runs, distinct jobs, output files) = {found}")

    def delete_all(self):
        self.run(self.commands.clear.format(getpass.getuser()))

    def clear(self):
        while self.unfinished():
            try:
                self.delete_all()
            except RuntimeError:  # A job ended meanwhile.
                time.sleep(0.05)
            else:
                self.await_idle()
