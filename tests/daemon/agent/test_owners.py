"""A root agent and other users' jobs."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from qdeck_protocol.agents import Configure, Kill
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending
from tests.support.cluster import is_alive, kill_and_wait
from tests.support.shared import wait_for
from tests.support.users import Login, unix_group, unix_user


@pytest.fixture(scope="module")
def lab():
    with unix_group("lab") as name:
        yield name


@pytest.fixture(scope="module")
def ann(lab):
    with unix_user("ann", groups=[lab]) as user:
        yield user


def of(user, **changes):
    return {"user": user.name, "folder": "", "output": "out", "error": "err"} | changes


@pytest.mark.parametrize("cgroups", [False, True])
@pytest.mark.parametrize("login_shell", [False, True])
async def test_a_job_has_its_owners_identity_and_no_more(node, ann, lab, cgroups, login_shell):
    node.send(Configure(cgroups))
    script = """
        grep -E '^(Uid|CapPrm|SigIgn)' /proc/self/status | cut -f2- | xargs
        id -Gn; pwd; cat "$HOSTS"; ls /proc/self/fd | xargs; echo oops >&2; exit 3
    """
    ended = await node.run(script, **of(ann, login_shell=login_shell, files={"HOSTS": "n1\n"}))
    assert (ended.ending.exit_code, ended.ending.error_lines) == (3, ("oops",))
    identity, *rest = (ann.home / "out").read_text().splitlines()
    *ids, ignored, capabilities = identity.split()
    assert (ids, int(capabilities, 16)) == ([str(ann.uid)] * 4, 0)
    assert int(ignored, 16) & ~(3 << 31) == 0  # The C library keeps signals 32 and 33 to itself.
    assert rest == [
        f"{ann.name} {lab}",
        str(ann.home),
        "n1",
        "0 1 2 3",
    ]
    assert (ann.home / "out").stat().st_uid == ann.uid


async def test_root_opens_no_path_for_a_job(node, ann, tmp_path):
    secret = ann.home.parent / "roots-own"
    secret.write_text("secret\n")
    secret.chmod(0o600)
    for changes in {"output": str(secret)}, {"input": str(secret)}, {"folder": str(tmp_path)}:
        ending = (await node.run("true", **of(ann, **changes))).ending
        assert (ending.cause, ending.error_lines) == (End.LAUNCH_FAILED, ())
        assert "Permission denied" in ending.note
    script = f"ln -sf {secret} swapped; sleep 600"
    ending = (await node.run(script, **of(ann, error="swapped", walltime=1))).ending
    assert (ending.cause, ending.error_lines) == (End.WALLTIME, ())
    assert secret.read_text() == "secret\n"


async def test_the_tmpdir_goes_but_not_what_it_links_to(node, ann):
    kept = ann.home / "kept"
    kept.mkdir()
    os.chown(kept, ann.uid, ann.gid)
    (kept / "file").touch()
    fill = f'cd "$TMPDIR"; ln -s {kept} link; mkdir -p a/b; touch a/b/c; chmod 0 a/b a'
    for script in fill, f'rmdir "$TMPDIR"; ln -s {kept} "$TMPDIR"':
        ended = await node.run(script, **of(ann))
        assert (ended.ending.cause, ended.ending.warning) == (End.SUCCESS, "")
        assert not os.path.lexists(ended.setup.variables_set["TMPDIR"])
        assert (kept / "file").exists()


async def test_other_users_can_read_neither_script_nor_environment(node, ann):
    key = node.launch('echo "$0" >script; sleep 600', **of(ann, login_shell=True))
    await node.until(lambda: (ann.home / "script").exists() and (ann.home / "script").read_text())
    script = Path((ann.home / "script").read_text().strip())
    setup = (await node.started(key)).setup
    paths = [*script.parent.iterdir(), f"/proc/{setup.pid}/environ"]
    assert len(paths) > 3
    for command in ("ls", script.parent), *(("cat", path) for path in paths):
        done = subprocess.run(
            command, user=65534, group=65534, extra_groups=[], capture_output=True
        )
        assert b"Permission denied" in done.stderr
    node.send(Kill(key, Ending(End.CANCELLED, 0, by="root")))
    await node.ended(key)
    assert "cancelled by root" in (ann.home / "err").read_text()
    await node.until(lambda: not script.parent.exists())


async def test_a_detached_process_of_another_user_is_stopped_without_cgroups(node, ann):
    await node.run("setsid sh -c 'echo $$ >pid; exec sleep 600' & sleep 0.2", **of(ann))
    assert not os.path.exists(f"/proc/{(ann.home / 'pid').read_text().strip()}")


def forkers(node):
    children = psutil.Process(*node.launcher_pids()).children()
    return [child.pid for child in children if child.cmdline()[-1].endswith("/forker.py")]


async def test_jobs_are_the_launchers_children_and_outlive_the_forker(node, ann):
    script = "echo $PPID >>parents; until [ -e go ]; do sleep 0.05; done; exit 7"
    first = node.launch(script, **of(ann))
    await node.started(first)
    kill_and_wait(*forkers(node))
    second = node.launch(script, **of(ann))
    await node.started(second)
    (ann.home / "go").touch()
    assert [(await node.ended(key)).ending.exit_code for key in (first, second)] == [7, 7]
    assert [*map(int, (ann.home / "parents").read_text().split())] == node.launcher_pids() * 2


async def test_a_launch_that_a_dying_forker_had_been_given_runs_once(node, ann):
    await node.run("true", **of(ann))
    (forker,) = forkers(node)
    (process := psutil.Process(forker)).suspend()
    # Until the signal takes effect it could still read the launch.
    await node.until(lambda: process.status() == psutil.STATUS_STOPPED)
    key = node.launch("echo ran >>marks", **of(ann))
    sockets = Path(f"/proc/{forker}/fdinfo/3")
    await node.until(lambda: "scm_fds: 1" in sockets.read_text())
    kill_and_wait(forker)
    assert (await node.ended(key)).ending.cause is End.SUCCESS
    assert (ann.home / "marks").read_text() == "ran\n"


async def test_the_forker_ends_with_its_launcher_though_a_child_is_stuck(node, ann):
    await node.run("mkfifo pipe", **of(ann))
    (forker,), launcher = forkers(node), psutil.Process(*node.launcher_pids())
    key = node.launch("true", **of(ann, output="pipe"))
    await node.until(lambda: any(child.uids().real == ann.uid for child in launcher.children()))
    kill_and_wait(launcher.pid)
    await node.until(lambda: not is_alive(forker))
    (ann.home / "pipe").read_bytes()
    await node.until(lambda: key in getattr(node.reports[:1] and node.reports[0], "runs", ()))
    await node.ended(key)


async def test_a_job_gets_no_descriptor_that_a_library_left_open_in_the_launcher(
    node, ann, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text("import os; os.dup2(0, 20)")
    await node.restart(PYTHONPATH=str(tmp_path))
    await node.run("ls /proc/self/fd | xargs", **of(ann))
    assert (ann.home / "out").read_text() == "0 1 2 3\n"


async def test_a_large_environment_and_odd_bytes_reach_another_users_job(node, ann):
    variables = {f"V{n}": "x" * 100_000 for n in range(10)} | {"ODD": "\udcff\n"}
    ended = await node.run('printf %s "${#V9}$ODD"', **of(ann, variables=variables))
    assert (ended.ending.cause, (ann.home / "out").read_bytes()) == (End.SUCCESS, b"100000\xff\n")
    ended = await node.run("true", **of(ann, variables={"NUL": "a\0b"}))
    assert "holds a NUL character" in ended.ending.note


def test_a_user_needs_no_privilege_for_limits_and_remote_commands(ann):
    login = Login(ann, {"QDECK_HOME": str(ann.home / "qdeck")})
    login.ok("qdeck", "up", "--nodes", 2, "--cores", 1, "--memory", "1gb")
    try:
        grab = "sh -c 'head -c 400M /dev/zero | tail | sleep 600'"
        script = f"pbsdsh id -un; pbsdsh -n 1 {grab}; sleep 600\n"
        job = login.ok("qsub", "-l", "nodes=2,mem=400mb", "-o", "both", stdin=script).strip()
        assert wait_for(login, job, "done", "failed")["reason_code"] == "memory_limit"
        assert (ann.home / "both").read_text().split() == [ann.name] * 2
    finally:
        login.ok("qdeck", "down", "--cancel")
