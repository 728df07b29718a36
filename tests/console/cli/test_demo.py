import asyncio
import signal

import psutil
import pytest

from qdeck_console.cli.demo_cluster import demo_cluster
from qdeck_protocol.calls import GetRow, Why
from qdeck_protocol.client import Client
from qdeck_protocol.policy import GetTimeline
from tests.support.cluster import wait_until


@pytest.fixture
def scratch(tmp_path):
    """The demo's temporary folder goes in here, and nothing may be left of it."""
    (folder := tmp_path / "tmp").mkdir()
    yield folder
    assert not list(folder.iterdir())
    for process in psutil.process_iter(["cmdline", "cwd"]):
        assert str(folder) not in f"{process.info['cmdline']} {process.info['cwd']}"


def test_with_no_terminal_it_prints_a_tour(unstarted, scratch):
    text = unstarted.ok("qdeck", "demo", env={"TMPDIR": str(scratch)})
    for expected in "6 nodes", "waiting for memory", "8 GiB", "7.1 GiB", "qdeck run -- ":
        assert expected in text
    assert len(set(text.partition("given these nodes:")[2].split()[:5])) == 5
    assert [path.name for path in unstarted.home.iterdir()] == ["qdeck.toml"]
    assert not list(unstarted.work.iterdir())


@pytest.mark.parametrize("ending", ["q", signal.SIGTERM, signal.SIGHUP])
def test_it_cleans_up_however_the_console_is_left(unstarted, terminal, scratch, ending):
    console = terminal(unstarted, "qdeck", "demo", TMPDIR=str(scratch))
    console.read_until("simulate")
    if ending == "q":
        console.type("q")
        console.read_until("qdeck run -- ")
    else:
        console.process.send_signal(ending)
    shown = console.read_until()
    assert "Traceback" not in shown
    assert "\x1b[?1049l" in shown  # The terminal has its own screen back.
    assert console.process.returncode == (0 if ending == "q" else 128 + ending)


def test_the_workload_shows_what_the_tips_promise():
    async def ask(call):
        async with await Client.connect(str(demo.home)) as client:
            return await client.call(call)

    def code(label):
        return asyncio.run(ask(GetRow(demo.jobs[label]))).reason_code

    with demo_cluster() as demo:
        wait_until(lambda: code("index") == "success" and code("greedy") == "memory_limit")
        expected = {
            "hosts": "success",
            "plot": "command_not_found",
            "model": "running",
            "climate": "cores",
            "overrun": "running",
            "align": "memory",
            "report": "dependency",
            "merged": "held",
            "held": "held",
            "pack": "running",
        }
        assert {label: code(label) for label in expected} == expected
        remedies = asyncio.run(ask(Why(demo.jobs["align"]))).remedies
        assert any(remedy.starts_now for remedy in remedies)
        nodes = asyncio.run(ask(GetTimeline())).nodes
        assert {span.kind for node in nodes for span in node.spans} >= {"kept", "maintenance"}
