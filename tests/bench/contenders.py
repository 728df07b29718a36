"""Starting and stopping each system in the race, all with the same number of slots."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.shared import shared_cluster
from tests.support.users import unix_user

SLOTS = 16
SIZE = "--nodes", "1", "--cores", str(SLOTS), "--memory", "8090mb"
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
    # RACE_CONTROLLER is the process whose memory is measured, and RACE_USER runs the commands.
    variables: dict[str, str]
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
def qdeck(folder, commands):
    folder.mkdir(mode=0o700)
    (folder / "qdeck.toml").write_text(f"cgroups = false\n{QDECK_SETTINGS}")
    variables = base_variables() | {"QDECK_HOME": str(folder), "PATH": f"{commands}:/usr/bin:/bin"}

    def run(*words):
        return subprocess.check_output(["qdeck", *words], env=variables)

    try:
        run("up", *SIZE)
        server = json.loads(run("status", "--json"))["server"]
        controller = {"RACE_CONTROLLER": str(server["pid"])}
        yield Contender("qdeck", f"qdeck {server['version']}", variables | controller)
    finally:
        run("down", "--cancel")


@contextmanager
def shared_qdeck():
    """Used by an ordinary user. None if a probe shows that jobs get no cgroup."""
    with unix_user("racer") as user, shared_cluster(QDECK_SETTINGS, *SIZE) as cluster:
        login = cluster.login(user)
        login.ok("qdeck", "run", "--output", "seen", "--", "cat", "/proc/self/cgroup")
        login.ok("qdeck", "wait")
        contained = (user.home / "seen").read_text() != Path("/proc/self/cgroup").read_text()
        variables = login.env | {"RACE_USER": user.name}
        yield Contender("contained", "qdeck shared", variables) if contained else None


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
