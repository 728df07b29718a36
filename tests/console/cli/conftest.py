import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

import pytest

from tests.support.cluster import NO_PROFILE, Cluster

SETTINGS = NO_PROFILE + (
    "[queues.short]\nlogin_shell = false\n"
    'default = { walltime = "10:00" }\nmax = { walltime = "1:00:00" }\n'
)


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cli"), SETTINGS)
    try:
        yield cluster.up(nodes=2, cores=4, memory="8gb")
    finally:
        cluster.down()


@pytest.fixture
def shared(module_cluster, tmp_path):
    """Two idle nodes of 4 cores and 8gb, kept for the whole module; the folder is the test's."""
    module_cluster.work = tmp_path
    yield module_cluster
    if module_cluster.json("jobs", "state:active"):
        module_cluster.run("qdeck", "cancel", "--all")
        module_cluster.run("qdeck", "wait")


@pytest.fixture
def unstarted(tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    yield cluster
    cluster.down()


class Terminal:
    """A command on a real terminal of 80x24."""

    def __init__(self, cluster, words, env):
        self.screen, side = pty.openpty()
        fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.process = subprocess.Popen(
            words,
            stdin=side,
            stdout=side,
            stderr=side,
            cwd=cluster.work,
            env=cluster.env | {"TERM": "xterm-256color"} | env,
            start_new_session=True,
        )
        os.close(side)
        self.seen = b""

    def read_until(self, text=None):
        """Read until `text` shows; with none, until the command has ended."""
        deadline = time.monotonic() + 60
        while text is None or text.encode() not in self.seen:
            assert time.monotonic() < deadline, f"{text!r} is not in {self.seen[-2000:]!r}"
            if select.select([self.screen], [], [], 1)[0]:
                try:
                    self.seen += os.read(self.screen, 65536)
                except OSError:
                    assert text is None, f"{text!r} is not in {self.seen[-2000:]!r}"
                    self.process.wait()
                    break
        return self.seen.decode(errors="replace")

    def type(self, keys):
        os.write(self.screen, keys.encode())


@pytest.fixture
def terminal():
    opened = []

    def start(cluster, *words, **env):
        opened.append(Terminal(cluster, words, env))
        return opened[-1]

    yield start
    for session in opened:
        session.process.terminate()
        session.read_until()
        os.close(session.screen)
