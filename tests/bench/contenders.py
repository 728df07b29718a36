"""Starting and stopping each system in the race, all with the same number of slots."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

SLOTS = 16
PEER_SCRIPTS = Path(__file__).parent / "peers"
PEER_PACKAGES = {
    "slurm": "munge slurmctld slurmd slurm-client",
    "gridengine": "gridengine-master gridengine-exec gridengine-client iproute2",
}
# Ended jobs stay listed for 2 seconds, as in the tuned Slurm.
QDECK_SETTINGS = """keep_completed = 2
[queues.batch]
login_shell = false
[queues.login]
login_shell = true
"""


class Contender(NamedTuple):
    name: str
    version: str
    variables: dict[str, str]  # RACE_CONTROLLER is the process whose memory is measured.
    enter: list[str] = []  # Goes before a command that is to reach it.


def base_variables():
    """The same for all: the tester's own could slow one down, or lead to a site's scheduler."""
    return {"PATH": "/usr/bin:/bin", "HOME": str(Path.home()), "LANG": "C.UTF-8"}


def obstacle(peer):
    """Why this peer cannot be run here, if it cannot."""
    packages = PEER_PACKAGES[peer]
    states = subprocess.getoutput(f"dpkg-query -Wf '${{db:Status-Status}} ' {packages}")
    if set(states.split()) != {"installed"}:
        return f"it needs these Debian packages: {packages}"
    return "it needs root" if os.geteuid() else ""


@contextmanager
def qdeck(folder, commands, cgroups=False):
    folder.mkdir(mode=0o700)
    (folder / "qdeck.toml").write_text(f"cgroups = {json.dumps(cgroups)}\n{QDECK_SETTINGS}")
    variables = base_variables() | {"QDECK_HOME": str(folder), "PATH": f"{commands}:/usr/bin:/bin"}

    def run(line):
        return subprocess.check_output(["qdeck", *line.split()], env=variables)

    try:
        run(f"up --nodes 1 --cores {SLOTS} --memory 8090mb")
        server = json.loads(run("status --json"))["server"]
        controller = {"RACE_CONTROLLER": str(server["pid"])}
        name, note = ("contained", " with cgroups") if cgroups else ("qdeck", "")
        yield Contender(name, f"qdeck {server['version']}{note}", variables | controller)
    finally:
        run("down --cancel")


def gives_cgroups(contender, folder):
    """Whether this qdeck's jobs really get a cgroup: with no right to make one, they do not."""
    seen = folder / "cgroup"
    for line in ["run", "--output", seen, "--", "cat", "/proc/self/cgroup"], ["wait"]:
        words = ["qdeck", *line]
        subprocess.run(words, env=contender.variables, cwd=folder, check=True, capture_output=True)
    return seen.read_text() != Path("/proc/self/cgroup").read_text()


def xargs():
    return Contender("xargs", "xargs", base_variables())


@contextmanager
def peer(name, folder):
    script = PEER_SCRIPTS / f"{name}-up"
    version = subprocess.check_output([script, folder], env=base_variables(), text=True)
    try:
        variables = dict(line.split("=", 1) for line in (folder / "env").read_text().splitlines())
        enter = variables.pop("RACE_ENTER", "").split()
        yield Contender(name, version.strip(), base_variables() | variables, enter)
    finally:
        subprocess.run([folder / "stop"], check=True)
