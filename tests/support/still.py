"""A server whose answers never change, for pictures that must come out the same each time."""

import asyncio
import random
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from msgspec.structs import replace

from qdeck_daemon.dialects.serve import read_qsub
from qdeck_daemon.reading.request import read_request
from qdeck_protocol import calls, policy
from qdeck_protocol.cluster import Load, NodeRow, NodeState, Slice, Status
from qdeck_protocol.codec import typed
from qdeck_protocol.commands import ReadQsub
from qdeck_protocol.home import SOCKET_FILE
from qdeck_protocol.jobs import Comparison, Difference, Event, Link, State
from qdeck_protocol.pages import Page
from qdeck_protocol.policy import (
    Amounts,
    GetShares,
    GetTimeline,
    NodeTimeline,
    Party,
    ShareRow,
    Shares,
    Span,
    SpanKind,
    Timeline,
)
from qdeck_protocol.reasons import End, Explanation, Fit, NodeVerdict, Reason, Remedy
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.runs import Sample, Usage
from qdeck_protocol.units import GIB, MIB, size_words
from qdeck_protocol.wire import Ask, Channel, Disconnected, Hello, Reply
from tests.support.console import open_console
from tests.support.details import NOW, SITE, detail_of, ended

SCRIPT = "#!/bin/bash\n#PBS -N align\n#PBS -l nodes=1:ppn=4,mem=4gb,walltime=10:00\n# Go.\nalign\n"
WAITING, FAILED, DONE = "50", "41", "40"
MORE_MEMORY = Setting(Key.MEM, "8gb", "remedy")
STATUS = Status("srv", 1, "1", NOW, "ann", True, 300)
ENDING = Explanation(
    FAILED,
    "Job 41 (align) was stopped for going over its memory limit.",
    [Reason(End.MEMORY_LIMIT, "Its limit was 4 GiB, and it was using 4.1 GiB on n1.")],
    [Remedy("Run it again with 8 GiB.", "qdeck retry 41 --memory 8gb", [MORE_MEMORY])],
    remarks=["It ran for 5 minutes, and kept 2.6 of its 4 cores busy."],
)
COMPARISON = Comparison(
    DONE,
    FAILED,
    "Job 40 succeeded and job 41 did not.",
    [
        Difference("request", "memory", "8 GiB", "4 GiB", "Job 41 went over its limit.", True),
        Difference("node", "name", "n2", "n1"),
    ],
)
SHARES = Shares(
    True,
    7 * 86400,
    [
        ShareRow(Party.USER, "bob", Amounts(9, 16, GIB), Amounts(0, 16), 900, 0.25, 0.7, 9000),
        ShareRow(Party.USER, "ann", Amounts(2, 5, 8 * GIB, 0.5), Amounts(gpus=2), 1, 0.75, 0.1),
        ShareRow(Party.GROUP, "lab", Amounts(11, 21, 9 * GIB, 0.5), Amounts(100)),
        ShareRow(Party.QUEUE, "batch", Amounts(11, 21, 9 * GIB, 0.5), Amounts(), 901),
    ],
)


