"""What the node maps, the job page and the form show. `--snapshot-update` renews the pictures."""

import time

import pytest
from msgspec.structs import replace

from qdeck_console.tui.bars import offered
from qdeck_console.tui.host import OpenJob
from qdeck_console.tui.terminal import Terminal
from qdeck_protocol.calls import ListNodes
from qdeck_protocol.policy import GetTimeline
from tests.support.still import (
    FAILED,
    NOW,
    SCRIPT,
    STATUS,
    WAITING,
    few_nodes,
    gpu_nodes,
    many_nodes,
    still_console,
)

SIZES = pytest.mark.parametrize("size", [(80, 24), (200, 60)], ids=["80x24", "200x60"])


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """Short enough for a socket, with the job's files in it, and in a fixed time zone."""
    folder = tmp_path_factory.mktemp("s")
    (folder / "align.pbs").write_text(SCRIPT)
    (folder / "align.out").write_bytes(b"[bold]start\n 10%\r 99%\n\x1b[31mKilled \xff\n")
    with monkeypatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield folder
    time.tzset()


def picture(console):
    """Without the bars at the top and bottom, which are the same on every screen."""
    return "\n".join(line.rstrip() for line in console.lines()[1:-1])


async def open_nodes(console, *texts):
    await console.sees("live")
    await console.press("3")
    await console.until(lambda: console.app.screen.query("NodesView *:focus"))
    console.app.screen.query_one("NodesView").select_job(WAITING)
    await console.sees("job 50", *texts)


@SIZES
async def test_a_small_cluster(home, size, snapshot):
    async with still_console(home, few_nodes(), size) as console:
        await open_nodes(console, "3 jobs", "15[]")
        assert picture(console) == snapshot(name="packing")
        await console.press("b", "m", "v")
        await console.sees("Heatmap: measured CPU")
        assert picture(console) == snapshot(name="heatmap")


@SIZES
async def test_a_thousand_nodes_fit_and_only_those_in_view_are_asked_about(home, size, snapshot):
    async with still_console(home, many_nodes(1000), size) as console:
        await open_nodes(console, "Heatmap", "1 job")
        assert picture(console) == snapshot
        await console.press(*"vvvv")
        await console.sees("where job 50 fits", "has room: 352")
        await console.press("G")
        await console.sees("n1000 ")
        sliced = [call for call in console.asked if isinstance(call, ListNodes) and call.slices]
        assert max(len(call.names) for call in sliced) <= 2 * size[1]  # Two columns of lines.


async def test_ascii_without_colour_still_tells_everything_apart(home, snapshot):
    terminal = Terminal("ansi", ascii_only=True, colour=False)
    async with still_console(home, few_nodes(), (80, 24), terminal=terminal) as console:
        await open_nodes(console, "3 jobs", "15[]")
        assert picture(console).isascii()
        assert picture(console) == snapshot


@pytest.mark.parametrize("count", [1, 6, 1000])
async def test_the_packing_panel_has_something_to_say_at_every_size(home, count):
    async with still_console(home, many_nodes(count), (80, 24)) as console:
        panel = console.app.screen.query_one("PackingPanel")
        await console.until(lambda: panel.scene.nodes)
        for width in 20, 30, 60, 160:
            for height in 1, 2, 3, 6, 18:
                lines = ["".join(s.text for s in line) for line in panel.draw(width, height)]
                assert any(" n1 " in line or " all " in line for line in lines[:height]), lines
                assert all(len(line.rstrip()) <= width for line in lines), lines


@SIZES
async def test_the_job_page(home, size, snapshot):
    ready = {
        "why": ["applies the remedy", *["Killed"] * (size[0] > 80)],
        "output": ["Killed"],
        "usage": ["asked for"],
        "request": ["overriding"],
        "timeline": ["Started on n1"],
        "links": ["fetch"],
        "script": ["#PBS -N"],
        "diff": ["Likely causes"],
    }
    async with still_console(home, few_nodes(), size) as console:
        console.app.post_message(OpenJob(FAILED))
        for tab, texts in list(ready.items())[: 1 if size[0] > 80 else None]:
            await console.sees(*texts)
            assert picture(console) == snapshot(name=tab)
            await console.press("tab")


@SIZES
async def test_the_form(home, size, snapshot):
    async with still_console(home, few_nodes(), size) as console:
        await console.press("s")
        await console.sees("press Enter to submit")
        await console.press(*"align.p", "tab")
        await console.sees("$ qsub align.pbs")
        await console.press("tab", "2")
        await console.sees("overriding 1:ppn=4")
        assert picture(console) == snapshot


@SIZES
async def test_the_timeline_and_the_shares(home, size, snapshot):
    async with still_console(home, few_nodes(), size) as console:
        await console.sees("live")
        await console.press("4")
        await console.sees("19 cores are free for 40 minutes", "n1 · up")
        assert picture(console) == snapshot(name="timeline")
        await console.press("tab")
        await console.sees("16 of 16")
        assert picture(console) == snapshot(name="shares")


async def test_the_timeline_of_a_thousand_nodes_is_fetched_in_parts(home):
    async with still_console(home, many_nodes(1000), (80, 24)) as console:
        await console.sees("live")
        await console.press("4")
        await console.sees("1,000 nodes")
        await console.press("G")
        await console.sees("n1000 · up", " n990 ")
        assert max(call.limit for call in console.asked if isinstance(call, GetTimeline)) < 100


@SIZES
async def test_gpus_and_a_draining_node(home, size, snapshot):
    async with still_console(home, gpu_nodes(), size) as console:
        await open_nodes(console, "2.5/4", "2.5 of 4 booked", "15[]")
        assert picture(console) == snapshot(name="packing")
        await console.press("m", *"vvvvv")
        await console.sees("Heatmap: measured GPU use", "55%", "D draining")
        assert picture(console) == snapshot(name="heatmap")


async def test_what_the_back_end_lacks_is_hidden_and_old_data_is_marked(home):
    lacks = "ActOnNodes", "GetTimeline", "usage"
    status = replace(STATUS, backend="slurm", lacks=lacks, stale_since=NOW, trouble="No answer.")
    async with still_console(home, few_nodes(), (100, 24), status) as console:
        await console.sees("Slurm: srv", "STALE since", "No answer.", "5 Shares")
        await console.press("3", "4")
        await console.sees("3 jobs")
        assert "4.9" in console.text() and "8.5G" not in console.text()  # CPU, but no memory.
        await console.press("d")
        assert not console.app.screen.is_modal and "Timeline" not in console.text()
        assert not {"drain", "timeline"} & set(offered(console.app.screen))
        await console.press("tab")
        await console.sees("Shares and limits")
