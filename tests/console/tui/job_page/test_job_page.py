import threading
from contextlib import asynccontextmanager

from qdeck_console.tui.host import OpenJob
from qdeck_console.tui.job_page import output
from qdeck_protocol.calls import GetRow
from qdeck_protocol.jobs import State
from tests.support.console import open_console


@asynccontextmanager
async def open_page(cluster, job, tab="why"):
    async with open_console(cluster) as console:
        console.app.post_message(OpenJob(job, tab))
        await console.sees(f"Job {job}  ")
        yield console


async def row_of(console, job):
    return await console.app.link.call(GetRow(job))


async def test_one_key_releases_a_held_job(cluster):
    cluster.qsub("-h", "-N", "[red]x")
    async with open_page(cluster, "1") as console:
        await console.sees("Why it waits", "x applies the remedy", "Job 1  [red]x")
        await console.press("x")
        await console.sees("How it ended")
        assert (await row_of(console, "1")).state is State.DONE
        console.app.clear_notifications()
        await console.click("Timeline")
        await console.sees("submitted", "released", "started", "ended")


async def test_one_key_shrinks_a_waiting_job_so_that_it_starts(cluster):
    cluster.qsub("-l", "mem=5gb", script=cluster.gated())
    cluster.qsub("-l", "mem=4gb", script=cluster.gated())
    async with open_page(cluster, "2") as console:
        await console.pilot.resize_terminal(200, 60)
        await console.sees("the remedy", "JOB 2", "3 GiB free, needs 4 GiB", "Timeline ─")
        await console.press("x")
        await console.sees("How it is going")
        assert (await row_of(console, "2")).memory <= 3 * 2**30


async def test_the_remedy_of_an_ended_job_runs_it_again(cluster):
    cluster.qsub("-l", "walltime=1", script=cluster.gated())
    cluster.wait_for("1")
    cluster.open_gate()
    async with open_page(cluster, "1") as console:
        await console.sees("x applies the remedy")
        await console.press("x")
        await console.sees("Job 2  ", "✓ done")
        assert (await row_of(console, "2")).walltime > 1


async def test_an_interactive_job_has_no_output_file(cluster):
    cluster.ok("qsub", "-I", stdin="exit\n")
    async with open_page(cluster, "1", "output") as console:
        await console.sees("An interactive job writes to its terminal")


async def test_sources_script_and_dependencies(cluster):
    cluster.qsub("-h", "-N", "parent")
    cluster.qsub("-W", "depend=afterok:1", "-l", "mem=2gb", script="#PBS -l mem=1gb\necho [/x]\n")
    async with open_page(cluster, "2", "request") as console:
        await console.sees("2 GiB for the whole job", "overriding 1gb")
        await console.click("Script")
        await console.sees("2  echo [/x]")
        await console.press("shift+tab")
        await console.sees("1 parent  ‖ held  its success is needed: not met")
        await console.press("enter")
        await console.sees("Job 1  parent")
        await console.press("escape")
        await console.sees("Job 2 comes after")


async def test_output_is_awaited_followed_and_searched(cluster):
    first = (
        "seq -f 'line %g' 500; printf '\\033[2J\\377 1%%\\r99%%\\n\\033[2J\\377\\n'; echo oops >&2"
    )
    cluster.qsub("-h", script=f"{first}\n{cluster.gated(then='echo finale')}")
    async with open_page(cluster, "1", "output") as console:
        await console.sees("The job has not started")
        cluster.ok("qrls", "1")
        await console.sees("line 500", "│99% ", "\\x1b[2J\\xff", "following")
        await console.press("slash", *"LINE", "enter")
        await console.sees("'LINE' is not in")
        console.app.clear_notifications()
        await console.press("slash", *"line 25", "enter")
        await console.sees("line 25 ", "line 24 ")
        await console.press("n")
        await console.sees("line 250")
        await console.press("N")
        await console.sees("line 24 ")
        await console.press("g", "j", "j")
        await console.until(lambda: "line 3 " in console.lines()[4])
        await console.press("f")
        cluster.open_gate()
        await console.sees("finale")
        (cluster.work / "STDIN.o1").write_text("begun again\n")
        await console.sees("begun again")
        await console.press("e")
        await console.sees("oops")


async def test_a_hung_mount_is_named_and_blocks_nothing(cluster, monkeypatch):
    mount, looks = threading.Event(), []
    monkeypatch.setattr(output, "look", lambda *_: looks.append(1) or mount.wait())
    monkeypatch.setattr(output, "PATIENCE_SECONDS", 0.1)
    cluster.wait_for(cluster.qsub())
    async with open_page(cluster, "1", "output") as console:
        await console.sees("the file system is not answering")
        await console.press("j", "g", "w")
        await console.sees("How it ended")
    mount.set()
    assert len(looks) == 1


async def test_failed_tasks_are_grouped_and_one_is_compared_with_a_good_one(cluster):
    script = 'case $PBS_ARRAYID in 2|4) echo "no input" >&2; exit 3;; esac\n'
    cluster.qsub("-t", "1-4", script=script)
    cluster.ok("sh", "-c", "qdeck wait 1; true")
    async with open_page(cluster, "1[]", "failures") as console:
        await console.sees("2 tasks (2,4): exit code 3", "│ no input")
        await console.press("enter")
        await console.sees("Job 1[2]  ")
        await console.click("Diff")
        await console.sees("$ qdeck diff 1-2 1-1")
        await console.press("equals_sign")
        await console.sees("Another job")
        await console.press("k", "enter", *"99", "enter")
        await console.sees("99")
        await console.sees_no("$ qdeck diff")


async def test_a_running_job_is_charted_against_its_request(cluster):
    cluster.qsub("-l", "mem=1gb,walltime=1:00:00", script=cluster.gated())
    async with open_page(cluster, "1", "usage") as console:
        await console.sees("of 1h", "1 GiB │", "asked for")


async def test_a_job_that_does_not_exist_is_said_so(cluster):
    async with open_console(cluster) as console:
        console.app.post_message(OpenJob("77", "output"))
        await console.until(lambda: "77" in console.lines()[4])
        await console.press(*"xhca", "tab", "tab", "escape")
        await console.sees("No jobs yet")
