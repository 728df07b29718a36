"""Changes that help a waiting job. Each is put to `sbatch --test-only` before it is offered."""

import re
import time
from collections.abc import Sequence

from msgspec.structs import replace

from qdeck_daemon.explain.brief import block_of
from qdeck_daemon.explain.changes import Change, Search, with_walltime
from qdeck_daemon.reading.request import read_request
from qdeck_daemon.slurm import model, options
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.mirror import Mirror
from qdeck_daemon.slurm.waiting import has_rivals, is_estimate
from qdeck_protocol.reasons import Remedy
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Demand, Key, Request, Setting
from qdeck_protocol.units import MINUTE, clock_words

MOST_TRIALS = 3
_AT_ONCE = 10


async def trial(mirror: Mirror, words: Sequence[str]) -> float:
    """When Slurm estimates that a job with these options would start, behind all that wait."""
    done = await mirror.commands.run("sbatch", "--test-only", *words, "--wrap=true")
    if match := re.search(r" to start at (\d+)", done.errors):
        return int(match[1])
    raise Refusal(Fault.BAD_VALUE, f"Slurm would not take the job: {done.complaint}.")


async def remedies_for(
    mirror: Mirror, entry: Entry, request: Request, settings: Sequence[Setting]
) -> list[Remedy]:
    remedies, now = [], time.time()
    theirs = {"qos": entry.qos, "account": entry.account, "reservation": entry.reservation}
    had_room = _has_room(mirror, entry, request, now)
    for change in _candidates(mirror, entry, request, settings, now)[:MOST_TRIALS]:
        try:
            site, changed = model.site_of(mirror), [*settings, *change.settings]
            reading = read_request(changed, site, mirror.hosts, now, request.name)
            # Refuses what Slurm cannot alter.
            altered = {each.key for each in change.settings}
            options.update_words(request.demand, reading.request, altered, "", ())
            one = replace(reading.request, array=None, hold=False, start_after=0)
            keys = (options.typed_keys(reading) | {Key.QUEUE, Key.NODES}) - {Key.FOLDER}
            words = options.sbatch_options(one, keys, "", mirror.hosts)
            start = await trial(mirror, [*words, *(f"--{k}={v}" for k, v in theirs.items() if v)])
        except Refusal:
            continue
        at_once = start <= time.time() + _AT_ONCE
        sooner = not is_estimate(entry.start, now) or start < entry.start - MINUTE
        if at_once:
            text = f"Slurm estimates that it would start at once {change.words}."
        elif (sooner or not had_room) and _has_room(mirror, entry, one, now):
            # Slurm's estimate counts all that wait as ahead of the trial, even this very job.
            text = f"The nodes have room for it now {change.words}, and Slurm accepts that."
            text += " Other waiting jobs may go first." * has_rivals(mirror, entry, one.queue)
        elif sooner and is_estimate(start, now):
            when = clock_words(start, now)
            text = f"Slurm estimates that it would start by {when} {change.words}."
        else:
            continue
        command = f"qalter {change.options} {entry.number}"
        remedies.append(Remedy(text, command, list(change.settings), starts_now=at_once))
    return remedies


def _has_room(mirror: Mirror, entry: Entry, request: Request, now: float) -> bool:
    """On nodes that no reservation takes before its walltime is over."""
    if entry.reservation:  # Only Slurm knows what is left of it.
        return False
    taken = (each.hosts for each in mirror.reservations if each.meets(now, request.demand.walltime))
    core = model.stand_in(mirror, request.queue, frozenset[str]().union(*taken))
    return bool(core.pool.nodes) and not block_of(core, model.draft_of(core, request, now), now)


def _candidates(
    mirror: Mirror, entry: Entry, request: Request, settings: Sequence[Setting], now: float
) -> list[Change]:
    """Only what qdeck finds room for is worth a call to Slurm."""

    def fits_now(queue: str, demand: Demand) -> bool:
        options.check_reshaping(mirror.live.get(entry.number, [entry]), request.demand, demand)
        core = model.stand_in(mirror, queue)
        draft = model.draft_of(core, Request(request.name, queue, demand), now)
        return mirror.partitions[queue].state == "UP" and not block_of(core, draft, now)

    partition = mirror.partitions.get(entry.partition.partition(",")[0])
    if not partition:
        return []
    search = Search(model.stand_in(mirror, partition.name), settings, request.demand, fits_now)
    walltime = entry.walltime or float("inf")
    gaps = [each.start - now - MINUTE for each in mirror.reservations if each.start > now]
    limits = [int(limit // MINUTE * MINUTE) for limit in (partition.most_time, *gaps[:1])]
    found = [with_walltime(limit) for limit in limits if 0 < limit < walltime]
    if not fits_now(partition.name, request.demand):
        found += search.smaller()
    elif not found and entry.walltime > 2 * MINUTE:  # It might fit in before those ahead of it.
        found.append(with_walltime(entry.walltime // (2 * MINUTE) * MINUTE))
    return found[: MOST_TRIALS - 1] + search.queues(partition.name)
