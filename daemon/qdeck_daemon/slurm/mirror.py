"""The cluster as Slurm last described it, and the one refresh that brings it up to date."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import batched
from typing import NamedTuple, cast

from msgspec.structs import replace

from qdeck_daemon.slurm import entries, fields, hardware
from qdeck_daemon.slurm.commands import MARK, MOST_IN_ONE_CALL, Commands
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.hardware import Host, Partition, Reservation
from qdeck_daemon.slurm.jobs import Job, user_name
from qdeck_daemon.slurm.listing import Listing
from qdeck_daemon.slurm.reasons import meaning_of
from qdeck_daemon.slurm.store import Store
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import Wait
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.runs import Share
from qdeck_protocol.text import printable
from qdeck_protocol.units import DAY, MINUTE

log = logging.getLogger(__name__)
SLOW_ROUND_SECONDS = 60
_FIRST_HISTORY = 7 * DAY
_ACCOUNTING_LAG = 5 * MINUTE
_SHOW = "scontrol", "--all", "--oneliner", "show"
_BATCH = 200  # Records taken in between two turns for the consoles.


class Config(NamedTuple):
    name: str
    accounting: bool
    memory_of_jobs: int  # For how many seconds the controller keeps an ended job.


async def read_config(commands: Commands) -> Config:
    output = await commands.read("scontrol", "show", "config")
    values = dict(re.findall(r"^(\w+) +=[ ]*(\S*)", output, re.M))
    return Config(
        re.sub(r"[^\w.-]", "_", values.get("ClusterName", "slurm"), flags=re.ASCII),
        "slurmdbd" in values.get("AccountingStorageType", ""),
        fields.whole(values.get("MinJobAge", "")),
    )


class Mirror:
    def __init__(self, commands: Commands, config: Config, store: Store) -> None:
        self.commands, self.config, self.store, self.user = commands, config, store, user_name()
        self.jobs = {job.number: job for job in store.seen()}
        self.listing = Listing()
        self.listing.update(self.jobs.values())
        self.hosts: dict[str, Host] = {}
        self.partitions: dict[str, Partition] = {}
        self.reservations: list[Reservation] = []
        self.live: dict[int, list[Entry]] = {}  # What the controller still knows, by number.
        self.seen_at = 0.0
        self._derived: dict[object, object] = {}
        self._records: dict[str, Entry] = {}  # By their text, so that only changes are read.
        self._shares: dict[int, tuple[float, tuple[Share, ...]]] = {}
        self._unconfirmed = {n: 0.0 for n, job in self.jobs.items() if not job.row.state.ended}
        self._kept_out: set[tuple[int, str]] = set()
        self._sought: set[int] = set()  # Jobs that accounting was asked for by number.
        self._slow_round_at = self._accounts_at = 0.0
        self._accounting_works = config.accounting

    def derived[Derived](self, key: object, make: Callable[[], Derived]) -> Derived:
        """Work something out once, until the next change."""
        if key not in self._derived:
            self._derived[key] = make()
        return cast(Derived, self._derived[key])

    def expect(self, entry: Entry) -> None:
        """Show a job that was just submitted, until Slurm's own record of it is read."""
        if entry.number not in self.live:
            self._unconfirmed[entry.number] = time.time()
            self._put({entry.number: [entry]})
            self.store.commit()

    async def refresh(self) -> None:
        """Two to five calls however many jobs there are, and two more once a minute."""
        began, read = time.time(), self.commands.read
        queue = await read(
            "squeue", "--noheader", "--all", "--states=all", SQUEUE_FORMAT2=entries.QUEUE_FORMAT
        )
        nodes = await read(
            "sinfo", "--noheader", "--all", "--Node", f"--Format={hardware.NODE_FORMAT}"
        )
        if slow_round := not 0 <= began - self._slow_round_at < SLOW_ROUND_SECONDS:
            self.partitions = hardware.read_partitions(await read(*_SHOW, "partition"))
            self._slow_round_at, self._accounting_works = began, self.config.accounting
        records, changed = await self._read_records(queue)
        kept_out = _kept_out(records.values())
        if slow_round or not kept_out <= self._kept_out:
            self.reservations = hardware.read_reservations(await read(*_SHOW, "reservation"))
        self._kept_out = kept_out
        await self._add_shares(records)
        self.hosts = hardware.read_hosts(nodes)
        ended = await self._take_in(records, changed, began)
        if self._accounting_works and (slow_round or ended):
            await self._read_accounts(began)
        self.store.commit()
        self.seen_at, self._derived = began, {}

    async def _read_records(self, output: str) -> tuple[dict[str, Entry], set[int]]:
        known, records, changed = self._records, {}, set[int]()
        for place, text in enumerate(output.split(entries.QUEUE_RECORD_END)[:-1]):
            if not (entry := known.get(text)):
                entry = entries.from_queue(text)
                changed.add(entry.number)
            records[text] = entry
            if not place % (5 * _BATCH):
                await asyncio.sleep(0)
        changed.update(known[text].number for text in known.keys() - records.keys())
        return records, changed

    async def _add_shares(self, records: dict[str, Entry]) -> None:
        """Slurm is asked only when a job has started since it was last asked."""
        started = {text: e for text, e in records.items() if not e.shares and e.began}
        new = {
            entry.own_id: entry
            for entry in started.values()
            if entry.state is State.RUNNING
            and self._shares.get(entry.own_id, [0])[0] != entry.start
        }
        if new:
            only = [str(own_id) for own_id in new] if len(new) == 1 else []
            done = await self.commands.run("scontrol", "--all", "--details", "show", "job", *only)
            found = hardware.read_shares(done.output, new)
            self._shares |= {key: (entry.start, found.get(key, ())) for key, entry in new.items()}
            present = {entry.own_id for entry in records.values()}
            self._shares = {key: kept for key, kept in self._shares.items() if key in present}
        for text, entry in started.items():
            start, shares = self._shares.get(entry.own_id, (0, ()))
            if shares and start == entry.start:
                records[text] = replace(entry, shares=shares)

    async def _take_in(self, records: dict[str, Entry], changed: set[int], began: float) -> bool:
        """Whether any of the user's own jobs or tasks has ended."""
        live: dict[int, list[Entry]] = defaultdict(list)
        for entry in records.values():
            live[entry.number].append(entry)
        self._records, self.live = records, dict(live)
        changed.update(number for number, at in self._unconfirmed.items() if at < began)
        self._unconfirmed = {n: at for n, at in self._unconfirmed.items() if n not in changed}
        ended = False

        def merged(number: int) -> list[Entry]:
            nonlocal ended
            now, old = live[number], self.jobs.get(number)
            if not old or old.row.owner != self.user or _is_reused(old, now):
                return list(now)
            unwatched = began - max(self.seen_at, old.row.submitted)
            result = entries.with_past(
                now, old.entries, began, unwatched < self.config.memory_of_jobs
            )
            ended |= _ended_tasks(result) > _ended_tasks(old.entries)
            return result

        await self._put_in_batches(list(changed), merged)
        return ended

    async def _read_accounts(self, now: float) -> None:
        span = int(min(now - self._accounts_at + _ACCOUNTING_LAG, _FIRST_HISTORY))
        try:
            await self._take_accounts(f"--starttime=now-{span}")
            self._accounts_at = now
            # By time, sacct leaves out jobs that ended while held or waiting for another.
            lost = [n for n, job in self.jobs.items() if _is_lost(job) and n not in self._sought]
            for some in batched(lost, MOST_IN_ONE_CALL, strict=False):
                await self._take_accounts(f"--jobs={','.join(map(str, some))}")
                self._sought.update(some)
        except Refusal as refusal:
            log.warning("%s", printable(refusal.text))
            self._accounting_works = False  # Until the next slow round.

    async def _take_accounts(self, choice: str) -> None:
        output = await self.commands.read(
            "sacct", "--noheader", "--parsable2", f"--delimiter={MARK}", f"--user={self.user}",
            choice, f"--format={entries.ACCOUNT_FORMAT}",
        )  # fmt: skip
        accounted = entries.from_accounts(output, self.user)

        def merged(number: int) -> list[Entry]:
            old = self.jobs.get(number)
            return entries.with_accounts(old.entries if old else [], accounted[number])

        await self._put_in_batches(list(accounted), merged)

    async def _put_in_batches(self, numbers: list[int], make: Callable[[int], list[Entry]]) -> None:
        for start in range(0, len(numbers), _BATCH):
            self._put({number: make(number) for number in numbers[start : start + _BATCH]})
            await asyncio.sleep(0)

    def _put(self, changes: dict[int, list[Entry]]) -> None:
        jobs = [Job.of(found) for found in changes.values() if found]
        gone = [number for number, found in changes.items() if not found]
        for number in gone:
            self.jobs.pop(number, None)
        self.jobs.update((job.number, job) for job in jobs)
        self.listing.update(jobs, gone)
        self.store.note(job for job in jobs if job.row.owner == self.user)
        self._derived = {}


def _kept_out(found: Iterable[Entry]) -> set[tuple[int, str]]:
    """The jobs whose reason for waiting may mean a reservation, each with that reason."""
    codes = Wait.SET_APART, Wait.NODES_UNAVAILABLE
    return {(e.number, e.reason) for e in found if meaning_of(e.reason).code in codes and e.waits}


def _is_lost(job: Job) -> bool:
    return any(entry.slurm_state == entries.FORGOTTEN for entry in job.entries)


def _ended_tasks(found: list[Entry]) -> int:
    return sum(entry.count for entry in found if entry.state.ended)


def _is_reused(old: Job, live: list[Entry]) -> bool:
    """Slurm's numbers start again from the bottom in the end."""
    ended = old.row.ended
    return bool(ended and live and all(e.submitted > ended and not e.restarts for e in live))
