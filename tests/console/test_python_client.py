import asyncio
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

import qdeck
from qdeck_console.commands import Surroundings
from tests.support.cluster import Cluster, kill_and_wait, wait_until

DOCS = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.chdir(cluster.work)
    with qdeck.Cluster(cluster.home) as connected:
        yield connected


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    """For tests that need no particular job numbers."""
    cluster = Cluster(tmp_path_factory.mktemp("python")).up()
    yield cluster
    cluster.down()


@pytest.fixture
def guest(common, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with qdeck.Cluster(common.home) as connected:
        yield connected


def held(**options):
    return qdeck.Job("true", hold=True, **options)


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
        (lambda client: client.submit(qdeck.Job(["echo", None])), "word of the command"),
        (lambda client: client.submit(qdeck.Job("echo \ud800")), "no program can be given"),
        (lambda client: client.submit(held(array=5)), "task indexes"),
        (lambda client: client.submit(held(array=range(0))), "task indexes"),
        (lambda client: client.submit(held(output=5)), "`output` is of type int"),
        (lambda client: client.submit(held(environment=["A=1"])), "Give a dict"),
        (lambda client: client.submit_all(held()), "use submit"),
        (lambda client: client.submit_all([held(), held(folder="no")]), "index 1.*0 jobs"),
        (lambda client: client.wait(1, timeout="3"), "number of seconds"),
        (lambda client: client.wait_all([10**9, client.submit(held())], 30), "no job"),
        (lambda client: client.qsub("-I"), "needs a terminal"),
        (lambda client: asyncio.run(qdeck.AsyncCluster().nodes()), "async with"),
    ],
)
def test_a_slip_in_a_call_is_named(guest, slip, words):
    with pytest.raises(qdeck.Refusal, match=words):
        slip(guest)


def test_paths_numbers_and_ranges_mean_what_they_do_in_python(guest):
    (program := Path("./run")).write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    job = qdeck.Job([program, 1, 0.5], array=range(2, 7, 2), after=None, output="out")
    assert guest.wait(guest.submit(job), timedelta(minutes=1)).tasks.done == 3
    assert Path("out-6").read_text() == "1 0.5\n"
    Path("true").write_text("Data, and no program.")
    assert guest.wait(guest.submit(qdeck.Job([Path("true")]))).state is qdeck.State.DONE
    assert guest.wait(guest.submit(qdeck.Job(program))).state is qdeck.State.DONE


def test_a_job_keeps_what_it_was_given(guest):
    parent, variables = guest.submit(held()), {"N": 1}
    job = qdeck.Job("true", after=iter([parent]), environment=variables)
    variables["N"] = 2
    for detail in map(guest.show, guest.submit_all([job, job])):
        assert [link.job for link in detail.parents] == [parent]
        assert detail.submission.variables["N"] == "1"


def test_a_generator_may_use_the_cluster(guest):
    assert len(guest.submit_all(held(after=guest.submit(held())) for _ in range(2))) == 2


def test_changes_are_read_as_a_job_reads_them(guest, tmp_path):
    Path("sub").mkdir()
    parent, job = guest.submit_all([held(), qdeck.Job("pwd; echo e >&2", hold=True, output="old")])
    guest.alter(job, after=[parent], folder="sub", output="out", error="err", hold=False)
    assert guest.status(job).reason_code == "dependency"
    guest.alter(job, after=[])
    guest.wait(job)
    assert [Path("sub", name).read_text() for name in ("out", "err")] == [
        f"{tmp_path}/sub\n",
        "e\n",
    ]
    guest.wait(guest.retry(job, output="again"))
    assert Path("sub/again").read_text() == f"{tmp_path}/sub\ne\n"


def test_a_timeout_of_zero_asks_whether_a_job_has_ended(guest):
    job = guest.submit(held())
    with pytest.raises(TimeoutError, match=f"Job {job} has not ended"):
        guest.wait(job, timeout=0)
    guest.cancel(job)
    assert guest.wait(job, timeout=0).state is qdeck.State.CANCELLED


def test_any_number_of_jobs_can_be_watched_at_once(guest):
    ids = guest.submit_all(held() for _ in range(70))
    watches = [guest.watch(job) for job in ids]
    assert {next(rows).state for rows in watches} == {qdeck.State.HELD}
    guest.cancel(ids[-1])
    assert list(watches[-1])[-1].state is qdeck.State.CANCELLED


def test_closing_ends_the_calls_of_other_threads(guest):
    rows = guest.watch(guest.submit(held()))
    next(rows)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(next, rows)
        wait_until(waiting.running)
        guest.close()
        for call in waiting.result, guest.nodes:
            with pytest.raises(qdeck.Refusal, match="is closed"):
                call()


