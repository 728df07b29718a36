import os
import signal
from pathlib import Path

import psutil

from qdeck_protocol.agents import Heartbeat, Kill, RunCommand, SendSignal
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, RunKey

CANCELLED = Ending(End.CANCELLED, 0)


async def test_a_standby_run_starts_no_script_and_ends_when_told(node):
    key = node.launch("touch ran", standby=True)
    await node.run("true", output="other", error="other")
    node.send(Kill(key, Ending(End.SUCCESS, 0)))
    assert (await node.ended(key)).ending.cause is End.SUCCESS
    assert [path.name for path in node.work.iterdir()] == ["other"]


async def test_signals_suspend_resume_and_reach_the_script(node):
    script = "trap 'exit 9' USR1; echo >ready; while :; do sleep 0.05 & wait; done"
    key = node.launch(script)
    process = psutil.Process((await node.started(key)).setup.pid)
    await node.written("ready")
    node.send(SendSignal(key, signal.SIGSTOP))
    await node.until(lambda: process.status() == psutil.STATUS_STOPPED)
    node.send(SendSignal(key, signal.SIGCONT), SendSignal(key, signal.SIGUSR1))
    assert (await node.ended(key)).ending.exit_code == 9


async def test_the_stop_signal_is_the_one_asked_for(node):
    key = node.launch("exec sleep 600", stop_signal=signal.SIGUSR2)
    await node.started(key)
    node.send(Kill(key, CANCELLED))
    assert (await node.ended(key)).ending.signal == signal.SIGUSR2


async def test_input_appending_and_a_shell_that_wins(node):
    (node.work / "in").write_text("fed\n")
    (node.work / "out").write_text("before\n")
    await node.run(
        "cat", "#!/bin/false\n", input="in", append=True, shell="/bin/sh", shell_wins=True
    )
    assert node.read() == "before\nfed\n"
    assert "open the input file gone" in (await node.run("cat", input="gone")).ending.note


async def test_a_folder_leads_the_path_whatever_the_profile_does(node):
    (node.user_home / ".profile").write_text("PATH=/usr/bin:/bin")
    for login_shell in False, True:
        await node.run("echo $PATH", path_first="/first", shell="/bin/sh", login_shell=login_shell)
        assert node.read().startswith("/first:/") and node.read().count("/first") == 1


async def test_an_administrators_command_is_run(node):
    node.send(RunCommand(f"echo done > {node.work}/said"))
    assert await node.written("said") == "done\n"
    node.send(RunCommand("echo busy; exit 3"))
    beat = await node.report(Heartbeat, lambda beat: beat.load.command_outcome)
    assert beat.load.command_outcome == "the command echo busy; exit 3 exited with 3: busy"


async def test_an_attempts_error_lines_are_its_own(node):
    first = node.launch("echo early >&2; echo >ready; sleep 600", key=RunKey(1, None))
    await node.written("ready")
    node.send(Kill(first, CANCELLED))
    assert (await node.ended(first)).ending.error_lines[0] == "early"
    second = await node.run("echo late >&2; exit 1", key=RunKey(1, None, 2))
    assert second.ending.error_lines == ("late",)


def test_a_job_is_given_every_command_that_is_installed():
    root = Path(__file__).parents[3]
    given = os.listdir(root / "daemon/qdeck_daemon/agent/launcher/bin")
    assert sorted(given) == sorted(["qdeck", *os.listdir(root / "console/scripts")])
