"""A real cluster for a test, driven through the installed commands."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from qdeck_protocol.client import Client

BIN = Path(sys.executable).parent
STAND_INS = Path(__file__).parent / "bin"
NO_PROFILE = 'name = "srv"\n[queues.batch]\nlogin_shell = false\n'


def wait_until(condition, timeout=60):
    """Return the condition's first true value."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true in {timeout} s"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def kill_and_wait(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Cluster:
    """Commands run in `work`, with `user_home` as HOME."""

    def __init__(self, folder, settings=NO_PROFILE):
        self.home, self.work, self.user_home = folder / "qdeck", folder / "work", folder / "home"
        for path in self.home, self.work, self.user_home:
            path.mkdir(mode=0o700, parents=True)
        if settings is not None:
            (self.home / "qdeck.toml").write_text(settings)
        self.env = {
            "QDECK_HOME": str(self.home),
            "HOME": str(self.user_home),
            "PATH": f"{BIN}:{STAND_INS}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
        }

    def up(self, nodes=1, cores=4, memory="8gb"):
        self.ok("qdeck", "up", "--nodes", nodes, "--cores", cores, "--memory", memory)
        return self

    def run(self, *words, stdin="", env=None):
        return subprocess.run(
            [str(word) for word in words],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            cwd=self.work,
            env=self.env | (env or {}),
            timeout=90,
        )

    def ok(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, f"{words}: exit {done.returncode}: {done.stderr}"
        return done.stdout

    def refused(self, *words, stdin="true\n", env=None):
        """What a command that must fail says."""
        done = self.run(*words, stdin=stdin, env=env)
        assert done.returncode > 0 and not done.stdout, f"{words} was not refused: {done.stdout}"
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr

    def json(self, *words):
        return json.loads(self.ok("qdeck", *words, "--json"))

    def qsub(self, *options, script="true\n", env=None):
        """Submit `script` on stdin and return the printed id."""
        return self.ok("qsub", *options, stdin=script, env=env).strip()

    def gated(self, gate="gate", then=""):
        """A script that runs until `open_gate`, then does `then`."""
        return f"until [ -e '{self.work / gate}' ]; do sleep 0.05; done\n{then}\n"

    def open_gate(self, gate="gate"):
        (self.work / gate).touch()

    def attributes(self, job):
        """What `qstat -f` says of one job."""
        lines = self.ok("qstat", "-f", "-1", job).splitlines()
        return dict(line.strip().split(" = ", 1) for line in lines if " = " in line)

    def wait_for(self, job, letters="C"):
        """Wait until the job's state is one of Torque's `letters`; return its attributes."""
        wait_until(lambda: self.attributes(job)["job_state"] in letters)
        return self.attributes(job)

    def states(self, *jobs):
        """Torque's letter for each job."""
        return "".join(self.attributes(job)["job_state"] for job in jobs)

    def wait_until_idle(self):
        wait_until(lambda: not self.ok("qstat", "-c"))

    def node(self, name):
        return next((node for node in self.json("nodes") if node["name"] == name), None)

    @contextmanager
    def extra_agent(self, name, cores, memory):
        """A node that `qdeck up` knows nothing of, so it may differ from the others."""
        options = f"--home={self.home}", f"--name={name}", f"--cores={cores}", f"--memory={memory}"
        command = sys.executable, "-m", "qdeck_daemon.agent", *options
        with subprocess.Popen(command, env=self.env) as agent:
            try:
                wait_until(lambda: (self.node(name) or {}).get("agent_pid") == agent.pid)
                yield agent
            finally:
                agent.terminate()

    async def client(self):
        return await Client.connect(str(self.home))

    def down(self):
        """Stop everything, even if the test left the server or an agent dead."""
        if self.run("qdeck", "down", "--cancel").returncode:
            self.run("qdeck", "up")
            self.ok("qdeck", "down", "--cancel")
