import asyncio
import re
import sys
from datetime import timedelta
from pathlib import Path

import pytest

import qdeck
from tests.support.cluster import kill_and_wait

DOCS = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.chdir(cluster.work)
    with qdeck.Cluster(cluster.home) as connected:
        yield connected


def test_the_manuals_examples_run(cluster):
    blocking, asynchronous = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)
    assert cluster.ok(sys.executable, "-c", blocking).startswith("done Job 21")
    assert (cluster.work / "count.txt").read_text() == "20\n"
    assert cluster.ok(sys.executable, "-c", asynchronous).endswith("3 of 3\n")


def test_thousands_of_jobs_in_one_call_keep_their_order(client):
    ids = client.submit_all(qdeck.Job("true", name=f"j{n}", hold=True) for n in range(2000))
    assert [(row.id, row.name) for row in client.jobs()] == [
        (i, f"j{n}") for n, i in enumerate(ids)
    ]
    client.cancel(*ids)
    assert {row.state for row in client.wait_all(ids)} == {qdeck.State.CANCELLED}


def test_values_folder_and_environment_reach_the_job(client, cluster):
    (cluster.work / "sub").mkdir()
    job = qdeck.Job(
        'echo "$A"; pwd',
        cores=2,
        memory=2**30,
        walltime=timedelta(minutes=2),
        folder="sub",
        environment={"A": "a, b"},
        output="out",
    )
    row = client.wait(client.submit(job))
    assert (row.cores, row.memory, row.walltime) == (2, 2**30, 120)
    assert (cluster.work / "sub/out").read_text() == f"a, b\n{cluster.work / 'sub'}\n"


def test_an_id_may_be_a_number_and_is_never_a_list_of_digits(client):
    ids = client.submit_all(qdeck.Job("true", hold=n != 11) for n in range(12))
    assert [row.id for row in client.wait_all(ids[-1], timeout=30)] == ["12"]
    later = client.submit(qdeck.Job("exit $N", after=[12], environment={"N": 3}))
    assert client.show(client.wait(int(later)).id).ending.exit_code == 3


@pytest.mark.parametrize(
    "slip, words",
    [
        (lambda client: client.cancel(["1", "2"]), "not by a list"),
        (lambda client: client.submit("echo hi"), "qdeck.Job"),
        (lambda client: client.submit(qdeck.Job("echo {}", each="abc")), "takes a list"),
        (lambda client: client.submit(qdeck.Job("true", environment={"A": None})), "Give text"),
    ],
)
def test_a_slip_in_a_call_is_named(client, slip, words):
    with pytest.raises(qdeck.Refusal, match=words):
        slip(client)


def test_a_program_that_never_closes_its_cluster_ends_quietly(cluster):
    done = cluster.run(sys.executable, "-c", "import qdeck; c = qdeck.Cluster(); c.nodes()")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_can_end_and_leaves_the_connection_to_its_parent(cluster):
    program = "import os, qdeck; c = qdeck.Cluster(); os.fork() or exit(); os.wait(); c.nodes()"
    cluster.ok(sys.executable, "-c", program)


def test_a_refusal_among_many_says_which_were_queued(client):
    jobs = [qdeck.Job("true"), qdeck.Job("true", cores=99), qdeck.Job("true")]
    with pytest.raises(qdeck.PartlySubmitted, match="The job at index 1") as refusal:
        client.submit_all(jobs)
    assert (refusal.value.fault, refusal.value.jobs) == (qdeck.Fault.TOO_BIG, ["1", None, "2"])


def test_hold_alter_release_watch_and_retry(client, cluster):
    (cluster.work / "fail.pbs").write_text("#PBS -h\nexit 3\n")
    job = client.qsub("fail.pbs")
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.01)
    with pytest.raises(qdeck.Refusal, match="Did you mean memory"):
        client.alter(job, memroy="1gb")
    client.alter(job, memory="1gb")
    rows = client.watch(job)
    assert next(rows).state is qdeck.State.HELD
    client.release(job)
    assert list(rows)[-1].reason == "exit code 3"
    assert client.wait(client.retry(job, memory="2gb")).memory == 2**31


async def test_waiting_and_submitting_outlast_a_restart(cluster, monkeypatch):
    monkeypatch.chdir(cluster.work)
    async with qdeck.AsyncCluster(cluster.home) as client:
        first = await client.submit(qdeck.Job(cluster.gated()))
        waiting = asyncio.create_task(client.wait(first))
        kill_and_wait(cluster.json("status")["server"]["pid"])
        submitting = asyncio.create_task(client.submit(qdeck.Job("true")))
        await asyncio.to_thread(cluster.ok, "qdeck", "up")
        cluster.open_gate()
        assert ((await waiting).state, await submitting) == (qdeck.State.DONE, "2")


def test_no_cluster_is_a_refusal(tmp_path):
    with pytest.raises(qdeck.Refusal, match="qdeck up"):
        qdeck.Cluster(tmp_path)
