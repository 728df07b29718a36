"""Takes a `ReplayOrder` as its argument, and prints `News`, one JSON value a line."""

import asyncio
import gc
import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from qdeck_daemon.core.site import FIFO, Site
from qdeck_daemon.reading.site_file import read_site
from qdeck_daemon.reading.toml_tables import MAX_FILE_SIZE
from qdeck_daemon.replay.driver import replay
from qdeck_daemon.replay.measures import measure
from qdeck_daemon.replay.workload import Workload, read_history, read_log, usable_jobs
from qdeck_protocol.client import Client
from qdeck_protocol.home import SETTINGS_FILE, find_home
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.replaying import MOST_CORES, Failed, News, Progress, Replayed, ReplayOrder
from qdeck_protocol.text import printable


def carry_out(order: ReplayOrder, tell: Callable[[News], None]) -> Replayed:
    site = _site(order)
    workload = read_log(order.log) if order.log else asyncio.run(_history())
    if order.nodes or order.cores:
        total = sum(workload.nodes.values())
        cores = order.cores or -(-total // order.nodes)
        workload.nodes = {f"n{n + 1}": cores for n in range(order.nodes or -(-total // cores))}
    if (cores := sum(workload.nodes.values())) > MOST_CORES:
        raise Refusal(Fault.TOO_BIG, f"A replay has at most {MOST_CORES:,} cores. Ask for fewer.")
    # A log that knows no walltime at all is of a site that has none.
    needs_walltime = bool(order.log) and any(job.walltime for job in workload.jobs)
    if not (jobs := usable_jobs(workload, needs_walltime)):
        why = ", ".join(f"{number:,} {why}" for why, number in workload.left_out.items())
        raise Refusal(Fault.BAD_VALUE, f"There is no job to replay{f' ({why})' * bool(why)}.")
    jobs = jobs if order.walltimes else [replace(job, walltime=0) for job in jobs]
    gc.freeze()
    total = len(jobs) * (1 + order.compare)
    starts = replay(jobs, workload.nodes, site, lambda done: tell(Progress(done, total)))
    fifo = None
    if order.compare:
        plain = replace(read_site(b"", "", "replay"), policy=FIFO)
        theirs = replay(jobs, workload.nodes, plain, lambda n: tell(Progress(len(jobs) + n, total)))
        fifo = measure(jobs, theirs, cores)
    if never := starts.count(None):
        workload.left_out["that these settings never let start"] = never
    seen, by_number = Counter[int](), {}
    for job, start in zip(jobs, starts, strict=True):
        seen[job.number] += 1  # An array's tasks, and a job's attempts, share a number.
        label = f"{job.number}" + f"#{seen[job.number]}" * (seen[job.number] > 1)
        if start is not None:
            by_number[label] = start if start % 1 else int(start)
    seconds, own = jobs[-1].submitted - jobs[0].submitted, measure(jobs, starts, cores)
    nodes, left_out = len(workload.nodes), dict(workload.left_out)
    return Replayed(by_number, site.policy, own, fifo, nodes, cores, seconds, left_out)


def _site(order: ReplayOrder) -> Site:
    own, path, data = os.path.join(find_home(), SETTINGS_FILE), order.settings, b""
    path = path or own * (not order.log and os.path.exists(own))
    try:
        if path:
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise Refusal(
            Fault.BAD_PATH, f"{printable(path)} cannot be read: {error.strerror}."
        ) from None
    return replace(read_site(data, path, "replay"), shared=True)


async def _history() -> Workload:
    async with await Client.connect() as client:
        return await read_history(client)


def _tell(news: News) -> None:
    print(json.dumps(msgspec.to_builtins(news)), flush=True)


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _tell(carry_out(msgspec.convert(json.loads(sys.argv[1]), ReplayOrder), _tell))
    except Refusal as refusal:
        _tell(Failed(refusal.fault, refusal.text))


if __name__ == "__main__":
    main()
