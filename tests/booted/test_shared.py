"""A shared cluster under systemd, set up as the manual says."""

import pytest

from tests.booted.cluster import OVER_100_MIB, Jobs, patiently

AGENT, SERVER = "qdeck-agent-n1", "qdeck-server"


@pytest.fixture(scope="module")
def jobs(machine):
    machine.root.ok("qdeck", "up", "--shared", "--nodes", 1, "--cores", 8, "--memory", "1gb")
    assert "RemoveIPC=no" in machine.root.refused("qdeck", "doctor")
    machine.root.ok("qdeck", "units", "--install")
    yield Jobs(machine.ann)
    machine.root.ok("qdeck", "down", "--cancel")
    machine.root.ok("systemctl", "disable", AGENT, SERVER)


def test_systemd_takes_the_processes_over(machine, jobs):
    assert machine.root.ok("systemctl", "is-active", AGENT, SERVER).split() == ["active"] * 2
    assert "All is well" in machine.root.ok("qdeck", "doctor")


def test_the_kernel_stops_a_job_at_its_memory_limit_though_there_is_swap(jobs):
    job = jobs.submit(f"{OVER_100_MIB}; sleep 600", "-l", "mem=100mb")
    assert jobs.cause(job) == "memory_limit"
    assert "was killed at its memory limit of 100 MiB" in jobs.output(job, "e")


def test_why_tells_when_temporary_files_used_up_the_memory(jobs):
    job = jobs.submit("head -c 200M /dev/zero >$TMPDIR/large", "-l", "mem=60mb")
    assert jobs.cause(job) == "memory_limit"
    assert "files on a tmpfs" in jobs.why(job)["text"]


def test_cached_files_give_way_and_cores_weigh(jobs):
    script = """head -c 200M /dev/zero >large && cat large >/dev/null && rm large &&
        cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup) && cat memory.max cpu.weight"""
    job = jobs.submit(script, "-l", "nodes=1:ppn=3,mem=60mb")
    assert jobs.cause(job) == "success"
    assert jobs.output(job).split() == [str(60 * 2**20), "300"]


def test_when_memory_runs_out_only_the_job_without_a_request_goes(jobs):
    def exhaust():
        job = jobs.submit("python3 -c 'held = [b\"x\" * 50_000_000 for _ in range(100)]'")
        assert jobs.cause(job) == "node_out_of_memory"

    assert jobs.survives(exhaust)


def test_a_jobs_shared_memory_outlives_its_owners_login(machine, jobs):
    job = jobs.running(
        "touch /dev/shm/kept; until rm gate; do sleep 1; done 2>&-; rm /dev/shm/kept"
    )
    patiently(lambda: machine.root.run("loginctl", "show-user", "ann").returncode)
    machine.ann.ok("touch", "gate")
    assert jobs.cause(job) == "success"


def test_a_step_of_the_clock_uses_up_no_walltime(machine, jobs):
    assert jobs.survives(lambda: machine.root.ok("date", "--set=+2 hours"))


def test_jobs_outlive_whatever_systemd_does_to_the_services(machine, jobs):
    def disturb():
        machine.root.ok("systemctl", "reload", SERVER)
        machine.root.ok("systemctl", "restart", AGENT, SERVER)
        machine.root.ok("systemctl", "daemon-reload")
        machine.root.ok("systemctl", "kill", "--signal=KILL", AGENT, SERVER)
        patiently(lambda: machine.ann.run("qstat").returncode == 0)

    assert jobs.survives(disturb)


@pytest.mark.parametrize(
    ("stop", "signalled", "told"),
    [("shut_down", True, "was shut down"), ("cut_power", False, "was restarted")],
)
def test_after_a_boot_jobs_run_again_or_are_lost(machine, jobs, stop, signalled, told):
    script = "trap 'echo saved; exit 0' TERM; sync; sleep 3000 & wait"
    again, once = jobs.running(script), jobs.running(script, "-r", "n")
    machine.root.ok("sync")
    getattr(machine, stop)()
    machine.switch_on()
    patiently(lambda: jobs.output(again).count("begun") == 2)
    assert ("saved" in jobs.output(again)) == signalled
    assert jobs.cause(once) == "node_lost"
    assert told in jobs.why(once)["text"]
    machine.ann.ok("qdel", again)
