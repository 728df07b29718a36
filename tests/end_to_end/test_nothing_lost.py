"""What was acknowledged survives kill -9, runs once, and has its cores to itself."""

import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import psutil
import pytest

from qdeck_protocol import home as homes
from qdeck_protocol.calls import GetJob
from qdeck_protocol.codec import decode
from tests.support.cluster import kill_and_wait, wait_until


def logging_script(cluster, tag, body, exit_code=0):
    """The job itself writes when it began and ended, so the scheduler's word is not needed."""
    log = f'"{tag} $QDECK_JOB_ID" >>{cluster.work}/log'
    return f"#!/bin/sh\necho began {log}\n{body}\necho ended {log}\nexit {exit_code}\n"


def log_lines(cluster):
    (log := cluster.work / "log").touch()
    return [line.split() for line in log.read_text().splitlines()]


def tags_that(cluster, did):
    return Counter(tag for word, tag, _ in log_lines(cluster) if word == did)


async def assert_no_core_was_shared(cluster):
    taken = set()
    async with await cluster.client() as client:
        for word, _, job in log_lines(cluster):
            (run,) = (await client.call(GetJob(job, brief=True))).runs
            cores = {(share.node, slot) for share in run.shares for slot in share.slots}
            assert word == "ended" or not cores & taken, f"job {job} began on busy cores"
            taken ^= cores
    assert not taken


def kill(cluster, victims):
    status = cluster.json("status")
    pids = {node["name"]: node["agent_pid"] for node in status["nodes"]}
    pids["server"] = status["server"]["pid"]
    for victim in victims:
        kill_and_wait(pids[victim])


@pytest.mark.parametrize("victims", [["server"], ["n1"], ["server", "n1", "n2"]], ids="+".join)
async def test_crashes_under_a_stream_of_submissions(start_cluster, victims):
    cluster, acknowledged, tags = start_cluster(nodes=2, cores=3), {}, count()
    enough = threading.Event()

    def keep_submitting():
        while not enough.wait(0.03):
            tag = next(tags)
            script = logging_script(cluster, tag, f"sleep 0.{tag % 3}", exit_code=tag % 5)
            done = cluster.run("qsub", "-l", f"nodes=1:ppn={1 + tag % 2}", stdin=script)
            if done.returncode == 0:
                acknowledged[tag] = done.stdout.strip()
            else:
                assert "qdeck up" in done.stderr, done.stderr

    def await_more():
        target = len(acknowledged) + 10
        wait_until(lambda: len(acknowledged) >= target)

    with ThreadPoolExecutor() as pool:
        streams = [pool.submit(keep_submitting) for _ in range(2)]
        try:
            for _ in range(3):
                await_more()
                kill(cluster, victims)
                cluster.ok("qdeck", "up")
            await_more()
        finally:
            enough.set()
    for stream in streams:
        stream.result()
    cluster.wait_until_idle()

    once = Counter(map(str, acknowledged))
    assert len(set(acknowledged.values())) == len(once)
    assert tags_that(cluster, "began") == tags_that(cluster, "ended") == once
    async with await cluster.client() as client:
        for tag, job in acknowledged.items():
            assert (await client.call(GetJob(job, brief=True))).ending.exit_code == tag % 5
    await assert_no_core_was_shared(cluster)
    assert [node["cores_used"] for node in cluster.json("nodes")] == [0, 0]


@pytest.mark.parametrize("victims", [["server"], ["n1"], ["server", "n1"]], ids="+".join)
async def test_an_array_goes_on_across_an_outage(cluster, victims):
    body = f'if [ "$PBS_ARRAYID" = 2 ]; then {cluster.gated("second")} else {cluster.gated()} fi'
    script = logging_script(cluster, "$PBS_ARRAYID", body, "$((PBS_ARRAYID == 2 ? 7 : 0))")
    cluster.qsub("-t", "1-20", script=script)
    wait_until(lambda: len(tags_that(cluster, "began")) == 4)
    kill(cluster, victims)
    cluster.open_gate("second")
    wait_until(lambda: tags_that(cluster, "ended"))
    cluster.ok("qdeck", "up")

    assert cluster.wait_for("1[2]")["exit_status"] == "7"
    wait_until(lambda: "5" in tags_that(cluster, "began"))
    assert cluster.states(*(f"1[{task}]" for task in range(1, 7))) == "RCRRRQ"
    assert cluster.node("n1")["cores_used"] == 4
    cluster.open_gate()
    cluster.wait_until_idle()
    assert tags_that(cluster, "began") == Counter(map(str, range(1, 21)))
    tally = cluster.json("show", "1")["row"]["tasks"]
    assert (tally["done"], tally["failed"]) == (19, 1)
    await assert_no_core_was_shared(cluster)


