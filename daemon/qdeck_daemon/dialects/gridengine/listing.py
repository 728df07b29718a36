"""qstat: which jobs or queues to list, and in which layout."""

import time
from collections.abc import AsyncIterator, Iterator
from itertools import islice

from qdeck_daemon.dialects.gridengine import layouts
from qdeck_daemon.dialects.gridengine.describing import Requests, describe
from qdeck_daemon.dialects.gridengine.entries import (
    ENDED,
    HELD,
    SUSPENDED,
    Entry,
    all_entries,
)
from qdeck_daemon.dialects.gridengine.formats import XML_DECLARATION, indented
from qdeck_daemon.dialects.gridengine.instances import chosen_queues, find_instances
from qdeck_daemon.dialects.gridengine.placing import environment_named, matches
from qdeck_daemon.dialects.gridengine.references import id_of, search_word
from qdeck_daemon.dialects.gridengine.syntax import Syntax, items, read_arguments
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetJob, GetStatus, ListQueues
from qdeck_protocol.cluster import Status
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.reasons import Wait
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened

_COLUMNS_LEFT_OUT = ("ext", "urg", "pri", "t", "ncb", "explain")
_QSTAT = Syntax(
    "qstat",
    {
        **dict.fromkeys(("f", "r", "xml", "ne", *_COLUMNS_LEFT_OUT), ""),
        "F": "[h_vmem]", "explain": "E", "g": "c", "j": "12", "pe": "smp", "q": "QUEUE", "s": "pr",
        "u": "ann",
    },
    advice={
        "l": "To see where a request would fit: qsub -w v -l ... -b y true",
        "U": "To list the queues: qconf -sql",
        "qs": "The last column of qstat -f gives each queue's state.",
    },
)  # fmt: skip
# A tool that polls for ended jobs must find them, however soon PBS's qstat forgets them.
_LEAST_KEPT_SECONDS = 600
_LINES_AT_A_TIME = 2000


async def qstat(session: Session) -> int:
    options, operands = read_arguments(_QSTAT, session.invocation.arguments)
    xml = bool(last(options, "xml"))
    if operands:
        raise Refusal(Fault.USAGE, f"To see one job, write: qstat -j {shortened(operands[0])}")
    for option in (each for each in options if each.letter in _COLUMNS_LEFT_OUT):
        session.note(f"-{option.letter} adds nothing in qdeck. For more on a job: qdeck why JOB")
    if last(options, "j"):
        return await describe(session, items(options, "j"), xml=xml)
    groups = set("".join(items(options, "g")))
    if not groups <= set("cdt"):
        raise Refusal(Fault.USAGE, "-g takes c for queue totals, or d for a line for each task.")
    for name in items(options, "pe"):
        if not environment_named(name):
            raise Refusal(Fault.USAGE, f"{shortened(name)} is not a parallel environment")
    if "c" in groups:
        await _summarise(session, items(options, "q"), xml=xml)
        return 0
    listing = _Listing(session, options, await session.service.call(GetStatus()))
    await (listing.by_instance() if last(options, "f", "F") else listing.by_job())
    return 0


async def _summarise(session: Session, patterns: list[str], *, xml: bool) -> None:
    summaries = layouts.summaries(await find_instances(session.service, patterns))
    if xml:
        lines = [line for each in summaries for line in layouts.summary_xml(each)]
        await session.print([XML_DECLARATION, "<job_info>", *lines, "</job_info>"])
    else:
        await session.print([*layouts.SUMMARY_HEADER, *map(layouts.summary_line, summaries)])


