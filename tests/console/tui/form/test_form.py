from contextlib import asynccontextmanager

import pytest
from textual import events

from qdeck_protocol.calls import GetJob, ListJobs
from qdeck_protocol.jobs import State
from qdeck_protocol.units import GIB
from tests.support.console import open_console


@pytest.fixture
def work(cluster, monkeypatch):
    monkeypatch.chdir(cluster.work)
    monkeypatch.delenv("VISUAL", raising=False)
    (cluster.work / "job.pbs").write_text("#PBS -N align -l nodes=1:ppn=2,mem=1gb\necho ran\n")
    return cluster.work


@asynccontextmanager
async def open_form(cluster, **which):
    async with open_console(cluster) as console:
        if which:
            console.app.call_later(console.app.open_form, **which)
        else:
            await console.press("s")
        await console.sees("Walltime")
        yield console


async def detail_of(console, job):
    return await console.app.link.call(GetJob(job))


async def job_count(console):
    return (await console.app.link.call(ListJobs())).total


async def test_a_path_and_enter_submit_once_however_fast_they_come(cluster, work):
    async with open_form(cluster) as console:
        for key in *"jo", "down", "1", "shift+tab", *"job.pbs", "enter", "enter":
            console.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await console.sees("Job 1 is queued.", "$ qsub -l nodes=1:ppn=1 job.pbs")
        cluster.wait_for("1")
        assert (work / "align.o1").read_text() == "ran\n"
        assert await job_count(console) == 1


async def test_fields_are_filled_refused_and_changed_and_the_twin_does_the_same(cluster, work):
    async with open_form(cluster) as console:
        await console.press("j", "tab")
        await console.sees("job.pbs", "2 cores on one node", "script line 1", "Memory    1gb")
        await console.press("tab", "tab", "tab", *"99gb", "enter")
        await console.sees("Not accepted as it is", "99 GiB")
        assert await job_count(console) == 0
        await console.press("ctrl+u", *"2gb")
        await console.sees("the form, overriding 1gb", "$ qsub -l mem=2gb job.pbs")
        await console.press("enter")
        await console.sees("Job 1 is queued.")
        cluster.ok("sh", "-c", console.app.twins[-1])
        first, second = [(await detail_of(console, job)).reading.request for job in "12"]
        assert first.demand.memory == 2 * GIB and first == second


async def test_the_twin_of_a_grid_engine_script_does_the_same(cluster, work):
    (work / "g.sh").write_text("#$ -cwd -h -pe smp 2\ntrue\n")
    async with open_form(cluster) as console:
        await console.press(*"g.sh")
        await console.sees("2 cores on one node")
        await console.press("tab", "ctrl+u", "3", "tab", "tab", *"2gb")
        await console.sees("qdeck submit -pe smp 3 g.sh  # with mem=2gb from the form")
        await console.press("ctrl+u", "tab", *"90m")
        await console.sees("qdeck submit -pe smp 3 -l h_rt=90m g.sh")
        await console.press("enter")
        await console.sees("Job 1 is queued.")
        cluster.ok("sh", "-c", console.app.twins[-1])
        first, second = [(await detail_of(console, job)).reading.request for job in "12"]
        assert (first.demand.cores, first.demand.walltime) == (3, 5400) and first == second


async def test_a_scripts_gpus_can_be_changed_and_cleared(start_cluster, monkeypatch):
    cluster = start_cluster(settings="[nodes.n1]\ngpus = 2\n")
    monkeypatch.chdir(cluster.work)
    (cluster.work / "train.pbs").write_text("#PBS -l nodes=1:ppn=2:gpus=2\ntrue\n")
    for job, keys, gpus in ("1", "0.5", 0.5), ("2", ["ctrl+u"], 0):
        async with open_form(cluster) as console:
            await console.type("train.pbs")
            await console.sees("GPUs      2")
            await console.press(*["down"] * 5, *keys)
            await console.sees(f"$ qsub -l gpus={gpus} train.pbs")
            await console.press("enter")
            await console.sees(f"Job {job} is queued.")
            row = (await detail_of(console, job)).row
            assert (row.cores, row.gpus) == (2, gpus)


async def test_a_command_runs_in_this_folder(cluster, work):
    async with open_form(cluster) as console:
        await console.type("pwd > where")
        await console.sees("$ qdeck run -- 'pwd > where'")
        await console.press("enter")
        await console.sees("Job 1 is queued.")
        cluster.wait_for("1")
        assert (work / "where").read_text() == f"{work}\n"


