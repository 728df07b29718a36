import os
import stat
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from qdeck_console.lifecycle.sharing import closed_folder
from tests.support.cluster import BIN, is_alive, kill_and_wait, wait_until
from tests.support.public_install import public_folder


def processes_of(cluster):
    return {
        process.pid
        for process in psutil.process_iter(["cmdline"])
        if any(word.startswith(str(cluster.home)) for word in process.info["cmdline"] or ())
    }


def pids(cluster):
    status = cluster.json("status")
    return {"server": status["server"]["pid"]} | {
        n["name"]: n["agent_pid"] for n in status["nodes"]
    }


def offers(cluster):
    return {n["name"]: (n["cores"], n["memory"] >> 20) for n in cluster.json("status")["nodes"]}


def start_sleeper(cluster):
    """The id and the process of a job that is running."""
    job = cluster.ok("qdeck", "run", "--name", "nap", "echo $$ > pid; exec sleep 300").strip()
    noted = cluster.work / "pid"
    return job, int(wait_until(lambda: noted.exists() and noted.read_text()))


def test_up_needs_nothing_and_down_leaves_nothing(unstarted):
    (unstarted.home / "qdeck.toml").unlink()
    unstarted.home.rmdir()
    assert "already down" in unstarted.ok("qdeck", "down")
    assert not unstarted.home.exists()
    assert unstarted.run("qdeck", "status").returncode == 3

    unstarted.ok("qdeck", "up")
    assert stat.S_IMODE(unstarted.home.stat().st_mode) == 0o700
    (node,) = unstarted.json("status")["nodes"]
    assert os.uname().nodename.startswith(node["name"])
    assert (node["state"], node["cores_used"], node["memory_used"]) == ("up", 0, 0)
    assert 0 < node["memory"] < psutil.virtual_memory().total
    assert {psutil.Process(pid).cwd() for pid in processes_of(unstarted)} == {"/"}

    unstarted.ok("qdeck", "down")
    assert not processes_of(unstarted)
    assert "already down" in unstarted.ok("qdeck", "down")


def test_up_tightens_the_folder_and_ignores_modules_in_the_current_one(unstarted):
    unstarted.home.chmod(0o777)
    (unstarted.work / "msgpack.py").write_text("raise SystemExit('the wrong msgpack')")
    unstarted.up()
    assert stat.S_IMODE(unstarted.home.stat().st_mode) == 0o700


def test_up_leaves_a_folder_of_all_users_alone(unstarted):
    unstarted.home.chmod(0o1777)
    assert "shared by all users" in unstarted.run("qdeck", "up").stderr
    assert stat.S_IMODE(unstarted.home.stat().st_mode) == 0o1777


def test_another_users_folder_is_refused(unstarted):
    theirs = unstarted.work if os.geteuid() == 0 else "/usr"
    if os.geteuid() == 0:
        os.chown(theirs, 12345, 12345)
    before = os.listdir(theirs)
    done = unstarted.run("qdeck", "up", env={"QDECK_HOME": str(theirs)})
    assert (done.returncode, "belongs to another user" in done.stderr) == (2, True)
    assert os.listdir(theirs) == before


def test_several_ups_at_once_start_one_of_each(unstarted):
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda _: unstarted.ok("qdeck", "up", "--nodes", 2), range(3)))
    assert sum("already up" in text for text in said) == 2
    assert len(processes_of(unstarted)) == 5  # The server; an agent and a launcher for each node.


def test_up_restarts_only_what_died(start_cluster):
    cluster = start_cluster(nodes=2)
    for victim in "n2", "server":
        before = pids(cluster)
        kill_and_wait(before[victim])
        cluster.ok("qdeck", "up")
        assert [name for name, pid in pids(cluster).items() if pid != before[name]] == [victim]


def test_up_passes_on_the_servers_refusal(unstarted):
    (unstarted.home / "qdeck.toml").write_text("kill_dealy = 3\n")
    done = unstarted.run("qdeck", "up")
    assert done.returncode == 2
    assert "kill_delay" in done.stderr
    assert "Traceback" not in done.stderr
    assert not processes_of(unstarted)


