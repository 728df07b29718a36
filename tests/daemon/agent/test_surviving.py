import os
import random
import shutil
import stat
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import qdeck_daemon
from qdeck_daemon.agent.link import SHUTDOWN_SIGNAL
from qdeck_protocol.agents import Ended, Forget, Kill, Leave
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, RunKey
from tests.support.cluster import is_alive, kill_and_wait
from tests.support.needs import need_root

GATED = "echo ran >>runs; until [ -e gate ]; do sleep 0.02; done; exit 5"


async def test_repeated_and_stray_orders_run_nothing_twice(node):
    order, unheard = node.order("echo ran >>runs"), node.order("echo never >>runs")
    cancelled = Ending(End.CANCELLED, 1.0, by="root")
    node.send(order, order, Forget([RunKey(99, None)]), Kill(unheard.key, cancelled), unheard)
    await node.ended(order.key)
    assert (await node.ended(unheard.key)).ending == cancelled
    node.send(order, Forget([order.key, unheard.key]), order, unheard)
    await node.run("sleep 0.1")
    assert node.read("runs") == "ran\n"


async def test_a_malformed_order_harms_no_job(node):
    key = node.launch(GATED)
    node.send({"type": "Launch"}, "nonsense")
    await node.run("touch gate")
    assert (await node.ended(key)).ending.exit_code == 5


async def test_a_launch_that_cannot_be_read_is_the_nodes_fault(node):
    node.send({"type": "Launch", "key": [7, None, 1], "script": 5})
    assert (await node.ended(RunKey(7, None))).ending.cause is End.NODE_FAULT


async def test_an_upgrade_replaces_the_launcher_once_it_is_idle(node, tmp_path):
    package = shutil.copytree(qdeck_daemon.__path__[0], tmp_path / "code/qdeck_daemon")
    await node.restart(PYTHONPATH=str(package.parent))
    await node.started(key := node.launch(GATED))
    old = node.launcher_pids()
    (package / "agent/launcher/loop.py").touch()
    node.kill_agent()
    node.start_agent()
    await node.joined()
    (node.work / "gate").touch()
    assert (await node.ended(key)).ending.exit_code == 5
    await node.until(lambda: node.launcher_pids() not in (old, []))


async def test_the_tmpdir_of_a_run_lost_in_a_reboot_is_removed(node):
    started = await node.started(node.launch("touch $TMPDIR/left; echo >ready; exec sleep 600"))
    await node.written("ready")
    node.kill_agent()
    kill_and_wait(*node.launcher_pids())
    kill_and_wait(started.setup.pid)
    boot, journal = (
        Path("/proc/sys/kernel/random/boot_id").read_bytes().strip(),
        node.spool / "journal",
    )
    journal.write_bytes(journal.read_bytes().replace(boot, boot[::-1]))
    node.start_agent()
    assert not (await node.joined()).runs
    await node.until(lambda: not Path(started.setup.variables_set["TMPDIR"]).exists())