def test_a_job_whose_launcher_died_keeps_its_cores_and_ends_as_not_known(cluster):
    script = logging_script(cluster, "orphan", cluster.gated())
    orphan = cluster.qsub("-l", "nodes=1:ppn=4", script=script)
    wait_until(lambda: tags_that(cluster, "began"))
    pid = wait_until(lambda: cluster.attributes(orphan).get("session_id"))
    launcher = psutil.Process(int(pid)).parent()
    assert str(cluster.home) in " ".join(launcher.cmdline())
    kill_and_wait(launcher.pid)
    cluster.ok("qdeck", "up")
    later = cluster.qsub(script=logging_script(cluster, "later", ""))
    assert cluster.states(orphan, later) == "RQ"
    cluster.open_gate()
    assert cluster.wait_for(later)["exit_status"] == "0"
    assert cluster.json("why", orphan)["reasons"][0]["code"] == "not_known"
    assert [tag for _, tag, _ in log_lines(cluster)] == ["orphan", "orphan", "later", "later"]


def test_holds_alterations_dependencies_and_deletions_survive(cluster):
    held, altered, deleted = (cluster.qsub("-h") for _ in range(3))
    child = cluster.qsub("-W", f"depend=afterok:{held}")
    cluster.ok("qalter", "-l", "walltime=3:00:00", altered)
    cluster.ok("qdel", deleted)
    kill(cluster, ["server"])
    cluster.ok("qdeck", "up")
    assert cluster.states(held, altered, deleted, child) == "HHCH"
    assert cluster.attributes(altered)["Resource_List.walltime"] == "03:00:00"
    assert cluster.qsub("-h") == "5.srv"
    cluster.ok("qrls", held)
    assert cluster.wait_for(child)["exit_status"] == "0"


def pass_on_requests(client, server):
    while data := client.recv(65536):
        server.sendall(data)


def carry(listener, home, cut):
    """Carry one connection. With `cut`, hang up in place of the answer, and return that."""
    with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as server:
        homes.connect(server, str(home))
        requests = threading.Thread(target=pass_on_requests, args=(client, server))
        requests.start()
        try:
            while size := server.recv(4, socket.MSG_WAITALL):
                body = server.recv(int.from_bytes(size), socket.MSG_WAITALL)
                if cut and (step := decode(body, list))[0] == "print":
                    return step[2].decode()
                client.sendall(size + body)
        finally:
            client.shutdown(socket.SHUT_RDWR)
            requests.join()
    return None


@contextmanager
def lossy_link(cluster, folder, cuts):
    """A cluster folder that leads to `cluster` once for each of `cuts`; the answers it lost."""

    def serve():
        with listener:
            return [carry(listener, cluster.home, cut) for cut in cuts]

    listener = socket.socket(socket.AF_UNIX)
    homes.attach(listener, str(folder), listen=True)
    listener.settimeout(30)
    listener.listen()
    with ThreadPoolExecutor() as pool:
        yield pool.submit(serve)


def test_a_lost_reply_is_retried_and_gives_the_same_job(cluster, tmp_path):
    with lossy_link(cluster, tmp_path, [True, True, False]) as lost:
        script = logging_script(cluster, "only", "")
        job = cluster.qsub(script=script, env={"QDECK_HOME": str(tmp_path)})
    assert lost.result() == [f"{job}\n", f"{job}\n", None]
    cluster.wait_until_idle()
    assert len(cluster.json("jobs")) == 1
    assert tags_that(cluster, "began") == {"only": 1}


def test_a_client_that_gives_up_says_that_the_outcome_is_not_known(cluster, tmp_path):
    with lossy_link(cluster, tmp_path, [True]) as lost:
        env = {"QDECK_HOME": str(tmp_path), "PBS_CLIENTRETRY": "1"}
        assert "The outcome is not known" in cluster.refused("qsub", env=env)
    assert cluster.wait_for(lost.result()[0].strip())["exit_status"] == "0"
