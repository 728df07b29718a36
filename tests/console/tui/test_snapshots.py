"""Whole screens as text, from a real server whose synthetic nodes always report the same load.

After a change that is meant, run this with `--snapshot-update` and read the difference.
"""

import asyncio
from datetime import datetime
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from qdeck_console.tui.jobs.listing import JobList
from qdeck_console.tui.jobs.view import JobsView
from qdeck_console.tui.link import Link
from qdeck_console.tui.overview.gauges import Gauge
from qdeck_protocol.calls import GetOverview
from qdeck_protocol.client import Client
from qdeck_protocol.reasons import Explanation, Reason
from tests.bench.synthetic import submit, synthetic_cluster
from tests.support.console import open_console

SETTINGS = 'name = "srv"\ndefault_queue = "batch"\n[queues.batch]\n[queues.short]\n'
JOBS = [
    {"name": "simulate", "nodes": "2:ppn=8", "mem": "16gb"},
    {"name": "assemble", "cores": 2, "mem": "30gb", "walltime": "2:00:00"},
    {"name": "scan", "array": "1-40%4", "mem": "1gb", "queue": "short", "walltime": "10:00"},
    {"name": "align", "cores": 2, "mem": "31gb", "walltime": "1:00:00"},
    {"name": "report", "depend": "afterok:1"},
]
WHY = Explanation("5", "Job 5 is waiting.", [Reason("dependency", "It waits for job 1.")])
NOON = datetime(2030, 1, 1, 12).timestamp()


async def fill(home):
    async with await Client.connect(str(home)) as client:
        for job in JOBS:
            await submit(client, **job)
        while (totals := (await client.call(GetOverview())).totals).cores_busy < 0.75 * 22:
            assert totals.cores_used <= 22
            await asyncio.sleep(0.1)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    home = tmp_path_factory.mktemp("snapshots") / "cluster"
    with synthetic_cluster(home, 4, 8, SETTINGS):
        asyncio.run(fill(home))
        yield SimpleNamespace(home=home)


@pytest.fixture
def timeless(monkeypatch):
    """Pin what differs between runs: the clock, the user's name and the history.

    The explanation is pinned too, since its wording is the server's and is tested there.
    """
    take, explain = JobList._take, JobsView._show_explanation

    def pinned(row):
        return replace(row, owner="ann", submitted=NOON - 600, started=row.started and NOON - 300)

    def take_pinned(self, page):
        take(self, replace(page, rows=list(map(pinned, page.rows))))

    def explain_pinned(self, explanation):
        explain(self, replace(WHY, nodes=explanation.nodes))

    monkeypatch.setattr(JobList, "_take", take_pinned)
    monkeypatch.setattr(JobsView, "_show_explanation", explain_pinned)
    monkeypatch.setattr(Link, "now", lambda _: NOON)
    monkeypatch.setattr(Gauge, "_history", lambda *_: [])


def packed(console, view):
    """Whether the view's packing panel has its data, if it is on screen."""
    panel = console.app.screen_stack[0].query_one(f"#{view} PackingPanel")
    return not panel.display or (panel.scene.sliced and (panel.scene.verdicts or view != "jobs"))


@pytest.mark.parametrize("size", [(80, 24), (200, 60)], ids=["80x24", "200x60"])
async def test_screens(busy, timeless, snapshot, size):
    async with open_console(busy, size) as console:

        async def screen():
            await console.pilot.pause()
            return "\n".join(line.rstrip() for line in console.lines())

        await console.sees("report")
        await console.press("G")
        await console.sees("Why · 5 report", "22")
        await console.until(lambda: packed(console, "jobs"))
        assert await screen() == snapshot(name="jobs")
        await console.press("c")
        await console.sees("Cancel job 5?")
        assert await screen() == snapshot(name="cancel")
        await console.press("n", "1")
        await console.sees("array limit")
        await console.until(lambda: packed(console, "overview"))
        assert await screen() == snapshot(name="overview")