class _Listing:
    def __init__(self, session: Session, options: list[Option], status: Status) -> None:
        self._session, self._service, self._options = session, session.service, options
        users = items(options, "u") or [status.user]
        self._users = set() if "*" in users else set(users)
        self._kept_seconds = max(status.keep_completed, _LEAST_KEPT_SECONDS)
        self._xml, self._by_task = bool(last(options, "xml")), "d" in "".join(items(options, "g"))
        self._with_queue = not last(options, "f", "F")
        self._with_requests = bool(last(options, "r"))
        self._states = _states("".join(items(options, "s")))
        self._headed = False

    async def by_job(self) -> None:
        """With nothing to list, the plain layout has no header either."""
        if self._xml:
            await self._session.print([XML_DECLARATION, "<job_info>", "  <queue_info>"])
        later: list[Entry] = []
        async for entries in self._entries():
            await self._print([entry for entry in entries if entry.running])
            later += (entry for entry in entries if not entry.running)
        await self._print_not_running(later)

    async def by_instance(self) -> None:
        session, resources = self._session, bool(last(self._options, "F"))
        instances = await find_instances(self._service, items(self._options, "q"))
        running, later = dict[str, list[Entry]](), list[Entry]()
        async for entries in self._entries():
            for entry in entries:
                if entry.running:
                    running.setdefault(f"{entry.row.queue}@{entry.host}", []).append(entry)
                else:
                    later.append(entry)
        opening = [XML_DECLARATION, "<job_info>", "  <queue_info>"]
        await session.print(opening if self._xml else [layouts.INSTANCE_HEADER])
        self._headed = True
        for instance in instances:
            if instance.name not in running and last(self._options, "ne"):
                continue
            jobs = await self._lines(running.get(instance.name, []))
            await session.print(
                layouts.instance_xml(instance, jobs, with_resources=resources)
                if self._xml
                else layouts.instance_lines(instance, with_resources=resources) + jobs
            )
        await self._print_not_running(later)

    async def _print_not_running(self, entries: list[Entry]) -> None:
        if self._xml:
            await self._session.print(["  </queue_info>", "  <job_info>"])
        for title, pending in ("PENDING JOBS", True), ("FINISHED JOBS", False):
            part = [entry for entry in entries if entry.pending == pending]
            if part and not (self._xml or self._with_queue):
                await self._session.print(layouts.banner(title))
            await self._print(part)
        if self._xml:
            await self._session.print(["  </job_info>", "</job_info>"])

    async def _entries(self) -> AsyncIterator[list[Entry]]:
        patterns, states = items(self._options, "q"), self._states
        queues = chosen_queues(patterns, await self._service.call(ListQueues())) if patterns else {}
        search, since = search_word("queue", queues), 0.0
        if "z" in states:
            since = time.time() - self._kept_seconds
            search += " state:ended" * (states == {"z"})
        else:
            search += " state:running" if states <= set("rs") else " state:active"
        async for entries in all_entries(self._service, self._users, search, since):
            yield [
                entry
                for entry in entries
                if _kinds(entry) & states and (not queues or _is_in(entry, queues))
            ]

    async def _print(self, entries: list[Entry]) -> None:
        single = _task_by_task(entries) if self._by_task else iter(entries)
        while some := list(islice(single, _LINES_AT_A_TIME)):
            lines = await self._lines(some)
            header = layouts.JOB_HEADER * (not self._headed)
            await self._session.print(indented(lines, 2) if self._xml else [*header, *lines])
            self._headed = True

    async def _lines(self, entries: list[Entry]) -> list[str]:
        layout, lines = layouts.entry_xml if self._xml else layouts.entry_lines, list[str]()
        requests: dict[int, Requests] = {}
        for entry in entries:
            number = id_of(entry.row).number if self._with_requests else 0
            if number and number not in requests:
                detail = await self._service.call(GetJob(str(number), brief=True))
                requests[number] = Requests.of(detail)
                await self._session.pace()
            lines += layout(entry, requests.get(number), with_queue=self._with_queue)
        return lines


def _states(letters: str) -> set[str]:
    for kind in "uosjd":  # hu, hj and so on narrow h to one kind of hold.
        letters = letters.replace(f"h{kind}", "h")
    letters = letters.replace("ha", "@").replace("a", "prs") or "prs"
    if not set(letters) <= set("prszh@"):
        raise Refusal(
            Fault.USAGE,
            "-s takes any of p (pending), r (running), s (suspended), h (held) and z (ended).",
        )
    return set(letters)


def _kinds(entry: Entry) -> set[str]:
    """The letters of -s that select it; @ stands for ha."""
    if entry.running:
        return {"s" if entry.state == SUSPENDED else "r"}
    if entry.state == ENDED:
        return {"z"}
    if entry.row.reason_code == Wait.START_TIME:
        return {"p", "h", "@"}
    return {"p", "h"} if entry.state == HELD else {"p"}


def _is_in(entry: Entry, queues: dict[str, list[str]]) -> bool:
    hosts = queues.get(entry.row.queue, [])
    return any(not entry.running or h.startswith("@") or matches(entry.host, h) for h in hosts)


def _task_by_task(entries: list[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if entry.tasks is None:
            yield entry
        else:
            yield from (entry._replace(tasks=Indexes(((n, n, 1),))) for n in entry.tasks)
