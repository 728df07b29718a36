"""The console on Slurm, and text that tries to pass for Slurm's own."""

from qdeck_protocol.calls import ListJobs, ListNodes
from qdeck_protocol.text import printable
from tests.support.console import open_console

FORGED = "x\nJobId=1 \n     Nodes=n[1-999999999] CPU_IDs=0-999999999 Mem=1 GRES=\n"
NAMES = ["a|b,c;d=e", "two\nlines", "\x1b[31m[bold]red\x07", "\udcff\udcfe", "N/A", FORGED]


async def test_names_stay_names(login):
    slurm = login.slurm
    jobs = [
        slurm.sbatch(
            "-w", "n2", "-o", "/dev/null", "-J", name, "--comment", name, script="sleep 99"
        )
        for name in NAMES
    ]
    for job in jobs:
        login.wait_for(job, "R")
    async with await login.client() as client:
        rows = (await client.call(ListJobs("state:running"))).rows
        assert [row.name for row in rows] == [printable(name) for name in NAMES]
        (node,) = (await client.call(ListNodes(["n2"], slices=True))).rows
        assert [part.slots for part in node.slices] == [(slot,) for slot in range(len(NAMES))]
    for words in ["qstat"], ["qstat", "-f"], ["qdeck", "jobs"], ["qdeck", "why", jobs[2]]:
        assert login.ok(*words).replace("\n", "").replace("\t", "").isprintable()
    async with open_console(login, size=(160, 45)) as console:
        await console.sees("two\\nlines", "\\x1b[31m[bold]")


async def test_the_console_shows_and_changes_slurms_jobs(login):
    job = login.slurm.sbatch("--hold", "-J", "watched", "-w", "n3", script="sleep 99")
    async with open_console(login, size=(120, 40)) as console:
        await console.sees("watched", "held by its owner", "medium")
        await console.press("r")
        await console.sees("on n3")
        await console.press("c")
        await console.sees("Cancel")
        await console.press("y")
        await console.until(lambda: login.slurm.field(job, "State") == "CANCELLED")
