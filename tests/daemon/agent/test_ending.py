import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.agent.launcher.endings import killed_for_memory, last_lines
from qdeck_protocol.agents import Heartbeat, Kill, SetWalltime
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending
from qdeck_protocol.units import MIB
from tests.support.cluster import is_alive

PYTHON = f"#!{sys.executable} -IS\n"
ESCAPERS = """
    (env -i setsid sh -c 'trap "" TERM; echo $$ >one; exec sleep 600' &)
    (setsid sh -c 'echo $$ >two; exec sleep 600' &)
    until [ -s one ] && [ -s two ]; do sleep 0.01; done
"""


async def test_exit_codes_and_signals_are_kept_apart(node):
    for script, expected in [
        ("exit 1", (End.EXIT_CODE, 1, None)),
        ("exit 137", (End.EXIT_CODE, 137, None)),
        ("kill -9 $$", (End.SIGNAL, None, 9)),
        ("/dev/null", (End.NOT_EXECUTABLE, 126, None)),
        ("no-such-program", (End.NOT_FOUND, 127, None)),
    ]:
        ending = (await node.run(script)).ending
        assert (ending.cause, ending.exit_code, ending.signal) == expected
    assert ending.error_lines[-1].endswith("no-such-program: not found")


async def test_walltime_stops_a_job_even_if_it_then_exits_with_zero(node):
    script = "trap 'exit 0' TERM; echo kept; printf partial >&2; sleep 600 & wait"
    ending = (await node.run(script, walltime=1)).ending
    assert (ending.cause, ending.limit, ending.exit_code) == (End.WALLTIME, 1, 0)
    assert ending.used >= 1 and ending.error_lines == ("partial",)
    assert node.read() == "kept\n"
    assert node.read("err").startswith(
        "partial\nqdeck: This job was stopped at its walltime limit of 1 second. It ran for "
    )


async def test_walltime_can_be_changed_while_running(node):
    key = node.launch("sleep 600", walltime=600)
    await node.started(key)
    node.send(SetWalltime(key, 1))
    assert (await node.ended(key)).ending.limit == 1


async def test_cpu_time_counts_the_children(node):
    ended = await node.run("while :; do sh -c 'seq 1000000 >/dev/null'; done", cpu_time=1)
    assert (ended.ending.cause, ended.ending.limit) == (End.CPU_TIME, 1)
    assert ended.usage.cpu_seconds > 1


@pytest.mark.parametrize("then", ["", "import time; time.sleep(600)"])
async def test_too_much_memory_is_caught_however_briefly_it_is_held(node, then):
    ending = (await node.run(f"x = b'x' * {60 * MIB}\n{then}", PYTHON, memory=50 * MIB)).ending
    assert (ending.cause, ending.limit) == (End.MEMORY_LIMIT, 50 * MIB)
    assert ending.used > 50 * MIB
    assert "over its memory limit of 50 MiB. It used " in node.read("err")


async def test_a_tiny_job_is_not_charged_for_the_launchers_memory(node):
    ended = await node.run("true", memory=4 * MIB)
    assert ended.ending.cause is End.SUCCESS


async def test_shared_pages_count_once_and_heartbeats_carry_the_use(node):
    script = f"import os, time\nx = b'x' * {60 * MIB}\nos.fork(); os.fork(); time.sleep(600)"
    key = node.launch(script, PYTHON, memory=120 * MIB)
    beat = await node.report(Heartbeat, lambda beat: beat.load.job_memory > 55 * MIB)
    ((reported, usage),) = beat.usage
    assert reported == key and usage.memory == beat.load.job_memory < 120 * MIB
    assert beat.load.memory > beat.load.job_memory
    node.send(Kill(key, Ending(End.CANCELLED, 0)))
    assert (await node.ended(key)).ending.cause is End.CANCELLED


async def test_a_child_between_vfork_and_exec_is_not_charged_its_parents_memory(node):
    os.mkfifo(node.work / "pipe")
    script = f"""
import os
x = b'x' * {60 * MIB}
os.posix_spawn('/bin/true', ['true'], {{}}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'pipe', 0, 0)])
"""
    ended = await node.run(script, PYTHON, memory=100 * MIB, walltime=2, kill_delay=0)
    assert ended.ending.cause is End.WALLTIME


async def test_a_job_with_no_memory_limit_is_the_first_to_go(node):
    scores = []
    for memory in 0, 100 * MIB:
        await node.run("cat /proc/self/oom_score_adj", memory=memory)
        scores.append(int(node.read()))
    assert scores[0] > scores[1]


async def test_cancelling_ends_every_process_of_that_job_and_of_no_other(node):
    bystander = node.launch("(setsid sh -c 'echo $$ >other; exec sleep 600' &); sleep 600")
    await node.started(bystander)
    key = node.launch(f"{ESCAPERS}\ntrap '' TERM; echo >ready; sleep 600", kill_delay=0.1)
    await node.written("ready")
    node.send(Kill(key, Ending(End.CANCELLED, 0, by="root", note="wrong\ninput")))
    node.send(Kill(key, Ending(End.NODE_LOST, 0)))
    ending = (await node.ended(key)).ending
    assert (ending.cause, ending.by, ending.signal) == (End.CANCELLED, "root", 9)
    assert not any(is_alive(int(node.read(name))) for name in ("one", "two"))
    assert is_alive(int(await node.written("other")))
    assert node.read("err").endswith("qdeck: This job was cancelled by root: wrong\\ninput.\n")


async def test_what_a_script_leaves_behind_is_gone_when_its_end_is_reported(node):
    ended = await node.run(ESCAPERS, kill_delay=0.1)
    assert ended.ending.cause is End.SUCCESS
    assert not any(is_alive(int(node.read(name))) for name in ("one", "two"))


async def test_an_error_pipe_is_left_to_its_reader(node):
    os.mkfifo(node.work / "pipe")
    reader = os.open(node.work / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    ending = (await node.run("echo oops >&2; exit 1", error="pipe")).ending
    assert (ending.error_lines, os.read(reader, 100)) == ((), b"oops\n")
    os.close(reader)


def test_only_the_kernels_own_word_blames_the_machines_memory():
    records = [
        b"3,900,5000000,-;Out of memory: Killed process 11 (old) total-vm:9kB\n",
        b"3,901,9000000,-;Out of memory: Killed process 12 (big) total-vm:9kB\n",
        b"6,902,9000001,-;oom_reaper: reaped process 13 (big), now anon-rss:0kB\n",
    ]
    assert killed_for_memory(records, since=8) == {12}


def test_a_progress_bar_is_one_error_line():
    assert last_lines(b"1%\r2%\r\n\nfailed\r\n") == ("2%", "failed")


@given(st.lists(st.binary(max_size=600)).map(b"\n".join))
def test_error_lines_are_few_short_and_from_the_file(tail):
    lines = last_lines(tail)
    assert len(lines) <= 10
    assert all(0 < len(line) <= 400 and os.fsencode(line) in tail for line in lines)
