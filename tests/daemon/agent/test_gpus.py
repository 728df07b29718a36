"""NVIDIA's own Python binding, over a small library that answers as the driver's does."""

import shutil
import subprocess

from qdeck_protocol.agents import Configure, Heartbeat
from qdeck_protocol.units import GIB
from tests.support.needs import need

DRIVER = r"""
#include <stdio.h>
#include <string.h>
typedef unsigned long long size;
struct user { unsigned pid; size memory; unsigned instance, slice; };
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *card) { *card = index + 1; return 0; }
int nvmlDeviceGetName(long card, char *name) { strcpy(name, "Test GPU"); return 0; }
int nvmlDeviceGetUtilizationRates(long card, unsigned *rates) {
    *rates = 75;
    return card == 2 ? 0 : 3;
}
int nvmlDeviceGetMemoryInfo(long card, size *sizes) { sizes[2] = (size)card << 30; return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(long card, unsigned *count, struct user *users) {
    unsigned pid = 0;
    FILE *file = card == 2 ? fopen(PID_FILE, "r") : NULL;
    if (file) { fscanf(file, "%u", &pid); fclose(file); }
    *count = pid != 0;
    if (pid && !users) return 7;
    if (pid) *users = (struct user){pid, 1ull << 30};
    return 0;
}
"""
SHOW = 'echo "${CUDA_VISIBLE_DEVICES-unset}"'


async def test_gpus_are_found_given_and_measured(node, tmp_path):
    command = [need(shutil.which("gcc"), "gcc"), f'-DPID_FILE="{node.work}/pid"', "-shared"]
    command += ["-fPIC", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    await node.restart(LD_LIBRARY_PATH=str(tmp_path))
    assert (await node.joined()).gpus == ["Test GPU"] * 2
    await node.run(SHOW, variables={"CUDA_VISIBLE_DEVICES": "0"})
    assert node.read() == "\n"
    node.launch(f"{SHOW}; echo $$ >pid; exec sleep 600", gpus=(1,))
    beat = await node.report(Heartbeat, lambda beat: any(use.gpu_busy for _, use in beat.usage))
    assert node.read() == "1\n"
    assert (beat.load.gpus_busy, beat.load.gpus_memory) == ((0, 0.75), (GIB, 2 * GIB))
    assert (beat.usage[0][1].gpu_busy, beat.usage[0][1].gpu_memory_peak) == (0.75, GIB)


async def test_declared_gpus_are_hidden_from_a_job_that_asked_for_none(node):
    if not (await node.joined()).gpus:
        await node.run(SHOW)
        assert node.read() == "unset\n"
    node.send(Configure(gpus=4))
    for gpus, seen in ((), "\n"), ((0, 3), "0,3\n"):
        await node.run(SHOW, gpus=gpus)
        assert node.read() == seen
