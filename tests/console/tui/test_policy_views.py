"""The timeline, shares, GPUs and the keys that steer the scheduler, against a real cluster."""

import pytest
from textual import events

from qdeck_protocol.calls import GetOverview, GetRow
from tests.support.cluster import NO_PROFILE, Cluster
from tests.support.console import open_console
from tests.support.terminal import PtyConsole

SETTINGS = NO_PROFILE + "[nodes.n2]\ngpus = 2\n"


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("views"), SETTINGS)
    try:
        yield cluster.up(nodes=2, cores=4, memory="8gb")
    finally:
        cluster.down()


@pytest.fixture
def cluster(module_cluster):
    yield module_cluster
    for undoing in "cancel --all", "resume", "queue start batch":
        module_cluster.run("qdeck", *undoing.split())
    module_cluster.run("qdeck", "wait")


def sleeper(cluster, name, resources):
    return cluster.qsub("-N", name, "-l", resources, script="sleep 600\n").partition(".")[0]


async def select(console, job):
    await console.sees("live")
    console.app.screen.query_one("JobList").go_to_job(job)
    await console.sees(f"Why · {job} ")


async def row_of(console, job):
    return await console.app.link.call(GetRow(job))


async def test_the_timeline_shows_what_runs_what_is_kept_and_the_gap(cluster):
    long = sleeper(cluster, "long", "nodes=n1:ppn=4,walltime=40:50")
    wide = sleeper(cluster, "wide", "nodes=2:ppn=4,walltime=15:00")
    cluster.ok("qdeck", "reserve", "--at=+2h", "--for=1h", "--name=disks", "--note=[b]new")
    async with open_console(cluster) as console:
        await console.sees("live")
        await console.press("4")
        await console.sees("4 cores are free for 40 minutes", "the next", f"{long} long█")
        await console.sees(f"kept for job {wide} wide", "maintenance disks: [b]new", "ends by")
        while "the next 3 hours" not in console.text():
            await console.press("-" if "hours" not in console.text() else "+")
        await console.sees("disks: [b]new///")
        cluster.ok("qdeck", "unreserve", "disks")
        await console.sees_no("disks")
        await console.press("down")
        await console.sees("n2 · up")
        await console.press("up", "enter")
        await console.sees("filter: node:n1", "long")


async def test_shares_lead_to_the_jobs(cluster):
    sleeper(cluster, "mine", "nodes=1:ppn=3,mem=1gb")
    async with open_console(cluster) as console:
        await console.sees("live")
        await console.press("5")
        await console.sees("USER", "QUEUE", "1 GiB")
        assert console.line_with("batch").split()[2:5] == ["1", "0", "3"]
        await console.press("enter")
        await console.sees(f"filter: user:{console.app.link.status.user}", "mine")


async def test_gpus_are_on_the_list_the_map_and_the_heatmap(cluster):
    sleeper(cluster, "half", "gpus=0.5")
    async with open_console(cluster, (100, 30)) as console:
        await console.until(
            lambda: " 0.5 " in console.line_with("half") and "GPUS" in console.text()
        )
        await console.press("3")
        await console.sees("Packing by job", "0.5/2")
        await console.press("j", "m", *"vvvv")
        await console.sees("Heatmap: booked GPUs", "25%", "0.5 of 2 booked")


async def test_suspend_resume_and_requeue(cluster):
    job = sleeper(cluster, "frozen", "nodes=1")
    async with open_console(cluster) as console:
        await select(console, job)
        await console.press("z")
        await console.sees(f"$ qdeck suspend {job}")
        await console.until(lambda: "suspended" in console.line_with("● running"))
        assert (await row_of(console, job)).reason_code == "suspended"
        await console.press("Z")
        await console.sees(f"$ qdeck resume {job}")
        assert (await row_of(console, job)).reason_code == "running"
        await console.press("Q", "enter")
        await console.sees(f"Requeue job {job}?")
        await console.press("y")
        await console.until(lambda: len(cluster.json("show", job)["runs"]) == 2)


async def test_stopping_a_queue_pausing_and_starting_a_job_now(cluster):
    async with open_console(cluster) as console:
        await console.sees("live")
        await console.press("1")
        await console.sees("batch")
        await console.press("right", "O", *"disks", "enter")
        await console.sees("$ qdeck queue stop batch --note disks")
        job = sleeper(cluster, "urgent", "nodes=1")
        await console.press("2")
        await select(console, job)
        await console.sees("batch stopped", "○ waiting")
        await console.press("F", "y")
        await console.sees(f"$ qdeck start {job}", "● running")
        await console.press("1", "right")
        await console.sees("▌  stopped")
        await console.press("O")
        await console.sees("$ qdeck queue start batch")
        await console.sees_no("▌  stopped")
        await console.press("P", "enter", "2")
        await console.sees("CLUSTER PAUSED")
        await console.press("1")
        await console.sees("the cluster is paused")
        await console.press("P")
        await console.sees("$ qdeck resume")
        assert not (await console.app.link.call(GetOverview())).paused


def test_a_shell_in_the_job_and_back(cluster):
    job = sleeper(cluster, "inside", "nodes=1")
    with PtyConsole(cluster.home, SHELL="/bin/sh") as console:
        console.sees(f"Why · {job} inside")
        console.sees("● running")
        console.press("!")
        console.sees(f"$ qdeck shell {job}")
        console.press('echo "in=$PBS_JOBNAME"\r')
        console.sees("in=inside")
        console.screen.reset()  # It has no second screen, so the console is still on it.
        console.press("exit\r")
        console.sees("live")
        console.press("L")
        console.sees("What was done here")
        console.sees(f"$ qdeck shell {job}")


async def test_keys_that_arrive_together_keep_their_order(cluster):
    async with open_console(cluster) as console:

        def burst(*keys):
            for key in keys:
                console.app.post_message(events.Key(key, key if len(key) == 1 else None))

        await console.sees("live")
        burst("slash", *"abc", "ctrl+u", *"xyz", "backspace", "enter", "u")
        await console.sees("My jobs · filter: xy ")
        burst("s", *"sleep 100", "backspace")
        await console.sees("-- sleep 10 ")


async def test_an_open_array_takes_a_throttle_and_a_missing_fix_is_said(cluster):
    array = cluster.qsub("-N", "many", "-t", "1-9%1", script="sleep 600\n").partition(".")[0]
    async with open_console(cluster) as console:
        await select(console, array)
        await console.press("enter")
        await console.sees("9 tasks")
        await console.press("t", "3", "enter")
        await console.until(lambda: console.text().count("● running") == 3)
        await console.sees(f"Why · {array[:-2]}[1]")
        await console.press("x")
        await console.sees("shows no fix")


async def test_a_screen_full_of_clocks_moves_together(cluster):
    jobs = [sleeper(cluster, "young", "nodes=1") for _ in range(8)]
    async with open_console(cluster) as console:
        listing, link = console.app.screen.query_one("JobList"), console.app.link
        start = (await row_of(console, jobs[-1])).started

        def clock_at(seconds):
            link.now = lambda: start + seconds + 0.5
            listing._tick()
            return "".join(part.text for part in listing.draw(78, 12)[8]).split()[6]

        await console.until(lambda: console.text().count("● running") == 8)
        assert [clock_at(seconds) for seconds in (30, 31, 39, 41)] == ["30s", "30s", "30s", "41s"]
