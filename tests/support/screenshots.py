"""`python -m tests.support.screenshots [FOLDER]` pictures each view of a running demo cluster."""

import asyncio
import os
import random
import re
import socket
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

from qdeck_console.cli.demo_cluster import demo_cluster
from qdeck_console.tui.looks import Looks
from qdeck_console.tui.terminal import Terminal
from qdeck_protocol.calls import Act, ActOnNodes, NodeVerb, Verb
from qdeck_protocol.client import Client
from tests.bench.synthetic import submit, synthetic_cluster
from tests.support.console import open_console

ROOT = Path(__file__).parents[2]
SMALL, MEDIUM, LARGE = (80, 24), (120, 32), (150, 44)
WARM_UP_SECONDS = 100  # For the charts to have some history.
DRAW_SECONDS = 1.5
ACCOUNTS = {"genomics": 10, "climate": 4, "physics": 3, "teaching": 3}  # By their part of the jobs.
SYNTHETIC_SETTINGS = """
name = "synthetic"
fair_share = true
accounts.climate.share = 3
accounts.genomics = { share = 2, limit = { cores = 4000 } }
accounts.teaching.limit = { jobs = 200 }
"""


async def picture(demo, path, size, job, keys, terminal=None):
    async with open_console(demo, size, terminal=terminal) as console:
        await console.sees("● running" if not (terminal and terminal.ascii_only) else "> running")
        listing = console.app.screen.query_one("JobList")
        listing.go_to_job(job)
        await console.until(lambda: listing.selected and listing.selected.id == job)
        for key in keys:
            await console.press(*([key] if isinstance(key, str) else key))
            await asyncio.sleep(DRAW_SECONDS / 3)
        await asyncio.sleep(DRAW_SECONDS)
        console.app.clear_notifications()
        await console.pilot.pause()
        for private in socket.gethostname(), str(ROOT), sys.prefix:
            assert not re.search(rf"(?<!\w){re.escape(private)}\b", console.text()), (
                f"{path}: {private}"
            )
        path.write_text(console.svg())
    print(path)


def scenes(jobs):
    """Name, size, the selected job, the keys to press (a list is typed at once), the terminal."""
    waiting, array = jobs["align"], f"{jobs['scan']}[]"
    return [
        ("jobs", LARGE, waiting, []),
        ("jobs-80x24", SMALL, waiting, []),
        ("overview", LARGE, waiting, ["1"]),
        ("nodes", LARGE, waiting, ["3"]),
        ("timeline", LARGE, waiting, ["4"]),
        ("job-usage", MEDIUM, jobs["pack"], ["w", ["tab", "tab"]]),
        ("array", LARGE, array, ["enter", "down"]),
        ("job-why", LARGE, waiting, ["w"]),
        ("job-ended", LARGE, jobs["greedy"], ["w"]),
        ("job-output", SMALL, jobs["train"], ["o"]),
        ("submit", MEDIUM, waiting, ["s", list("model.pbs")]),
        ("help", LARGE, waiting, ["?"]),
        ("light", LARGE, jobs["greedy"], [], Terminal("light")),
        ("ascii-80x24", SMALL, waiting, [], Terminal("ansi", ascii_only=True)),
    ]


async def picture_all(demo, folder):
    await asyncio.sleep(WARM_UP_SECONDS)
    for name, *scene in scenes(demo.jobs):
        await picture(demo, folder / f"{name}.svg", *scene)


async def picture_large_cluster(home, folder):
    """The demo has six nodes, so these pictures are of synthetic ones."""
    chance = random.Random(1)
    async with await Client.connect(str(home)) as client:
        sizes = [chance.choice((1, 2, 4)) for _ in range(3200)]
        accounts = chance.choices(list(ACCOUNTS), list(ACCOUNTS.values()), k=len(sizes))
        jobs = await asyncio.gather(
            *(
                submit(client, cores=n, mem=f"{3 * n}gb", account=account)
                for n, account in zip(sizes, accounts, strict=True)
            )
        )
        await client.call(Act(Verb.CANCEL, chance.sample(jobs[1:], len(jobs) // 3)))
        await client.call(
            ActOnNodes(NodeVerb.DRAIN, [f"n{n}" for n in range(601, 613)], "new disks")
        )
    cluster = SimpleNamespace(home=home)
    await picture(cluster, folder / "nodes-1000-synthetic.svg", MEDIUM, jobs[0], ["3"])
    await picture(cluster, folder / "shares-synthetic.svg", (150, 20), jobs[0], ["5"])


def hide_host_name():
    text, name = Looks.text, re.compile(rf"\b{re.escape(socket.gethostname())}\b")
    Looks.text = lambda self, words, *rest: text(self, name.sub("host", words), *rest)


def main():
    hide_host_name()
    folder = Path(sys.argv[1] if sys.argv[1:] else ROOT / "screenshots").resolve()
    folder.mkdir(exist_ok=True)
    os.environ.pop("NO_COLOR", None)
    with demo_cluster() as demo, chdir(demo.work):
        os.environ["PWD"] = str(demo.work)
        asyncio.run(picture_all(demo, folder))
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "cluster")
        with synthetic_cluster(home, 1000, 8, SYNTHETIC_SETTINGS):
            asyncio.run(picture_large_cluster(home, folder))


if __name__ == "__main__":
    main()
