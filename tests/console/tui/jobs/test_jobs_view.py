from contextlib import aclosing

import pytest

from qdeck_protocol.calls import GetRow, Why
from qdeck_protocol.client import Client
from qdeck_protocol.jobs import State
from tests.bench.synthetic import submit
from tests.support.console import open_console


async def state_of(console, job):
    return (await console.app.link.call(GetRow(job))).state


async def cursor_on(console, text):
    await console.until(lambda: text in console.line_with("│▌"))


def names_listed(console, names):
    listed = [line for line in console.lines() if "held" in line and line.startswith("│")]
    return [word for line in listed for word in line.split() if word in names]


async def test_the_first_screen_has_queues_jobs_packing_and_the_explanation_all_live(cluster):
    async with open_console(cluster) as console:
        await console.sees("No jobs yet. Press s", "batch idle", "n1")
        cluster.qsub("-N", "big", "-l", "nodes=1:ppn=4,walltime=1:00:00", script=cluster.gated())
        cluster.qsub("-N", "next", "-l", "nodes=1:ppn=2")
        await console.sees("batch 1 running 1 waiting", "cores 4/4", "s/1h", "2 jobs")
        await console.press("down")
        await console.sees("Why · 2 next")
        reason = (await console.app.link.call(GetRow("2"))).reason
        assert "core" in reason and reason[:20] in console.line_with("○ waiting")
        cluster.open_gate()
        await console.sees("Job 2 (next) is done.", "batch idle")


async def test_one_watch_feeds_both_the_explanation_and_the_nodes(cluster, monkeypatch):
    watch, watching = Client.watch, []

    async def counted(client, query):
        watching.append(query)
        try:
            async with aclosing(watch(client, query)) as answers:
                async for answer in answers:
                    yield answer
        finally:
            watching.remove(query)

    async def one_watch_shows(*texts):
        await console.sees(*texts)
        await console.until(lambda: [q for q in watching if isinstance(q, Why)] == [Why("2")])

    monkeypatch.setattr(Client, "watch", counted)
    cluster.qsub("-l", "nodes=1:ppn=4", script=cluster.gated())
    cluster.qsub("-N", "next")
    async with open_console(cluster, (200, 60)) as console:
        await console.sees("next")
        await console.press("down")
        await one_watch_shows("Why · 2 next", "JOB 2")
        await console.press("enter")
        await one_watch_shows("Why it waits", "JOB 2")


async def test_hold_release_and_cancel_reach_the_job_and_show_their_commands(cluster):
    cluster.qsub("-N", "busy", "-l", "nodes=1:ppn=4", script=cluster.gated())
    cluster.qsub("-N", "victim")
    async with open_console(cluster) as console:
        await console.sees("victim")
        await console.press("j", "h")
        await console.sees("$ qhold 2")
        assert await state_of(console, "2") is State.HELD
        await console.press("r")
        await console.sees("$ qrls 2")
        assert await state_of(console, "2") is State.WAITING
        await console.press("c")
        await console.sees("Cancel job 2?", "2  victim")
        await console.press("n")
        assert await state_of(console, "2") is State.WAITING
        await console.press("c", "y")
        await cursor_on(console, "cancelled")
        assert await state_of(console, "1") is State.RUNNING
        await console.press("L")
        await console.sees("as commands", "$ qhold 2", "$ qrls 2", "$ qdel 2")


async def test_the_cursor_follows_its_job_and_marks_die_with_theirs(cluster):
    for name in "first", "second", "third", "fourth":
        cluster.qsub("-h", "-N", name)
    async with open_console(cluster) as console:
        await console.sees("fourth")
        await console.press("space", "space", "space")
        await console.sees("3 marked")
        cluster.ok("qdel", "1")
        await console.sees("2 marked")
        await cursor_on(console, "fourth")
        await console.press("c")
        await console.sees("Cancel 2 jobs?", "2  second", "3  third", "$ qdel 2 3")
        await console.press("y")
        await console.sees_no("marked")
        states = [await state_of(console, job) for job in "234"]
        assert states == [State.CANCELLED, State.CANCELLED, State.HELD]


