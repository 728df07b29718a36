import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from qdeck_daemon.agent.launcher.cgroups import own_folders
from qdeck_daemon.agent.launcher.pinning import Processors
from qdeck_protocol.agents import Configure, Heartbeat
from qdeck_protocol.reasons import End
from qdeck_protocol.units import MIB
from tests.support.cluster import is_alive, kill_and_wait
from tests.support.needs import need_root

PYTHON = f"#!{sys.executable} -IS\n"
OWN = own_folders(Path("/proc/self/mountinfo").read_text(), Path("/proc/self/cgroup").read_text())
ESCAPE = "(ulimit -x unlimited; setsid sh -c 'echo $$ >pid; exec sleep 600' &); sleep 0.2"
SHOW = "cat /proc/self/cgroup >groups; "


def need_cgroups(controller):
    need_root("make cgroups")
    if not os.access(OWN.get(controller, "/missing"), os.W_OK):
        pytest.skip(f"this kernel offers no writable {controller or 'version 2'} hierarchy")


def folders_of(node):
    return own_folders(Path("/proc/self/mountinfo").read_text(), node.read("groups"))


async def test_the_kernel_stops_a_job_at_its_memory_limit(node):
    need_cgroups("memory")
    node.send(Configure())
    grab = f"{sys.executable} -ISc \"b'x' * {300 * MIB}\""
    for script in grab, f"{grab}; sleep 600", f"{grab}; true":
        ended = await node.run(SHOW + script, memory=50 * MIB)
        ending = ended.ending
        assert (ending.cause, ending.limit, ending.used) == (End.MEMORY_LIMIT, 50 * MIB, 50 * MIB)
        assert "killed at its memory limit of 50 MiB" in node.read("err")
    group = Path(folders_of(node)["memory"])
    assert group.parent.parent == Path(OWN["memory"])
    await node.until(lambda: not group.parent.exists())


async def test_cached_files_and_an_exit_code_are_not_taken_for_memory(node):
    need_cgroups("memory")
    node.send(Configure())
    ended = await node.run("head -c 80M /dev/zero >big; exit 137", memory=40 * MIB)
    assert ended.ending.cause is End.EXIT_CODE and ended.usage.memory_peak < 20 * MIB


async def test_files_in_memory_are_named_when_they_fill_the_limit(node):
    need_cgroups("memory")
    node.send(Configure())
    with TemporaryDirectory(dir="/dev/shm") as folder:
        ended = await node.run(f"head -c 200M /dev/zero >{folder}/large", memory=50 * MIB)
    assert ended.ending.cause is End.MEMORY_LIMIT
    assert re.match(r"(4\d|50)(\.\d)? MiB of it was shared memory", ended.ending.note)


async def test_a_cgroup_measures_its_job_and_outlives_the_launcher(node):
    need_cgroups("memory")
    node.send(Configure())
    wait = "while not os.path.exists('gate'): time.sleep(0.02)"
    script = f"import os, time\nx = b'x' * {60 * MIB}\n{wait}\nx * 4"
    key = node.launch(script, PYTHON, memory=150 * MIB)
    await node.report(Heartbeat, lambda beat: 60 * MIB < beat.load.job_memory < 80 * MIB)
    node.reports = []
    kill_and_wait(*node.launcher_pids())
    await node.joined()
    (node.work / "gate").touch()
    assert (await node.ended(key)).ending.cause is End.MEMORY_LIMIT


@pytest.mark.parametrize("controller", ["memory", ""], ids=["version 1", "version 2"])
async def test_nothing_escapes_a_cgroup_and_all_of_it_is_counted(node, controller):
    need_cgroups(controller)
    if not controller:
        hide = 'umount -a -t cgroup; exec "$@"'
        await node.restart(["unshare", "--mount", "sh", "-c", hide, "sh"])
    node.send(Configure())
    # With SIGCHLD ignored, the kernel reports a child's time to nobody.
    burn = (
        "import os, signal, time\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
        "r, w = os.pipe()\nif os.fork(): os.close(w); os.read(r, 1)\n"
        "else:\n while time.process_time() < 0.3: pass"
    )
    script = f"{SHOW}{sys.executable} -ISc '{burn}'; {ESCAPE}"
    ended = await node.run(script, "#!/bin/bash\n", memory=100 * MIB)
    assert ended.ending.cause is End.SUCCESS and ended.usage.cpu_seconds >= 0.3
    assert not is_alive(int(node.read("pid")))
    group = Path(folders_of(node)[controller])
    assert group.name.startswith("job")
    await node.until(lambda: not group.parent.exists())


async def test_cgroups_can_be_turned_off(node):
    node.send(Configure(cgroups=False))
    await node.run("cat /proc/self/cgroup", memory=50 * MIB)
    assert node.read() == Path("/proc/self/cgroup").read_text()


def test_our_cgroup_is_found_under_a_containers_mounts():
    mounts = (
        "1 0 0:1 /box /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "2 0 0:2 /other /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        "3 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw,nsdelegate\n"
    )
    assert own_folders(mounts, "3:cpu,cpuacct:/box/a\n2:memory:/box\n0::/a:b\n") == {
        "cpu": "/sys/fs/cgroup/cpu,cpuacct/a",
        "cpuacct": "/sys/fs/cgroup/cpu,cpuacct/a",
        "": "/sys/fs/cgroup/unified/a:b",
    }


async def test_each_job_has_a_private_tmpdir_and_as_many_threads_as_cores(node):
    script = 'echo $OMP_NUM_THREADS $TMPDIR; stat -c %a "$TMPDIR"; touch "$TMPDIR/left"'
    ended = await node.run(script, slots=(0, 1, 2), umask=0o777 - 0o600)
    threads, folder, mode = node.read().split()
    assert (threads, mode) == ("3", "700") and not os.path.exists(folder)
    await node.run(script, variables=ended.setup.variables_set)  # As -V does inside a job.
    assert node.read().split()[0] == "1" and node.read().split()[1] != folder
    await node.run(script, variables={"OMP_NUM_THREADS": "7", "TMPDIR": str(node.work)})
    assert node.read().split()[:2] == ["7", str(node.work)] and (node.work / "left").exists()


async def test_a_job_is_pinned_only_where_the_cores_are_real(node):
    need_root("hide this machine's other nodes")
    processors = sorted(os.sched_getaffinity(0))
    if len(processors) < 2:
        pytest.skip("there is only one processor")
    await node.restart(["unshare", "--pid", "--mount-proc", "--kill-child"])
    script = "import os; print(sorted(os.sched_getaffinity(0)))"
    for offered, expected in (2, processors[1:2]), (len(processors) + 1, processors):
        node.send(Configure(cores=offered))
        await node.run(script, PYTHON, slots=(1,))
        assert node.read() == f"{expected}\n"


async def test_nodes_that_share_a_machine_do_not_pin(node):
    code = f"from {Processors.__module__} import *; print(Processors().of((0,), 1))"
    await node.run(f"{sys.executable} -c '{code}'")
    assert node.read() == f"{tuple(sorted(os.sched_getaffinity(0)))}\n"
