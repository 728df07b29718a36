"""Slurm's records gathered into jobs and arrays, and told as rows and endings."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from qdeck_daemon.explain.ending import brief_ending
from qdeck_daemon.explain.phrases import jobs_words
from qdeck_daemon.server.people import look_up
from qdeck_daemon.slurm import fields
from qdeck_daemon.slurm.entries import FORGOTTEN, Entry
from qdeck_daemon.slurm.hardware import even_shares
from qdeck_daemon.slurm.reasons import meaning_of
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import JobRow, State, Tally
from qdeck_protocol.reasons import End, Progress, Wait
from qdeck_protocol.runs import Ending, Share
from qdeck_protocol.text import count, listed, printable
from qdeck_protocol.units import clock_words

_CAUSES = {
    "COMPLETED": (End.SUCCESS, ""),
    "TIMEOUT": (End.WALLTIME, ""),
    "OUT_OF_MEMORY": (End.MEMORY_LIMIT, ""),
    "CANCELLED": (End.CANCELLED, ""),
    "REVOKED": (End.CANCELLED, "Another cluster of the federation took it."),
    "PREEMPTED": (End.CANCELLED, "Slurm stopped it to make room for a job of higher priority."),
    "NODE_FAIL": (End.NODE_LOST, "Slurm reports that one of its nodes failed."),
    "BOOT_FAIL": (End.LAUNCH_FAILED, "A node failed to boot."),
    "DEADLINE": (End.CANCELLED, "It could no longer end by its deadline."),
    FORGOTTEN: (End.NOT_KNOWN, "Slurm dropped its record while nobody was looking."),
}
_EXIT_CODES = {126: End.NOT_EXECUTABLE, 127: End.NOT_FOUND}
_PROGRESS = {
    "SUSPENDED": (Progress.SUSPENDED, "suspended"),
    "STOPPED": (Progress.SUSPENDED, "suspended"),
    "COMPLETING": (Progress.STOPPING, "ending"),
    "STAGE_OUT": (Progress.STOPPING, "copying its files out"),
    "CONFIGURING": (Progress.RUNNING, "its nodes are booting"),
    **dict.fromkeys(("RUNNING", "RESIZING", "SIGNALING"), (Progress.RUNNING, "")),
}


class Job(Struct, gc=False):
    number: int
    entries: list[Entry]
    row: JobRow

    @staticmethod
    def of(entries: list[Entry]) -> Job:
        first = entries[0]
        if first.tasks is None:
            return Job(first.number, entries, row_of(first, None))
        entries.sort(key=lambda entry: entry.task or 0)
        return Job(first.number, entries, _array_row(entries))

    @property
    def lead(self) -> Entry:
        return _lead(self.entries)

    def entry_of(self, task: int | None) -> Entry | None:
        if task is None:
            return self.lead
        return next((entry for entry in self.entries if task in (entry.tasks or ())), None)


def _lead(entries: list[Entry]) -> Entry:
    """The record that speaks for an array: what is still to come, else what runs."""
    order = State.WAITING, State.HELD, State.RUNNING
    return next((e for state in order for e in entries if e.state is state), entries[0])


def tasks_in(entries: Iterable[Entry]) -> Indexes:
    sets = [entry.tasks for entry in entries if entry.tasks]
    return sets[0] if len(sets) == 1 else Indexes.of_numbers(task for each in sets for task in each)


def shares_of(entry: Entry) -> tuple[Share, ...]:
    return (entry.shares or even_shares(entry)) if entry.began else ()


def row_of(entry: Entry, task: int | None) -> JobRow:
    row = JobRow(
        str(entry.number) if task is None else f"{entry.number}[{task}]",
        printable(entry.name),
        printable(entry.owner),
        printable(entry.partition),
        entry.state,
        entry.cores,
        entry.memory,
        entry.nodes,
        entry.walltime,
        entry.submitted,
        gpus=entry.gpus,
    )
    if entry.waits:
        row.reason_code, row.reason = brief_wait(entry)
        return row
    if entry.began:
        row.started, row.cpu_seconds = entry.start, entry.cpu_seconds
        row.memory_peak = entry.memory_peak
        row.hosts = "+".join(f"{each.node}/{_slot_words(each.slots)}" for each in shares_of(entry))
    if entry.state.ended:
        ending = ending_of(entry)
        row.ended, row.reason_code, row.reason = ending.at, ending.cause, brief_ending(ending)
    else:
        row.reason_code, words = progress_of(entry)
        row.reason = words or f"on {listed(fields.hosts(entry.hosts), 3)}"
    return row


@lru_cache(maxsize=4096)
def _slot_words(slots: tuple[int, ...]) -> str:
    return str(Indexes.of_numbers(slots))


def progress_of(entry: Entry) -> tuple[str, str]:
    return _PROGRESS.get(entry.slurm_state) or (Progress.RUNNING, printable(entry.slurm_state))


def brief_wait(entry: Entry) -> tuple[str, str]:
    meaning = meaning_of(entry.reason)
    if entry.reason == "Dependency" and (unmet := dependencies(entry)):
        return meaning.code, f"after {jobs_words(parent for _, parent, _ in unmet)}"
    if meaning.code == Wait.START_TIME and entry.eligible:
        return meaning.code, f"not before {clock_words(entry.eligible, time.time())}"
    if meaning.code == Wait.THROTTLE and entry.throttle:
        return meaning.code, f"limited to {entry.throttle:,} at a time"
    if entry.state is State.HELD and meaning.code == Wait.STARTING:
        return Wait.HELD, "held"
    return meaning.code, meaning.brief


def dependencies(entry: Entry) -> list[tuple[str, JobId, str]]:
    """Kind, job and standing, from `afterok:12_*(unfulfilled),afterany:13_2(failed)`."""
    found = re.findall(r"(after\w*):(\d+)(?:_(\d+|\*))?(?:\+\d+)?(?:\((\w+)\))?", entry.dependency)
    return [
        (kind, JobId(int(number), int(task) if task.isdecimal() else None), standing)
        for kind, number, task, standing in found
    ]


def ending_of(entry: Entry) -> Ending:
    at, code, signal = entry.end or entry.submitted, entry.exit_code, entry.signal or None
    if entry.reason == "DependencyNeverSatisfied":
        failed = [f"{kind}:{job}" for kind, job, said in dependencies(entry) if said == "failed"]
        note = f"Its condition {listed(failed)} can no longer come true." * bool(failed)
        return Ending(End.DEPENDENCY_FAILED, at, note=note)
    cause, note = _CAUSES.get(entry.slurm_state, (End.EXIT_CODE, ""))
    match cause:
        case End.SUCCESS:
            return Ending(cause, at, 0)
        case End.EXIT_CODE if not entry.began:
            said = meaning_of(entry.reason).sentence if entry.reason else ""
            return Ending(End.LAUNCH_FAILED, at, note=f"Slurm turned it down. {said}".strip())
        case End.EXIT_CODE if signal == 53:  # Slurm's mark for output that could not be opened.
            note = "Slurm could not launch it; usually its output's folder is missing or read-only."
            return Ending(End.LAUNCH_FAILED, at, note=note)
        case End.EXIT_CODE if signal:
            return Ending(End.SIGNAL, at, signal=signal)
        case End.EXIT_CODE:
            return Ending(_EXIT_CODES.get(code, cause), at, code)
        case End.WALLTIME:
            return Ending(cause, at, limit=entry.walltime, used=int(at - entry.start))
        case End.MEMORY_LIMIT:  # The kernel stops a job at its limit, between two samples.
            limit = entry.memory // entry.nodes
            return Ending(cause, at, limit=limit, used=max(limit, entry.memory_peak))
    by = "" if entry.cancelled_by is None else user_name(entry.cancelled_by)
    return Ending(cause, at, by=by, note=note)


@lru_cache(maxsize=256)
def user_name(uid: int = os.getuid()) -> str:
    person = look_up(uid)
    return person.name if person else str(uid)


def array_ending(entries: list[Entry]) -> Ending:
    last = ending_of(max(entries, key=lambda entry: entry.end))
    states = {entry.state for entry in entries}
    if states == {State.DONE}:
        return last
    if State.FAILED in states:
        return Ending(End.TASKS_FAILED, last.at)
    stopped = ending_of(next(entry for entry in entries if entry.state is State.CANCELLED))
    return Ending(stopped.cause, last.at, by=stopped.by, note=stopped.note)


def _array_row(entries: list[Entry]) -> JobRow:
    row, tasks = row_of(_lead(entries), None), Counter[State]()
    for entry in entries:
        tasks[entry.state] += entry.count
    row.id, row.hosts = f"{row.id}[]", ""
    row.tasks = tally = Tally(
        tasks[State.WAITING] + tasks[State.HELD],
        *(tasks[state] for state in (State.RUNNING, State.DONE, State.FAILED, State.CANCELLED)),
    )
    row.started = min((entry.start for entry in entries if entry.began), default=None)
    row.cpu_seconds = sum(entry.cpu_seconds for entry in entries)
    row.memory_peak = max(entry.memory_peak for entry in entries)
    if tally.running:
        row.state, row.reason_code = State.RUNNING, Progress.RUNNING
        row.reason = f"{count(tally.running, 'task')} running"
    elif not tally.waiting:
        ending = array_ending(entries)
        row.state, row.ended = State.after(ending.cause), ending.at
        row.reason_code, row.reason = ending.cause, brief_ending(ending)
        if tally.failed:
            row.reason = f"{tally.failed:,} of {count(tally.total, 'task')} failed"
    return row
