"""What is the node's fault, and the administrator's scripts."""

import ctypes
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from qdeck_protocol.agents import Configure, Heartbeat, Kill
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending
from qdeck_protocol.units import MIB
from tests.support.cluster import is_alive
from tests.support.needs import need, need_root

# A memory limit brings a cgroup where there is the privilege, and with it the forked start.
BOTH_STARTS = pytest.mark.parametrize("memory", [0, 100 * MIB], ids=["spawned", "forked"])
SLOW_USER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>
int getpwnam_r(const char *name, struct passwd *entry, char *room, size_t size,
               struct passwd **found) {
    while (!strcmp(name, "slow")) sleep(1);
    return ((typeof(&getpwnam_r))dlsym(RTLD_NEXT, "getpwnam_r"))(name, entry, room, size, found);
}
"""


def hook(node, name, text):
    path = node.work / name
    path.write_text(f"#!/bin/sh\ncd {node.work}\n{text}\n")
    path.chmod(0o755)
    return str(path)


@contextmanager
def hung_mount(folder):
    """A FUSE file system whose server never answers."""
    need_root("mount a file system")
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this kernel has no FUSE")
    libc = ctypes.CDLL(None)
    folder.mkdir()
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = b"fd=%d,rootmode=40000,user_id=0,group_id=0,default_permissions" % device.fileno()
        assert libc.mount(b"hung", bytes(folder), b"fuse", 0, options) == 0
        try:
            yield str(folder)
        finally:
            libc.umount2(bytes(folder), 2)


async def test_an_unknown_user_is_the_nodes_fault(node):
    ending = (await node.run("true", user="no-such-user")).ending
    assert (ending.cause, ending.note) == (
        End.NODE_FAULT,
        "there is no user no-such-user on this node",
    )


async def test_an_unusable_tmpdir_or_spool_is_the_nodes_fault(node):
    shutil.rmtree(node.spool / "jobs")
    ending = (await node.run("true")).ending
    assert ending.cause is End.NODE_FAULT and f"write {node.spool}/jobs/" in ending.note
    await node.restart(TMPDIR="/no/tmp")
    ending = (await node.run("true")).ending
    assert ending.cause is End.NODE_FAULT and "/no/tmp/qdeck.job" in ending.note


async def test_a_look_up_that_hangs_delays_no_other_user(node, tmp_path):
    compiler, library = need(shutil.which("gcc"), "gcc"), tmp_path / "slow.so"
    command = compiler, "-shared", "-fPIC", "-xc", "-", "-o", library
    subprocess.run(command, input=SLOW_USER, text=True, check=True)
    await node.restart(LD_PRELOAD=str(library))
    slow = [node.launch("true", user="slow") for _ in range(50)]
    assert (await node.run("true")).ending.cause is End.SUCCESS
    node.send(Configure(start_seconds=1))
    for key in slow:
        ending = (await node.ended(key)).ending
        assert ending.cause is End.NODE_FAULT and "look up the user slow" in ending.note


@BOTH_STARTS
async def test_a_hung_mount_is_the_nodes_fault_but_a_pipe_is_not(node, tmp_path, memory):
    node.send(Configure(start_seconds=2))
    os.mkfifo(node.work / "pipe")
    with hung_mount(tmp_path / "hung") as hung:
        folder = node.launch("true", folder=hung, memory=memory)
        output = node.launch("true", output=f"{hung}/out", memory=memory)
        pipe = node.launch("true", output="pipe", memory=memory)
        for key, cause, words in [
            (
                folder,
                End.NODE_FAULT,
                f"enter the working folder {hung}: no answer within 2 seconds",
            ),
            (output, End.NODE_FAULT, f"open the output file {hung}/out"),
            (pipe, End.LAUNCH_FAILED, "open the output file pipe"),
        ]:
            ending = (await node.ended(key)).ending
            assert ending.cause is cause and words in ending.note


@BOTH_STARTS
async def test_a_missing_home_is_the_nodes_fault_but_a_missing_folder_in_it_is_not(node, memory):
    node.send(Configure())
    cases = {"folder": "sub"}, {"output": f"{node.user_home}/sub/out"}
    for cause in End.LAUNCH_FAILED, End.NODE_FAULT:
        for changes in cases:
            ending = (await node.run("true", memory=memory, **changes)).ending
            assert ending.cause is cause
        shutil.rmtree(node.user_home, ignore_errors=True)
    assert f"find the home folder {node.user_home}" in ending.note


async def test_a_forked_start_names_the_step_that_failed(node):
    node.send(Configure())
    for changes, note in [
        ({"folder": "/no/where"}, "enter the working folder /no/where: No such"),
        ({"error": "/"}, "open the error file /: Is a directory"),
        ({"shebang": "#!/no/perl\n"}, "start the interpreter /no/perl: No such"),
        ({"variables": {"A": "x" * 200_000}}, "variables and arguments"),
        ({"variables": {"A": "x\0y"}}, "NUL"),
    ]:
        ending = (await node.run("true", memory=100 * MIB, **changes)).ending
        assert (ending.cause, ending.exit_code) == (End.LAUNCH_FAILED, None)
        assert note in ending.note


async def test_prologue_and_epilogue_surround_the_script_with_torques_arguments(node):
    say = 'IFS="|"; echo "$*" >>story'
    prologue, epilogue = hook(node, "pro", say), hook(node, "epi", f"{say}; echo full; exit 4")
    node.send(Configure(prologue=prologue, epilogue=epilogue))
    variables = {"PBS_JOBID": "1.srv"}
    labels = {"name": "sim", "queue": "batch", "walltime": 100, "variables": variables}
    ended = await node.run("echo script >>story; exit 3", **labels)
    before, script, after = (line.split("|") for line in node.read("story").splitlines())
    asked = "nodes=1:ppn=1,walltime=00:01:40"
    assert [before[0], *before[3:7]] == ["1.srv", "sim", asked, "batch", ""]
    assert script == ["script"]
    assert after[3:6] + after[7:10] == ["sim", str(ended.setup.pid), asked, "batch", "", "3"]
    assert ended.ending.cause is End.EXIT_CODE
    assert ended.ending.warning == f"The epilogue {epilogue} exited with 4: full."


@pytest.mark.parametrize(
    ("text", "mode", "cause", "words"),
    [
        ("echo no licence; exit 1", 0o755, End.LAUNCH_FAILED, "exited with 1: no licence"),
        ("exit 2", 0o755, End.NODE_FAULT, "exited with 2"),
        ("sleep 600 & echo $! >pid; wait", 0o755, End.NODE_FAULT, "was stopped after 2 seconds"),
        ("touch ran", 0o777, End.NODE_FAULT, "others can write to"),
        ("touch ran", 0o644, End.NODE_FAULT, "could not be run: Permission denied"),
    ],
)
async def test_a_failing_prologue_keeps_the_script_from_starting(node, text, mode, cause, words):
    os.chmod(prologue := hook(node, "pro", text), mode)
    node.send(Configure(prologue=prologue, script_seconds=2))
    ending = (await node.run("touch ran")).ending
    assert ending.cause is cause and words in ending.note
    assert not (node.work / "ran").exists()
    if "pid" in text:
        await node.until(lambda: not is_alive(int(node.read("pid"))))


async def test_a_prologue_that_cannot_start_is_told_by_its_real_cause(node):
    causes = {
        b"#!/bin/sh\r\ntrue\r\n": "Windows line ends",
        b"#!/usr/bin/env sh\r\ntrue\r\n": "Windows line ends",
        b"\xef\xbb\xbf#!/bin/sh\n": "byte order mark",
        "#!/bin/sh\n".encode("utf-16"): "UTF-16",
        b"#! /no/shell -e\n": "its interpreter /no/shell is missing",
        b"#!/usr/bin/env no-shell\n": "its interpreter no-shell is not in /usr/local/sbin:",
        b"true\n": "does not begin with a #! line",
    }
    node.send(Configure(prologue=hook(node, "pro", "")))
    for text, cause in causes.items():
        (node.work / "pro").write_bytes(text)
        ending = (await node.run("true")).ending
        assert ending.cause is End.NODE_FAULT and cause in ending.note


async def test_a_job_cancelled_during_its_prologue_never_starts(node):
    prologue = hook(node, "pro", "echo >began; until [ -e gate ]; do sleep 0.02; done")
    node.send(Configure(prologue=prologue))
    key = node.launch("touch ran")
    await node.written("began")
    node.send(Kill(key, Ending(End.CANCELLED, 0)))
    await node.run("true", user="no-such-user")  # By now the order has arrived.
    (node.work / "gate").touch()
    assert (await node.ended(key)).ending.cause is End.CANCELLED
    assert not (node.work / "ran").exists()


async def test_a_further_node_runs_only_the_parallel_prologue(node):
    hook(node, "pro.parallel", "echo parallel; exit 2")
    node.send(Configure(prologue=hook(node, "pro", "exit 1")))
    ending = (await node.run("", standby=True)).ending
    assert ending.cause is End.NODE_FAULT and ending.note.endswith(": parallel")


async def test_the_health_script_is_heard_while_it_fails(node):
    script = hook(node, "health", "test -e well || { echo /scratch is missing; exit 1; }")
    node.send(Configure(health_script=script, health_seconds=1))
    ending = (await node.run("true")).ending
    assert ending.cause is End.NODE_FAULT and "/scratch is missing" in ending.note
    await node.report(Heartbeat, lambda beat: "/scratch is missing" in beat.load.unhealthy)
    (node.work / "well").touch()
    node.reports.clear()
    await node.report(Heartbeat, lambda beat: not beat.load.unhealthy)
    assert (await node.run("true")).ending.cause is End.SUCCESS
