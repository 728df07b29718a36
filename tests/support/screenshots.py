"""`python -m tests.support.screenshots [FOLDER]` pictures each view of a running demo cluster."""

import asyncio
import os
import re
import socket
import sys
from contextlib import chdir
from pathlib import Path

from qdeck_console.cli.demo_cluster import demo_cluster
from qdeck_console.tui.terminal import Terminal
from tests.support.console import open_console

ROOT = Path(__file__).parents[2]
SMALL, LARGE = (80, 24), (150, 44)
WARM_UP_SECONDS = 70  # For the charts to have some history.
DRAW_SECONDS = 1.5


async def picture(demo, path, size, job, keys, terminal=None):
    async with open_console(demo, size, terminal=terminal) as console:
        await console.sees("● running" if not (terminal and terminal.ascii_only) else "> running")
        listing = console.app.screen.query_one("JobList")
        listing.show_jobs("", job)
        await console.until(lambda: listing.selected and listing.selected.id == job)
        for key in keys:
            await console.press(*([key] if isinstance(key, str) else key))
            await asyncio.sleep(DRAW_SECONDS / 3)
        await asyncio.sleep(DRAW_SECONDS)
        console.app.clear_notifications()
        await console.pilot.pause()
        for private in socket.gethostname(), str(ROOT), sys.prefix:
            assert not re.search(rf"{re.escape(private)}\b", console.text()), f"{path}: {private}"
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
        ("array", LARGE, array, ["enter"]),
        ("job-why", LARGE, waiting, ["w"]),
        ("job-output", LARGE, jobs["train"], ["o"]),
        ("submit", LARGE, waiting, ["s", list("model.pbs")]),
        ("help", LARGE, waiting, ["?"]),
        ("light", LARGE, jobs["greedy"], [], Terminal("light")),
        ("ascii-80x24", SMALL, waiting, [], Terminal("ansi", ascii_only=True)),
    ]


async def picture_all(demo, folder):
    await asyncio.sleep(WARM_UP_SECONDS)
    for name, *scene in scenes(demo.jobs):
        await picture(demo, folder / f"{name}.svg", *scene)


def main():
    folder = Path(sys.argv[1] if sys.argv[1:] else ROOT / "screenshots").resolve()
    folder.mkdir(exist_ok=True)
    os.environ.pop("NO_COLOR", None)
    with demo_cluster() as demo, chdir(demo.work):
        os.environ["PWD"] = str(demo.work)
        asyncio.run(picture_all(demo, folder))


if __name__ == "__main__":
    main()
