"""`qsub -I` and `qdeck shell`, on a real terminal."""

import os
import re
import select
import signal
import subprocess
import termios
import time

import pytest

from tests.support.cluster import Cluster, is_alive, kill_and_wait, wait_until


class Terminal:
    def __init__(self, cluster, *words):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (24, 80))
        self.modes, self.unread = termios.tcgetattr(self.slave), ""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        command, env = ["setsid", "--ctty", *words], cluster.env | {"TERM": "dumb"}
        self.process = subprocess.Popen(command, env=env, cwd=cluster.work, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def sees(self, pattern):
        deadline = time.monotonic() + 30
        while not (found := re.search(pattern, self.unread)):
            assert time.monotonic() < deadline, f"{pattern} never showed in {self.unread!r}"
            if select.select([self.master], [], [], 0.2)[0]:
                self.unread += os.fsdecode(os.read(self.master, 65536))
        self.unread = self.unread[found.end() :]
        return found[found.lastindex or 0]

    def value_of(self, words):
        self.type(f'echo "<""{words}"">"\n')
        return self.sees(r'<([^"\r\n]*)>')


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("two"), 'name = "srv"\n').up(nodes=2, cores=1)
    (cluster.user_home / ".profile").write_text("export FROM_PROFILE=yes\n")
    yield cluster
    cluster.down()


def test_an_interactive_job_has_a_real_terminal(two):
    with Terminal(two, "qsub", "-I", "-v", "MINE=1") as terminal:
        job = terminal.sees(r"job (\S+) ready")
        assert terminal.value_of("$MINE $FROM_PROFILE $(stty size)") == "1 yes 24 80"
        termios.tcsetwinsize(terminal.master, (50, 132))
        wait_until(lambda: terminal.value_of("$(stty size)") == "50 132")
        terminal.type("sh -c 'echo sleep\"\"ing; exec sleep 600'\n")
        terminal.sees("sleeping")
        terminal.type("\x1a")
        terminal.sees("Stopped")
        terminal.type("kill -9 %1; exec sh -c 'exit 7'\n")
        terminal.sees("completed")
        assert terminal.process.wait() == 7
        assert termios.tcgetattr(terminal.slave) == terminal.modes
    assert two.attributes(job)["exit_status"] == "7"
    assert not list(two.work.iterdir())


def test_it_says_why_it_waits_and_ends_with_its_client(two):
    with Terminal(two, "qsub", "-I", "-l", "nodes=2") as first:
        running = first.sees(r"job (\S+) ready")
        shell = int(first.value_of("$$"))
        with Terminal(two, "qsub", "-I") as second:
            waiting = second.sees(r"job (\S+) waits: .*core")
        two.wait_for(waiting)
    two.wait_for(running)
    assert not is_alive(shell)


def test_a_hang_up_cancels_the_job(two):
    with Terminal(two, "qsub", "-I") as terminal:
        job = terminal.sees(r"job (\S+) ready")
        terminal.value_of("$$")
        terminal.process.send_signal(signal.SIGHUP)
        two.wait_for(job)
    assert two.json("why", job)["reasons"][0]["code"] == "cancelled"


def test_it_survives_a_restart_of_the_server_and_says_why_it_was_stopped(two):
    with Terminal(two, "qsub", "-I") as terminal:
        job = terminal.sees(r"job (\S+) ready")
        shell = terminal.value_of("$$")
        kill_and_wait(two.json("status")["server"]["pid"])
        terminal.sees(r"\nqdeck: The connection to the job was lost")
        two.ok("qdeck", "up")
        assert terminal.value_of("$$") == shell
        two.ok("qdel", job)
        terminal.sees("(?i)cancelled")


def test_ctrl_c_leaves_a_shell_whose_server_is_away(two):
    two.wait_for(job := two.qsub(script="sleep 600\n"), "R")
    with Terminal(two, "qdeck", "shell", job) as terminal:
        terminal.value_of("$$")
        kill_and_wait(two.json("status")["server"]["pid"])
        terminal.sees("was lost")
        terminal.type("\x03")
        assert terminal.process.wait() == 130
        assert termios.tcgetattr(terminal.slave) == terminal.modes
    two.ok("qdeck", "up")
    two.ok("qdel", job)
    two.wait_for(job)


def test_an_ended_one_names_no_output_files_and_cannot_be_retried(two):
    two.ok("qsub", "-I", stdin="exit\n")
    job = max((row["id"] for row in two.json("history")), key=int)
    assert "output is in" not in two.ok("qdeck", "why", job)
    assert f"qdeck shell {job}" in two.refused("qdeck", "retry", job)


def test_a_shell_opens_inside_a_running_job_and_like_an_ended_one(two):
    job = two.qsub("-v", "MINE=2", "-l", "nodes=n1", script=two.gated(then="exit 1"))
    two.wait_for(job, "R")
    with Terminal(two, "qdeck", "shell", job) as terminal:
        assert terminal.value_of("$PBS_JOBID $MINE $FROM_PROFILE") == f"{job} 2 yes"
        terminal.type("exit 3\n")
        assert terminal.process.wait() == 3
    assert two.ok("qdeck", "shell", job, stdin="echo $MINE\n") == "2\n"
    assert "n2" in two.refused("qdeck", "shell", job, "--node", "n2")
    assert two.states(job) == "R"
    two.open_gate()
    two.wait_for(job)
    with Terminal(two, "qdeck", "shell", job, "--node", "n2") as terminal:
        terminal.sees("ready")
        assert terminal.value_of("$MINE $(cat $PBS_NODEFILE)") == "2 n2"
        terminal.type("exit\n")
        terminal.sees("completed")
