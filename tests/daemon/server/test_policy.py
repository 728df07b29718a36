"""The policy on live agents, and its calls."""

import json
import sys

import pytest

from qdeck_protocol import calls, policy
from qdeck_protocol.refusal import Refusal
from tests.support.cluster import NO_PROFILE, kill_and_wait, wait_until

# Cores, walltime and run time in minutes. Job 2 waits for 1; 3 backfills, and 4 may not.
JOBS = [(3, 4, 4), (4, 4, 2), (1, 2, 1), (1, 5, 5), (2, 600, 9), (2, 60, 1), (4, 30, 3)]


def replayed(cluster, **order):
    done = cluster.ok(sys.executable, "-m", "qdeck_daemon.replay", json.dumps(order))
    return json.loads(done.splitlines()[-1])


async def test_a_small_log_starts_in_the_same_order_on_live_agents(start_cluster):
    cluster = start_cluster(cores=4)
    lines = [
        f"{n} {n} -1 {60 * ran} {cores} -1 -1 -1 {60 * asked} -1 1 1\n"
        for n, (cores, asked, ran) in enumerate(JOBS, 1)
    ]
    (log := cluster.work / "small.swf").write_text("".join(lines))
    starts = {int(n): at for n, at in replayed(cluster, log=str(log), cores=4)["starts"].items()}
    for n, (cores, asked, _) in enumerate(JOBS, 1):
        cluster.qsub(
            "-l", f"nodes=1:ppn={cores},walltime={asked}:00", script=cluster.gated(f"g{n}")
        )
    async with await cluster.client() as client:
        for n in sorted(starts, key=lambda n: starts[n] + 60 * JOBS[n - 1][2]):
            cluster.open_gate(f"g{n}")
            cluster.wait_for(n)
        rows = (await client.call(calls.ListJobs(order=calls.Order.STARTED))).rows
        report = await client.call(policy.GetReport(policy.Party.QUEUE))
    order = sorted(starts, key=lambda n: (starts[n], n))
    assert [int(row.id) for row in rows] == order != sorted(order)
    assert [(row.name, row.jobs, row.failed) for row in report.rows] == [("batch", 7, 0)]
    assert replayed(cluster)["measures"]["jobs"] == 7


async def test_stops_and_reservations_outlive_the_server(cluster):
    async with await cluster.client() as client:
        made = await client.call(policy.Reserve("+5d", duration="8h", note="new disks"))
        await client.call(calls.ActOnQueues(calls.QueueVerb.STOP, None))
        with pytest.raises(Refusal, match="not a start time"):
            await client.call(policy.Reserve("soon"))
    long, short = cluster.qsub("-l", "walltime=240:00:00"), cluster.qsub("-l", "walltime=60")
    kill_and_wait(cluster.json("status")["server"]["pid"])
    cluster.ok("qdeck", "up")
    async with await cluster.client() as client:
        assert "was paused by" in (await client.call(calls.GetOverview())).paused
        assert not (await client.call(policy.StartNow([short])))[0].fault
        cluster.wait_for(short)
        await client.call(calls.ActOnQueues(calls.QueueVerb.START, None))
        assert "maintenance (new disks) starts" in cluster.json("why", long)["reasons"][0]["text"]
        timeline = await client.call(policy.GetTimeline())
        assert [span.kind for span in timeline.nodes[0].spans] == ["maintenance"]
        await client.call(policy.Unreserve([made.subject]))
    cluster.wait_for(long)


async def test_a_job_sees_its_gpus_and_makes_way_for_a_higher_queue(start_cluster):
    spare = "[queues.spare]\npriority = -1\npreemptible = true\nlogin_shell = false\n"
    cluster = start_cluster(settings=f"{NO_PROFILE}\n{spare}[nodes.n1]\ngpus = 2\n")
    seen = cluster.work / "seen"
    note = f'echo "$PBS_JOBNAME:$CUDA_VISIBLE_DEVICES" >>{seen}\n'
    cluster.wait_for(cluster.qsub("-N", "none", script=note))
    low = cluster.qsub(
        "-N", "low", "-q", "spare", "-l", "nodes=1:gpus=2", script=note + cluster.gated()
    )
    wait_until(lambda: "low" in seen.read_text())
    async with await cluster.client() as client:
        rows = (await client.call(policy.GetShares())).rows
    assert [row.running.gpus for row in rows] == [2, 2]
    assert cluster.node("n1")["gpus_used"] == 2
    cluster.wait_for(cluster.qsub("-N", "high", "-l", "nodes=1:gpus=0.5", script=note))
    cluster.open_gate()
    assert cluster.wait_for(low)["exit_status"] == "0"
    assert seen.read_text().split() == ["none:", "low:0,1", "high:0", "low:0,1"]
    assert "made way for job 3" in " ".join(cluster.ok("qdeck", "show", low).split())


def test_a_reservation_that_is_already_over_is_refused(start_cluster):
    done = start_cluster().run("qdeck", "reserve", "--at", "2020-01-31T08:00", "--for", "4h")
    assert "must end after its start, and after now" in done.stderr