async def test_filtering_sorting_and_marking_all_that_match(cluster):
    names = ["run10", "run2", "other"]
    for name in names:
        cluster.qsub("-h", "-N", name)
    async with open_console(cluster) as console:
        await console.sees("3 jobs")
        await console.press("S", "S")
        await console.until(lambda: names_listed(console, names) == ["other", "run2", "run10"])
        await console.click("NAME")
        await console.until(lambda: names_listed(console, names) == ["run10", "run2", "other"])
        await console.type("/state:hled")
        await console.sees("held")
        await console.sees_no("run10  ")
        await console.press("escape")
        await console.type("/nothing")
        await console.sees("Nothing matches this filter")
        await console.press("escape")
        await console.type("/state:held run")
        await console.press("enter", "u")
        await console.sees("My jobs · filter: state:held run", "2 jobs")
        await console.press("ctrl+a")
        await console.sees("2 marked")
        await console.press("r")
        await console.sees("Nothing matches this filter")
        assert await state_of(console, "3") is State.HELD


async def test_an_array_is_one_row_that_opens_onto_its_parameters(cluster):
    (cluster.work / "list").write_text("apple\nbanana\ncherry\n")
    code = f"test {{}} = apple || {{ {cluster.gated()} }}"
    cluster.ok("qdeck", "run", "--each", "list", "--throttle", "1", "--", "sh", "-c", code)
    async with open_console(cluster, (120, 30)) as console:
        await console.sees("1 of 3 done, 1 running", "1 job ")
        await console.press("t", "2", "enter")
        await console.sees("$ qdeck alter 1 --throttle 2", "1 of 3 done, 2 running")
        await console.press("enter")
        await console.sees("Jobs › 1[]", "PARAMETER", "cherry")
        assert "apple" in console.line_with("✓ done")
        await console.press("G", "c")
        await console.sees("Cancel job 1[3]?")
        await console.press("y")
        await cursor_on(console, "cancelled")
        assert await state_of(console, "1[2]") is State.RUNNING
        await console.press("escape")
        await cursor_on(console, "1[]")


async def test_a_long_list_is_fetched_as_it_is_scrolled(cluster):
    async with await cluster.client() as client:
        for number in range(1, 301):
            await submit(client, name=f"job{number}x", hold="yes")
    async with open_console(cluster) as console:
        await console.sees("300 jobs")
        await console.press("G")
        await cursor_on(console, "job300x")
        await console.press(*["up"] * 45)
        await cursor_on(console, "job255x")
        cluster.ok("qdel", *range(1, 101))
        await console.sees("batch 200 held")
        await cursor_on(console, "job255x")
        cluster.ok("qdel", "255")
        await cursor_on(console, "cancelled")
        assert "job255x" in console.line_with("│▌")


@pytest.mark.parametrize(("key", "shown"), [("o", "hello there"), ("w", "exit code 3")])
async def test_keys_open_the_job_page_and_escape_returns(cluster, key, shown):
    cluster.wait_for(cluster.qsub("-N", "talker", script="echo hello there; exit 3\n"))
    async with open_console(cluster) as console:
        await console.sees("✗ failed")
        await console.press(key)
        await console.sees_no("PROGRESS OR REASON")
        await console.sees(shown)
        await console.press("escape")
        await cursor_on(console, "talker")


async def test_the_mouse_selects_and_runs_the_footer(cluster):
    cluster.qsub("-h", "-N", "first")
    cluster.qsub("-h", "-N", "second")
    async with open_console(cluster) as console:
        await console.sees("second")
        await console.click("second")
        await cursor_on(console, "second")
        await console.click("c cancel")
        await console.sees("Cancel job 2?")
        await console.click("y  Cancel")
        await cursor_on(console, "cancelled")
        await console.click("Overview")
        await console.sees("Needs attention")


async def test_one_key_applies_the_remedy_that_is_shown(cluster):
    cluster.qsub("-N", "busy", "-l", "mem=5gb", script=cluster.gated())
    cluster.qsub("-N", "greedy", "-l", "mem=6gb")
    async with open_console(cluster) as console:
        await console.sees("greedy")
        await console.press("down")
        await console.sees("$ qalter -l mem=3gb 2", "x applies the fix")
        await console.press("x")
        await cursor_on(console, "done")
        assert cluster.attributes("2")["Resource_List.mem"] == "3gb"


async def test_a_remedy_shown_for_a_task_is_applied_to_its_array(cluster):
    cluster.qsub("-N", "later", "-t", "1-2", "-a", "209901010000")
    async with open_console(cluster) as console:
        await console.sees("later")
        await console.press("enter")
        await console.sees("Why · 1[1]", "x applies the fix")
        await console.press("x")
        await cursor_on(console, "done")