def node(name, *bookings, state=NodeState.UP, outside=0.0, **more):
    """A node of 8 cores and 16 GiB. A booking is a job, its owner, cores and GiB."""
    slices, used = [], 0
    for job, owner, cores, gibs in bookings:
        slots = tuple(range(used, used := used + cores))
        slices.append(Slice(job, owner, "align", slots, gibs * GIB, cores * 0.7, gibs * GIB // 2))
    memory = sum(part.memory for part in slices)
    load = Load(used * 0.7 + outside, memory // 2 + GIB, used * 0.7, memory // 2)
    return NodeRow(name, state, 8, used, 16 * GIB, memory, load=load, slices=slices, **more)


def few_nodes():
    return [
        node("n1", ("12", "ann", 4, 6), ("13", "bob", 2, 4), ("15[3]", "ann", 1, 2)),
        node("n2", ("14", "cy", 2, 15)),
        node("n3", ("15[1]", "ann", 4, 2), ("15[2]", "ann", 4, 2), features=("fast",)),
        node(
            "n4", ("17", "bob", 4, 8), reserved_for="18", reserved_cores=4, reserved_memory=4 * GIB
        ),
        node("n5", outside=3.0),
        node("n6", state=NodeState.DOWN, note="fan broken"),
    ]


def gpu_nodes():
    """Two of the nodes get GPUs: measured ones, and idle ones on a draining node."""
    first, second, *rest = few_nodes()
    first.slices[0] = replace(first.slices[0], gpus=(0, 1))
    first.slices[1] = replace(first.slices[1], gpus=(2,), gpu_share=0.5)
    load = replace(first.load, gpus_busy=(1, 0.9, 0.3, 0), gpus_memory=(GIB, GIB, GIB, 0))
    return [
        replace(first, gpus=4, gpus_used=2.5, gpu_model="A100", load=load),
        replace(second, gpus=2, state=NodeState.DRAINING),
        *rest,
    ]


def many_nodes(number):
    chance = random.Random(1)
    return [
        node(f"n{at}", *[(str(100 + at), "ann", cores, chance.randint(1, 16))] * bool(cores))
        if at % 97
        else node(f"n{at}", state=NodeState.DOWN)
        for at in range(1, number + 1)
        for cores in [chance.choice([0, 1, 2, 4, 6, 8, 8, 8])]
    ]


def verdict(row):
    cores, memory = row.cores - row.cores_used, row.memory - row.memory_used
    if row.state is NodeState.DOWN:
        return NodeVerdict(row.name, Fit.UNAVAILABLE, "down")
    if cores < 4:
        return NodeVerdict(row.name, Fit.SHORT_OF_CORES, f"{cores} of 4 cores free")
    if memory < 6 * GIB:
        return NodeVerdict(row.name, Fit.SHORT_OF_MEMORY, f"{size_words(memory)} free, needs 6 GiB")
    if row.reserved_for:
        return NodeVerdict(row.name, Fit.RESERVED, "kept for job 18")
    return NodeVerdict(row.name, Fit.FITS, "has room")


def job(number):
    failed = number == FAILED
    ending = ended(End.MEMORY_LIMIT, limit=4 * GIB, used=4200 * MIB) if failed else ended()
    asked = "mem=2gb", "nodes=1:ppn=4", f"mem={4 if failed else 8}gb", "walltime=10:00"
    usage = Usage(300, 780, 0, 4200 * MIB)
    detail = detail_of(ending, *asked, job=number, script=SCRIPT, usage=usage)
    samples = [
        Sample(at, min(at / 20, 2.5 + at % 60 / 60), at * 14 * MIB) for at in range(5, 301, 5)
    ]
    return replace(
        detail,
        row=replace(detail.row, started=NOW - 300, ended=NOW, reason="over its memory limit"),
        runs=[replace(detail.runs[0], samples=samples)],
        output="align.out",
        error="align.out",
        events=[
            Event(NOW - 900, "submitted", "Submitted by ann to the queue batch."),
            Event(NOW - 300, "started", "Started on n1."),
            Event(NOW, "ended", "Over its memory limit."),
        ],
        parents=[
            Link(
                "39",
                "fetch",
                State.DONE,
                "afterok",
                True,
                [Link("38", "plan", State.DONE, "after", True)],
            )
        ],
        children=[Link("42", "report", State.CANCELLED, "afterok", False)],
    )


def plan(row):
    spans = [
        Span(SpanKind.RUNNING, part.job, part.name, part.owner, NOW - 60, end, len(part.slots))
        for place, part in enumerate(row.slices, 1)
        for end in [None if part.job == "14" else NOW + 2430 * place]
    ]
    if row.reserved_for:
        spans.append(Span(SpanKind.KEPT, "18", "climate", "cy", NOW + 2430, NOW + 6000, 8))
    if row.name == "n5":
        spans.append(Span(SpanKind.RESERVED, "course", "", "root", NOW + 3600, NOW + 7200, 8))
    spans.append(Span(SpanKind.MAINTENANCE, "kernel", "", "root", NOW + 7200, NOW + 9000, 8))
    return NodeTimeline(row.name, row.state, row.cores, spans)


def answer(call, nodes, status):
    """None for a call that is left unanswered."""
    match call:
        case calls.GetStatus():
            return status
        case GetTimeline(offset=offset, limit=limit):
            plans = list(map(plan, nodes[offset : offset + limit]))
            return Timeline(plans, len(nodes), [calls.Gap(19, 2430), calls.Gap(7, 7200)])
        case GetShares():
            return SHARES
        case calls.ListNodes(names=names):
            named = [row for row in nodes if names is None or row.name in names]
            return Page(
                [row if call.slices else replace(row, slices=[]) for row in named], len(named)
            )
        case calls.Why(job=number) if number == WAITING:
            return Explanation(number, "It waits.", nodes=list(map(verdict, nodes)))
        case calls.Why(job=number):
            return ENDING
        case calls.GetJob(job=number):
            return job(number)
        case calls.ListJobs(search="name:align"):
            return Page([job(DONE).row], 1)
        case calls.Diff():
            return COMPARISON
        case ReadQsub():
            return read_qsub(call)
        case calls.Check(submission=submission):
            reading = read_request(submission.settings, SITE, ["n1"], NOW, "job")
            return calls.Preview(reading, Explanation("", "It would start now, on n5."))
    return None


@asynccontextmanager
async def still_console(home, nodes, size, status=STATUS, **options):
    """The console, and in its `asked` every call that it made."""
    asked = []

    async def serve(reader, writer):
        channel = Channel(reader, writer)
        with suppress(Disconnected, asyncio.CancelledError):
            await channel.receive(Hello)
            channel.send(Reply(0))
            while ask := await channel.receive(Ask):
                if ask.call:
                    name = ask.call["type"]
                    kind = getattr(calls, name, None) or getattr(policy, name, ReadQsub)
                    asked.append(typed(ask.call, kind))
                    if (reply := answer(asked[-1], nodes, status)) is not None:
                        channel.send(Reply(ask.id, reply))
        channel.close()

    async with (
        await asyncio.start_unix_server(serve, home / SOCKET_FILE),
        open_console(SimpleNamespace(home=home), size, **options) as console,
    ):
        console.asked, console.app.link.now = asked, lambda: NOW
        yield console