def test_the_layout_is_remembered_and_can_change(start_cluster):
    cluster = start_cluster(nodes=2, cores=3, memory="7800mb")
    cluster.ok("qdeck", "down")
    cluster.ok("qdeck", "up")
    assert offers(cluster) == {"n1": (3, 7800), "n2": (3, 7800)}
    before = pids(cluster)
    cluster.ok("qdeck", "up", "--nodes", 1)
    assert pids(cluster) == {"server": before["server"], "n1": before["n1"]}
    assert not is_alive(before["n2"])
    cluster.ok("qdeck", "down")
    cluster.ok("qdeck", "up", "--cores", 16)
    assert offers(cluster) == {"n1": (16, 7800)}
    cluster.ok("qdeck", "up", "--reset", "--cores", 5)
    ((name, (cores, _)),) = offers(cluster).items()
    assert (os.uname().nodename.startswith(name), cores) == (True, 5)


def test_running_jobs_block_a_smaller_layout_and_down(cluster):
    job, pid = start_sleeper(cluster)
    held = cluster.ok("qdeck", "run", "--hold", "true").strip()
    for refused in ["up", "--cores", 2], ["down"]:
        done = cluster.run("qdeck", *refused)
        assert (done.returncode, job in done.stderr) == (2, True), done.stderr
    cluster.ok("qdeck", "up", "--nodes", 2)
    assert offers(cluster) == {"n1": (4, 8192), "n2": (4, 8192)}
    assert is_alive(pid)

    cluster.ok("qdeck", "down", "--cancel")
    assert not is_alive(pid)
    assert not processes_of(cluster)
    cluster.ok("qdeck", "up")
    assert {j["id"]: j["state"] for j in cluster.json("jobs")} == {job: "cancelled", held: "held"}


@pytest.mark.parametrize("victims", [["server"], ["n1"], ["server", "n1", "n2"], ["everything"]])
def test_down_copes_with_dead_processes(start_cluster, victims):
    cluster = start_cluster(nodes=2, cores=1)
    job, pid = start_sleeper(cluster)
    waiting = cluster.ok("qdeck", "run", "--nodes", 2, "touch", "ran").strip()
    known = pids(cluster)
    for victim in processes_of(cluster) if victims == ["everything"] else map(known.get, victims):
        kill_and_wait(victim)
    cluster.ok("qdeck", "down", "--cancel")
    assert not is_alive(pid)
    assert not processes_of(cluster)
    assert not (cluster.work / "ran").exists()
    cluster.ok("qdeck", "up")
    cluster.ok("qdeck", "wait", waiting)
    assert cluster.json("show", job)["row"]["state"] == "cancelled"


def test_down_does_not_cancel_a_job_that_was_waiting_when_the_server_died(start_cluster):
    cluster = start_cluster(cores=1)
    job, pid = start_sleeper(cluster)
    waiting = cluster.ok("qdeck", "run", "sleep", 300).strip()
    kill_and_wait(pids(cluster)["server"])
    kill_and_wait(pid)
    cluster.ok("qdeck", "down", "--cancel")
    cluster.ok("qdeck", "up")
    assert {j["id"]: j["state"] for j in cluster.json("jobs")} == {
        job: "failed",
        waiting: "running",
    }


def test_down_works_when_the_server_is_dead_and_cannot_start(cluster):
    kill_and_wait(pids(cluster)["server"])
    (cluster.home / "qdeck.toml").write_text("not toml")
    cluster.ok("qdeck", "down")
    assert not processes_of(cluster)


def test_qdeck_alone_starts_a_cluster_and_prints_a_snapshot(unstarted):
    done = unstarted.run("qdeck", env={"PATH": str(BIN)})  # This machine may have a scheduler.
    assert "qdeck down" in done.stderr
    assert "1 node" in done.stdout
    assert "qdeck run" in done.stdout


@pytest.mark.parametrize("rival", ["qsub", "sbatch"])
def test_no_cluster_starts_by_itself_beside_another_scheduler(unstarted, rival):
    (unstarted.work / rival).touch(0o755)
    env = {"PATH": f"{BIN}:{unstarted.work}"}
    for words in [], ["run", "true"]:
        done = unstarted.run("qdeck", *words, env=env)
        assert (done.returncode, rival in done.stderr, "qdeck up" in done.stderr) == (3, True, True)
    assert not processes_of(unstarted)


def test_a_closed_folder_is_found_on_the_way_to_python(monkeypatch):
    folder = public_folder()
    (folder / "closed").mkdir(0o700)
    (folder / "closed/python").symlink_to("/bin/sh")
    (folder / "python").symlink_to("closed/python")
    monkeypatch.setattr("sys.executable", str(folder / "python"))
    assert closed_folder() == folder / "closed"
