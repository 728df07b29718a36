import psutil

from qdeck_console.tui.keymap import Keymap
from qdeck_console.tui.terminal import Terminal
from tests.support.cluster import kill_and_wait
from tests.support.console import open_console


async def test_a_lost_server_marks_the_data_stale_until_it_is_back(cluster):
    cluster.qsub("-h", "-N", "kept")
    cluster.qsub("-h", "-N", "other")
    async with open_console(cluster) as console:
        await console.sees("Why · 1 kept", "live")
        kill_and_wait(cluster.json("status")["server"]["pid"])
        await console.sees("STALE since", "5 Shares", "Why · 1 kept")
        await console.until(lambda: "is not running" in console.app.link.trouble)
        await console.press("r")
        await console.sees("is not running")
        await console.press("down")
        await console.sees_no("Why · 1 kept")
        for view in "1345":
            await console.press(view)
            await console.until(lambda: "is not running" in str(console.app.focused._drawn))
        await console.press("2")
        cluster.ok("qdeck", "up")
        cluster.qsub("-h", "-N", "later")
        await console.sees("live", "later", "Why · 2 other")
        assert cluster.attributes("1")["job_state"] == "H"


async def test_pause_holds_the_screen_still(cluster):
    cluster.qsub("-h", "-N", "early")
    async with open_console(cluster) as console:
        await console.sees("Why · 1 early", "1 held")
        await console.press("p")
        cluster.wait_for(cluster.qsub("-N", "late"))
        await console.sees("PAUSED", "Job 2 (late) is done.")
        assert "✓ done" not in console.text()
        await console.press("p")
        await console.sees("✓ done", "live")


async def test_a_rebound_key_works_and_is_shown_everywhere(cluster):
    cluster.qsub("-h", "-N", "kept")
    async with open_console(cluster, keymap=Keymap({"cancel": ["X"]})) as console:
        await console.sees("X cancel")
        await console.press("c", "?")
        await console.sees("Help")
        assert "X  " in console.line_with("Cancel the marked jobs")
        await console.press("G")
        await console.sees("exit code")
        await console.press("escape", "X")
        await console.sees("Cancel job 1?")


async def test_rebound_keys_still_type_and_edit_in_a_field(cluster):
    keymap = Keymap({"open": ["l"], "back": ["backspace"]})
    async with open_console(cluster, keymap=keymap) as console:
        await console.sees("No jobs yet")
        await console.press("s", *"ls -lx", "backspace")
        await console.sees("$ qdeck run -- ls -l ", "Enter submit  Esc back")
        await console.press("escape")
        await console.sees("No jobs yet")


async def test_the_chosen_option_shows_without_colour(cluster):
    async with open_console(cluster, terminal=Terminal("ansi", colour=False)) as console:

        def in_reverse():
            parts = (part for strip in console.strips() for part in strip)
            return "".join(part.text for part in parts if part.style and part.style.reverse)

        await console.sees("No jobs yet")
        await console.type(":theme")
        await console.until(lambda: "Next theme" in in_reverse())


async def test_the_palette_runs_actions_and_opens_jobs(cluster):
    cluster.qsub("-h", "-N", "kept")
    async with open_console(cluster) as console:
        await console.sees("r release")
        await console.type(":releas")
        await console.press("enter")
        await console.sees("$ qrls 1", "✓ done")
        await console.type(":1")
        await console.sees("Open job 1")
        await console.press("enter")
        await console.sees_no("PROGRESS OR REASON")
        await console.press("escape")
        await console.sees("PROGRESS OR REASON")


async def test_markup_in_a_name_is_text_everywhere(cluster):
    cluster.ok("qdeck", "run", "--name", "a[/x][b]", "--", "sh", "-c", cluster.gated())
    async with open_console(cluster, tips=["Try [/this]"]) as console:
        await console.sees("Why · 1 a[/x][b]", "Try [/this]")
        assert "a[/x][b]" in console.line_with("● running")
        await console.press("c")
        await console.sees("1  a[/x][b] (")
        await console.press("escape", "escape")
        await console.sees_no("hides this")
        cluster.open_gate()
        await console.sees("Job 1 (a[/x][b]) is done.")


async def test_only_the_view_on_screen_watches_the_server(cluster):
    async with open_console(cluster) as console:

        def watching():
            workers = [worker for worker in console.app.workers if worker.group == "feeds"]
            nodes = [node for worker in workers for node in worker.node.ancestors_with_self]
            return {name for node in nodes if (name := type(node).__name__).endswith("sView")}

        await console.until(lambda: watching() == {"JobsView"})
        await console.press("tab")
        await console.until(lambda: watching() == {"NodesView"})
        await console.press("s")
        await console.until(lambda: not watching())


async def test_a_server_that_stops_answering_is_stale_too(cluster, monkeypatch):
    monkeypatch.setattr("qdeck_console.tui.link.PROBE_SECONDS", 0.3)
    server = psutil.Process(cluster.json("status")["server"]["pid"])
    async with open_console(cluster) as console:
        await console.sees("No jobs yet")
        server.suspend()
        try:
            await console.sees("STALE since")
        finally:
            server.resume()
        await console.sees("live")


async def test_every_view_survives_each_theme_and_a_tiny_terminal(cluster):
    cluster.qsub("-h", "-N", "kept")
    async with open_console(cluster) as console:
        await console.sees("kept")
        themes = []
        for size in (12, 4), (200, 60), (80, 24):
            await console.pilot.resize_terminal(*size)
            await console.press("T", "1", "3", "2", "?", "q")
            themes.append(console.app.looks.palette.name)
        assert themes == ["light", "ansi", "dark"]
        await console.sees("Why · 1 kept")