async def test_tab_goes_round_the_scripts_that_could_be_meant(cluster, work):
    (work / "job.sh").write_text("true\n")
    async with open_form(cluster) as console:
        await console.sees("Here: job.pbs  job.sh")
        await console.press("j", "tab")
        await console.sees("Tab: job.pbs  job.sh")
        await console.press("tab", "tab")
        await console.sees("$ qsub job.sh")
        await console.press("tab", "down", "3")
        await console.sees("$ qsub -l nodes=1:ppn=3 job.pbs")


async def test_a_misspelt_script_is_not_queued(cluster, work):
    async with open_form(cluster) as console:
        await console.press(*"jbo.pbs", "enter")
        await console.sees("There is no script or command called jbo.pbs.")
        await console.press("escape")
        await console.sees("No jobs yet")


async def test_the_editor_changes_the_script_or_writes_a_new_one(cluster, work, monkeypatch):
    monkeypatch.setenv("EDITOR", "no-such-editor")
    async with open_form(cluster) as console:
        await console.press(*"job.pbs", "ctrl+g")
        await console.sees("could not be started")
        console.app.clear_notifications()
        monkeypatch.setenv("EDITOR", "sed -i s/ppn=./ppn=3/")
        await console.press("ctrl+g")
        await console.sees("3 cores on one node")
        assert "ppn=3" in (work / "job.pbs").read_text()
        await console.press("ctrl+u", *"echo new", "ctrl+g")
        await console.sees("The script that you wrote", "1 hour")
        await console.press("enter")
        await console.sees("Job 1 is queued.")
        assert cluster.wait_for("1")["Resource_List.nodes"] == "1:ppn=3"
        assert (work / "STDIN.o1").read_text() == "new\n"


async def test_altering_a_waiting_job(cluster, work):
    cluster.qsub("-l", "nodes=1:ppn=3", script=cluster.gated())
    cluster.ok("qsub", "job.pbs")
    async with open_form(cluster, alter="2") as console:
        await console.sees("Alter job 2", "Cores     2")
        await console.press("1")
        await console.sees("1 core on one node", "$ qdeck alter 2 --cores 1 --nodes 1")
        await console.press("enter")
        await console.until(lambda: console.app.twins)
        cluster.wait_for("2")
        assert (await detail_of(console, "2")).row.cores == 1


async def test_fixing_a_script_and_running_only_the_failed_tasks(cluster, work, monkeypatch):
    (work / "each.pbs").write_text("#PBS -t 1-3 -l mem=1gb\ntest $PBS_ARRAYID != 2\n")
    cluster.ok("qsub", "-N", "typed", "each.pbs")
    cluster.run("qdeck", "wait", "1")
    monkeypatch.setenv("EDITOR", "sed -i -e s/1gb/2gb/ -e s/!=/=/")
    async with open_form(cluster, retry="1[]") as console:
        await console.sees("did not succeed (1)", "1 task", "$ qdeck retry 1 --failed")
        await console.press("ctrl+g")
        await console.sees("Use the changed script", "Memory    2gb")
        await console.press("enter")
        await console.sees("Job 2[] is queued.")
        cluster.ok("qdeck", "wait", "2")
        row = (await detail_of(console, "2")).row
        assert (row.state, row.tasks.total, row.memory, row.name) == (
            State.DONE,
            1,
            2 * GIB,
            "typed",
        )


async def test_declining_the_changed_script_shows_in_the_twin(cluster, work):
    cluster.ok("qsub", "job.pbs")
    cluster.wait_for("1")
    (work / "job.pbs").write_text("echo changed\n")
    async with open_form(cluster, retry="1") as console:
        await console.sees("$ qdeck retry 1  # with the changed script")
        await console.click("Use the changed script")
        await console.sees("$ qdeck retry 1 --as-submitted")


async def test_ctrl_c_in_the_editor_leaves_the_console_running(cluster, work, monkeypatch):
    monkeypatch.setenv("EDITOR", "kill -INT $PPID; sed -i s/ppn=./ppn=3/")
    async with open_form(cluster) as console:
        await console.press(*"job.pbs", "ctrl+g")
        await console.sees("3 cores on one node")
