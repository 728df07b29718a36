"""A personal cluster, in each kind of cgroup that a user may start it from."""

import pytest

from tests.booted.cluster import OVER_100_MIB, Jobs, patiently

UP = "qdeck", "up", "--nodes", 1, "--cores", 4, "--memory", "1gb"
IN_A_TERMINAL = "systemd-run", "--user", "--scope", "--quiet"  # As desktops and tmux do it.


@pytest.fixture
def ann(machine):
    ann = machine.ann.with_variables(QDECK_HOME="/home/ann/own")
    yield ann
    ann.ok("qdeck", "down", "--cancel")
    machine.root.ok("loginctl", "disable-linger", "ann")


def overrun(jobs):
    job = jobs.submit(OVER_100_MIB, "-l", "mem=100mb")
    assert jobs.cause(job) == "memory_limit"
    return jobs.output(job, "e")


def test_from_ssh_it_outlives_the_login_and_samples_memory(ann):
    assert not ann.run(*UP).stderr
    jobs = Jobs(ann)
    assert jobs.survives(lambda: overrun(jobs))


def test_from_a_terminal_it_warns_that_logging_out_would_stop_it(machine, ann):
    assert "loginctl enable-linger" in ann.run(*IN_A_TERMINAL, *UP).stderr
    job = Jobs(ann).running("sleep 3000", "-r", "n")
    patiently(lambda: machine.root.run("pgrep", "--euid", "ann").returncode)
    ann.ok(*UP)
    assert Jobs(ann).cause(job) == "node_lost"


def test_from_a_terminal_one_jobs_memory_limit_harms_nothing_else(machine, ann):
    machine.root.ok("loginctl", "enable-linger", "ann")
    assert not ann.run(*IN_A_TERMINAL, *UP).stderr
    jobs = Jobs(ann)

    def overrun_in_a_cgroup():
        assert "was killed at its memory limit" in overrun(jobs)

    assert jobs.survives(overrun_in_a_cgroup)


def test_as_a_service_its_agent_restarts_while_jobs_run(machine, ann):
    ann.ok(*UP)
    unit = ann.ok("qdeck", "units").partition("# qdeck-agent-n1.service\n")[2]
    machine.root.ok("tee", "/etc/systemd/system/own.service", stdin=unit)
    machine.root.sh(
        "pkill --euid ann --full qdeck_daemon.agent; pidwait --euid ann --full qdeck_daemon.agent"
        " || true; systemctl start own"
    )
    assert Jobs(ann).survives(lambda: machine.root.ok("systemctl", "restart", "own"))