@pytest.mark.parametrize(
    "then", ['while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "exit 1"]
)
async def test_under_systemd_the_launcher_asks_for_a_scope_and_runs_without_one_too(node, then):
    need_root("make a mount namespace")
    (stand_in := node.work / "systemd-run").write_text(f'#!/bin/sh\necho "$1" >$0.asked\n{then}\n')
    stand_in.chmod(0o755)
    booted = 'mount -t tmpfs tmpfs /run; mkdir -p /run/systemd/system; exec "$@"'
    before = "unshare", "--mount", "sh", "-ec", booted, "sh"
    await node.restart(before, PATH=f"{node.work}:{os.environ['PATH']}")
    assert (await node.run("true")).ending.cause is End.SUCCESS
    assert node.read("systemd-run.asked") == "--scope\n"


async def test_at_shutdown_a_job_is_stopped_in_order_and_counts_as_lost(node):
    script = "trap 'echo saved; exit 0' TERM; echo >ready; sleep 600 & wait"
    started = await node.started(key := node.launch(script))
    await node.written("ready")
    for pid in started.setup.pid, *node.launcher_pids():
        os.kill(pid, SHUTDOWN_SIGNAL)
    ending = (await node.ended(key)).ending
    assert (ending.cause, ending.exit_code) == (End.NODE_LOST, 0)
    assert node.read() == "saved\n"


async def test_a_job_ends_while_the_agent_is_dead(node):
    spool = (await node.joined()).spool
    order = node.order(GATED)
    node.send(order)
    pid = (await node.started(order.key)).setup.pid
    node.kill_agent()
    (node.work / "gate").touch()
    await node.until(lambda: not is_alive(pid))
    node.start_agent()
    join = await node.joined()
    assert (join.spool, join.runs, join.pid) == (spool, [order.key], node.agent.pid)
    node.send(order)
    assert (await node.ended(order.key)).ending.exit_code == 5
    assert node.read("runs") == "ran\n"


async def test_walltime_holds_with_no_agent_and_no_server(node):
    key = node.launch("sleep 600", walltime=2)
    pid = (await node.started(key)).setup.pid
    node.kill_agent()
    node.stop_server()
    await node.until(lambda: not is_alive(pid))
    node.start_agent()
    await node.start_server()
    assert (await node.ended(key)).ending.cause is End.WALLTIME


async def test_reports_are_repeated_until_they_are_forgotten(node):
    forgotten, kept = await node.run("true"), await node.run("exit 2")
    node.send(Forget([forgotten.key]))
    started = await node.started(node.launch("sleep 600"))
    node.stop_server()
    await node.start_server()
    assert set((await node.joined()).runs) == {kept.key, started.key}
    assert (await node.ended(kept.key), await node.started(started.key)) == (kept, started)


async def test_a_dead_launchers_jobs_stay_booked_and_limited_and_end_as_not_known(node):
    spool = (await node.joined()).spool
    done = await node.run("exit 4")
    limited = node.launch("sleep 600", walltime=2)
    order = node.order(f"ulimit -x unlimited; {GATED}", "#!/bin/bash\n")  # Sheds its mark.
    node.send(order)
    await node.started(order.key)
    (launcher,) = node.launcher_pids()
    node.reports = []
    kill_and_wait(launcher)
    join = await node.joined()
    assert (join.spool, set(join.runs)) == (spool, {done.key, order.key, limited})
    assert await node.ended(done.key) == done
    node.send(order)
    assert (await node.run("true")).ending.cause is End.SUCCESS
    assert (await node.ended(limited)).ending.cause is End.WALLTIME
    assert order.key not in [report.key for report in node.reports if isinstance(report, Ended)]
    (node.work / "gate").touch()
    ending = (await node.ended(order.key)).ending
    assert (ending.cause, ending.exit_code, node.read("runs")) == (End.NOT_KNOWN, None, "ran\n")


async def test_a_dead_launcher_is_replaced_while_the_server_is_away(node):
    pid = (await node.started(node.launch("sleep 600", walltime=2))).setup.pid
    node.stop_server()
    kill_and_wait(*node.launcher_pids())
    await node.until(lambda: not is_alive(pid))


async def test_leaving_ends_the_jobs_the_launcher_and_the_agent(node):
    deaf = "trap '' TERM; echo >deaf; exec sleep 90"
    started = await node.started(node.launch(deaf, kill_delay=60))
    await node.written("deaf")
    (launcher,) = node.launcher_pids()
    node.send(Leave("the cluster was stopped"))
    await node.until(lambda: node.agent.poll() is not None and not is_alive(launcher))
    assert node.agent.returncode == 0 and not is_alive(started.setup.pid)
    assert (await node.ended(started.key)).ending.note == "the cluster was stopped"


async def test_deleting_the_clusters_folder_leaves_no_process(node):
    started = await node.started(node.launch("sleep 600"))
    pids = [started.setup.pid, node.agent.pid, *node.launcher_pids()]
    shutil.rmtree(node.home)
    await node.until(lambda: not any(map(is_alive, pids)))
    assert not node.home.exists()


async def test_the_spool_is_private_and_has_one_agent(node):
    for folder in node.spool.parent, node.spool, node.spool / "jobs":
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert subprocess.run(node.command).returncode == 3
    refused = subprocess.run([*node.command, "--name", "../x"], capture_output=True, text=True)
    assert refused.returncode == 2 and "needs a name" in refused.stderr


async def test_random_kills_neither_lose_nor_double_a_run(node):
    chance, orders = random.Random(1), {}
    for _ in range(8):
        for _ in range(25):
            key = RunKey(1, len(orders))
            orders[key] = node.order(f"echo {key.task} >>runs; exit 3", key=key)
        node.send(*orders.values())
        await node.ended(RunKey(1, len(orders) - chance.randint(10, 25)))
        if chance.random() < 0.5:
            node.kill_agent()
            node.start_agent()
        else:
            node.reports = []
            kill_and_wait(*node.launcher_pids())
        await node.joined()
    node.send(*orders.values())
    causes = {key.task: (await node.ended(key)).ending.cause for key in orders}
    ran = Counter(map(int, node.read("runs").split()))
    assert set(ran.values()) == {1}
    assert all(cause is End.NOT_KNOWN or task in ran for task, cause in causes.items())
    assert set(causes.values()) <= {End.EXIT_CODE, End.NOT_KNOWN}