async def test_a_closed_cluster_does_not_connect_again(common):
    async with qdeck.AsyncCluster(common.home) as client:
        pass
    with pytest.raises(qdeck.Refusal, match="is closed"):
        await client.nodes()


def test_a_cluster_that_is_dropped_leaves_no_connection(common):
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(5):
        qdeck.Cluster(common.home).nodes()
    wait_until(lambda: len(os.listdir("/proc/self/fd")) <= before)


def test_a_cluster_and_its_refusals_pass_between_processes(common):
    program = """
import multiprocessing, qdeck
def inherited(cores): return cluster.submit_all([qdeck.Job("true", cores=cores)])
with qdeck.Cluster() as cluster, multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(cluster.wait_all, [pool.apply(inherited, [1])])[0].state)
    try: pool.apply(inherited, [99])
    except qdeck.PartlySubmitted as refusal: print(refusal.fault, refusal.jobs)
"""
    assert common.ok(sys.executable, "-c", program) == "done\ntoo_big [None]\n"


def test_ctrl_c_in_a_batch_says_what_was_queued(guest):
    def interrupt():
        wait_until(lambda: guest.jobs("name:cut"))
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught, ThreadPoolExecutor() as threads:
        threads.submit(interrupt)
        guest.submit_all([held(name="cut")] * 10_000)
    rows = guest.jobs("name:cut")
    (note,) = caught.value.__notes__
    assert f" {len(rows):,} jobs got queued" in note and note.endswith(f" {rows[-1].id}.")


async def test_a_batch_tells_the_unanswered_from_the_unsent(cluster, monkeypatch):
    monkeypatch.setattr("qdeck_console.steady.RECONNECT_SECONDS", 0)
    async with qdeck.AsyncCluster(cluster.home) as client:
        kill_and_wait(cluster.json("status")["server"]["pid"])
        with pytest.raises(qdeck.PartlySubmitted, match="400 more may have") as refusal:
            await client.submit_all([held()] * 401)
    assert refusal.value.unknown == list(range(400))


def test_a_program_that_never_closes_its_cluster_ends_quietly(cluster):
    done = cluster.run(sys.executable, "-c", "import qdeck; c = qdeck.Cluster(); c.nodes()")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_program_ends_quietly_while_a_daemon_thread_waits(common):
    program = """
import qdeck, threading
cluster = qdeck.Cluster()
job = cluster.submit(qdeck.Job("true", hold=True))
threading.Thread(target=cluster.wait, args=[job], daemon=True).start()
for _ in range(50): cluster.nodes()
"""
    done = common.run(sys.executable, "-c", program)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_can_end_and_leaves_the_connection_to_its_parent(cluster):
    program = "import os, qdeck; c = qdeck.Cluster(); os.fork() or exit(); os.wait(); c.nodes()"
    cluster.ok(sys.executable, "-c", program)


def test_a_refusal_among_many_says_which_were_queued(client):
    jobs = [qdeck.Job("true"), qdeck.Job("true", cores=99), qdeck.Job("true")]
    with pytest.raises(qdeck.PartlySubmitted, match="The job at index 1") as refusal:
        client.submit_all(jobs)
    assert (refusal.value.fault, refusal.value.jobs) == (qdeck.Fault.TOO_BIG, ["1", None, "2"])


def test_the_clients_own_refusals_name_arguments_and_not_options():
    for job, words in (
        (qdeck.Job("true", output="nope/x"), "with `output`."),
        (qdeck.Job("true", error="nope/x"), "with `error`."),
        (qdeck.Job("true", nodes="1:ppn=2", cores=2), "Both nodes=1:ppn=2 and cores=2"),
    ):
        with pytest.raises(qdeck.Refusal, match=words):
            job.submission(Surroundings.current())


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
    monkeypatch.chdir(cluster.home)
    async with qdeck.AsyncCluster(".") as client:
        monkeypatch.chdir(cluster.work)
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


@pytest.mark.parametrize(
    ("asked", "advice"), [({"cores": 99}, "cores=4"), ({"memory": "99gb"}, 'memory="8gb"')]
)
def test_a_job_too_big_is_told_which_argument_would_fit(guest, asked, advice):
    with pytest.raises(qdeck.Refusal, match=f":  {advice}"):
        guest.submit(held(**asked))
    with pytest.raises(qdeck.Refusal, match=f":  {advice}"):
        guest.alter(guest.submit(held()), **asked)
