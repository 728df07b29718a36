"""What the nodes lack for a job: a verdict on each, and the reasons that follow from them."""

from collections import Counter
from itertools import islice
from math import inf

from qdeck_daemon.core.fitting import BUSY, NEVER, NOTHING_KEPT, Need, judge, loose_cores
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import WHOLE_GPU, Node, gpu_words, gpus_free
from qdeck_daemon.core.reservation import soonest
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.shortage import Block
from qdeck_daemon.explain import phrases, standing
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.policy import Reserved
from qdeck_protocol.reasons import FIT_LABELS, Fit, NodeVerdict, Reason, Wait
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import duration_words, size_pair, size_words

_MOST_RESERVATIONS = 3
_NEARNESS = {fit: place for place, fit in enumerate(Fit)}
_TALLY_WORDS = FIT_LABELS | {
    Fit.FITS: "with room",
    Fit.UNAVAILABLE: "out of service",
    Fit.TOO_LITTLE_MEMORY: "with too little memory",
    Fit.TOO_FEW_CORES: "with too few cores",
    Fit.TOO_FEW_GPUS: "with too few GPUs",
    Fit.LACKS_FEATURE: "without the feature",
    Fit.OTHER_HOST: "not asked for",
}


class Room:
    """Every node, judged for one job by the scheduler's own test."""

    def __init__(self, core: Scheduler, job: Job, now: float) -> None:
        self.core, self.job, self.now = core, job, now
        self.line = core.backlog.line_for(job.owner, job.request)
        self.shape, self.survey = self.line.shape, core.survey(now)
        kept = self.survey.kept_from(self.line, self.survey.rank(self.line, job))
        self.fits: dict[Need, dict[Node, Fit]] = {}
        for need in self.shape.needs:
            named = core.pool.nodes.get(need.host)
            nodes = [named] if named else core.pool.nodes.values()
            self.fits[need] = {node: judge(node, need, kept) for node in nodes}
        self._counts = {need: Counter(fits.values()) for need, fits in self.fits.items()}

    def verdicts(self) -> list[NodeVerdict]:
        """For a job in several parts, each node is judged by the part it comes nearest to."""
        first = self.shape.needs[0]
        best = dict.fromkeys(self.core.pool.nodes.values(), (Fit.OTHER_HOST, first))
        for need, fits in self.fits.items():
            for node, fit in fits.items():
                if _NEARNESS[fit] < _NEARNESS[best[node][0]]:
                    best[node] = fit, need
        return [
            NodeVerdict(node.name, fit, self._verdict_words(node, need, fit))
            for node, (fit, need) in sorted(best.items(), key=lambda item: item[0].order)
        ]

    def reasons(self, block: Block) -> list[Reason]:
        match block.code:
            case Wait.NO_NODES:
                text = "No node has joined the cluster. Start one with: qdeck up"
                return [Reason(block.code, text, cleared_by="an administrator")]
            case Wait.NEVER_FITS:
                return [self.never_fits()]
            case Wait.NODES_UNAVAILABLE:
                return self._unavailable(leading=True)
            case Wait.PAUSED | Wait.QUEUE_STOPPED:
                return [standing.stop_reason(self.core, self.job, block.code, self.now)]
            case Wait.LIMIT if block.excess:
                return [standing.limit_reason(self.core, self.job, block.excess)]
            case Wait.BEHIND:
                depth = self.survey.depth
                text = f"Its owner's jobs of {depth:,} other sizes are tried before this one."
                return [Reason(block.code, text)]
        reasons = self._set_apart()
        if block.code is Wait.RESERVED:
            reasons.insert(0, self._reserved())
        elif block.code is not Wait.SET_APART:
            # A reservation leads if the job must wait it out, whatever else ends first.
            waits_out = reasons and not self.survey.reserve(self.line)
            reasons.insert(len(reasons) if waits_out else 0, self._busy(block))
        return reasons + self._unavailable(leading=False)

    def out_of_service(self) -> list[Node]:
        """Of the nodes that would suit the job."""
        out = {node for need in self.fits for node in self._with(need, {Fit.UNAVAILABLE})}
        return sorted(out, key=lambda node: node.order)

    def reservations(self) -> dict[Reserved, set[str]]:
        """Those that keep it from nodes that would suit it, with the nodes; the widest first."""
        left = {node.name for need in self.fits for node in self._with(need, {Fit.SET_APART})}
        found: dict[Reserved, set[str]] = {}
        in_the_way = self.survey.in_the_way(self.line, self.now) if left else ()
        for _ in range(_MOST_RESERVATIONS):
            covered = ((each, left & {*(each.nodes or left)}) for each in in_the_way)
            widest, names = max(covered, key=lambda pair: len(pair[1]), default=(None, set[str]()))
            if not (widest and names):
                break
            found[widest], left = names, left - names
        return found

    def tally_words(self) -> str:
        counts = self._counts[self._lacking(frozenset(Fit) - {Fit.FITS})]
        if len(counts) < 2:
            return ""
        parts = [f"{counts[fit]:,} {words}" for fit, words in _TALLY_WORDS.items() if counts[fit]]
        return f"The {counts.total():,} nodes: {', '.join(parts)}."

    def never_fits(self) -> Reason:
        need = self._lacking(NEVER)
        where, able = (
            phrases.where_words(self.shape, need),
            self._with(need, frozenset(Fit) - NEVER),
        )
        near = self._with(need, {Fit.TOO_LITTLE_MEMORY})
        small = self._with(need, {Fit.TOO_FEW_CORES})
        cores, memory, asked, offered = need.cores, need.memory, need.count, len(able)
        gpus = self._with(need, {Fit.TOO_FEW_GPUS})
        if self._with(need, {Fit.OTHER_QUEUE}):
            where += f" of queue {need.queue}" * (not need.host)
        if self.shape.loose and able:
            cores, memory = self.shape.cores, need.memory * need.count
            asked = cores
            offered = sum(loose_cores(need, n, n.size) for n in able)
            text = f"but the nodes can give at most {count(offered, 'such core')} together"
        elif len(able) >= need.count:
            text = "but its parts need different nodes, and there are too few that suit them"
        elif able:
            text = f"but the cluster has only {count(len(able), 'such node')}"
        elif near:
            largest = max(near, key=lambda node: node.facts.memory)
            asked, offered = need.memory, largest.facts.memory
            words = size_pair(asked, offered)
            kind = "the largest" + f" with {need.cores} cores" * bool(small)
            name = "it" if need.host else f"{kind}, {largest.name},"
            text = f"It needs {words[0]} {where}, but {name} offers {words[1]}."
            return Reason(Wait.NEVER_FITS, text, asked, offered, cleared_by="you")
        elif small:
            largest = max(small, key=lambda node: node.facts.cores)
            asked, offered, memory = need.cores, largest.facts.cores, 0
            text = f"but {'it' if need.host else f'the largest, {largest.name},'} has {offered}"
        elif gpus:
            asked, offered = need.gpus, max(node.gpus for node in gpus) * WHOLE_GPU
            such = "such " * bool(self._with(need, NEVER - {Fit.TOO_FEW_GPUS}))
            text = "but it does not have " if need.host else f"but no {such}node has "
            text += f"more than {offered // WHOLE_GPU}" if offered else "any"
            text += " GPUs" * (offered != WHOLE_GPU) + " GPU" * (offered == WHOLE_GPU)
        elif need.host and self._with(need, {Fit.OTHER_QUEUE}):
            text = f"but that node is not for queue {need.queue}"
        else:
            text = "but the cluster has no such node"
        text = f"It needs {phrases.amount_words(cores, memory, need.gpus)} {where}, {text}."
        return Reason(Wait.NEVER_FITS, text, asked, offered, cleared_by="you")

    def _with(self, need: Need, fits: set[Fit] | frozenset[Fit]) -> list[Node]:
        if fits.isdisjoint(self._counts[need]):
            return []
        return [node for node, fit in self.fits[need].items() if fit in fits]

    def _lacking(self, bad: frozenset[Fit]) -> Need:
        """The part of the job with the fewest good nodes to spare."""
        if len(self.fits) == 1:
            return self.shape.needs[0]
        return min(self.fits, key=lambda n: len(self._with(n, frozenset(Fit) - bad)) - n.count)

    def _unavailable(self, leading: bool) -> list[Reason]:
        if not (nodes := self.out_of_service()):
            return []
        states = [f"{node.name} {phrases.unavailable_words(node, self.now)}" for node in nodes[:3]]
        if (more := len(nodes) - 3) > 0:
            states.append(f"{more:,} more {'is' if more == 1 else 'are'} out of service")
        text = f"{count(len(nodes), 'node')} that would suit it cannot be used: {listed(states)}."
        if leading:
            need = self._lacking(NEVER | {Fit.UNAVAILABLE})
            times = need.count if self.shape.loose else 1
            amount = phrases.amount_words(need.cores * times, need.memory * times, need.gpus)
            text = (
                f"It needs {amount} {phrases.where_words(self.shape, need)}, which the nodes in "
                f"service cannot give: {listed(states)}."
            )
        passing = all(node.state is NodeState.OUT_OF_MEMORY for node in nodes)
        since = min(node.facts.since for node in nodes) or None
        by = "" if passing else "an administrator"
        return [Reason(Wait.NODES_UNAVAILABLE, text, since=since, cleared_by=by)]

    def _set_apart(self) -> list[Reason]:
        return [
            standing.reservation_reason(reserved, names, self.line, self.job, self.now)
            for reserved, names in self.reservations().items()
        ]

    def _reserved(self) -> Reason:
        first, reservation = self.survey.first_blocked, self.survey.reservation
        assert first
        kept = {node for need in self.fits for node in self._with(need, {Fit.RESERVED})}
        names = [node.name for node in sorted(kept or reservation.spare, key=lambda n: n.order)]
        text = f"The free room on {listed(names)} is kept for {phrases.titled(first)}"
        walltime, gap = self.shape.walltime, None
        if reservation.start == inf:
            text += ", which is ahead of it."
        else:
            gap = int(reservation.start - self.now)
            when = phrases.by_words(reservation.start, self.now)
            text += f", which is ahead of it and starts {when}."
        if walltime:
            text += (
                f" With its walltime of {duration_words(walltime)}, this job might still run then."
            )
        else:
            text += " This job has no walltime, so it might delay that one; a walltime would help."
        since = self.job.eligible_since
        return Reason(Wait.RESERVED, text, walltime, gap, since, jobs=[str(first.number)])

    def _busy(self, block: Block) -> Reason:
        need = self._lacking(frozenset(Fit) - {Fit.FITS, Fit.RESERVED})
        of_memory = block.code is Wait.MEMORY
        where = phrases.where_words(self.shape, need)
        ready, blockers = self._with(need, {Fit.FITS, Fit.RESERVED}), []
        if self.shape.loose:
            if reservation := self.survey.reserve(self.line):
                blockers = reservation.in_the_way()
            free = sum(loose_cores(need, node, node.room) for node in ready)
            each = f", with {size_words(need.memory // need.cores)} each" * (
                of_memory and need.memory > 0
            )
            each += ", with their share of the memory" * (of_memory and not need.memory)
            each += f", with {gpu_words(need.gpus)} on each node" * bool(need.gpus)
            each += ", with those nodes to itself" * need.whole
            cores = count(self.shape.cores, "core")
            text = f"It needs {cores} {where}{each}. There is room for {free}"
        else:
            text = f"It needs {_lacking_words(need, block)} {where}"
            if need.count > 1:
                text += f"; {len(ready) or 'none'} {'has' if len(ready) < 2 else 'have'} room now"
            if block.code is Wait.SCATTERED:
                text += f". {block.offered:,} cores are free in all, but not together"
            # The node that decides the start: the last of those that it needs to come free.
            fits = self.fits[need]
            busy = (n for n in soonest(self.core.pool, need, NOTHING_KEPT) if fits[n] in BUSY)
            named = list(islice(busy, max(1, need.count - len(ready))))[-1:]
            if of_memory and need.count == 1:
                near = self._with(need, {Fit.SHORT_OF_MEMORY})
                near.sort(key=lambda node: (node.ready_at(need.on(node)), node.order))
                named = list(dict.fromkeys(near[:1] + named))
            for node in named:
                text += f", {phrases.until_words(blockers, self.now)}" if blockers else ""
                blockers = node.in_the_way(need.on(node))
                text += f". {node.name} has {_shortage_words(node, need, self.fits[need][node])}"
        text += f", {phrases.until_words(blockers, self.now)}." if blockers else "."
        jobs = [str(booking.key.job) for booking in blockers[:50]]
        since = self.job.eligible_since
        return Reason(block.code, text, block.asked, block.offered, since, jobs=jobs)

    def _verdict_words(self, node: Node, need: Need, fit: Fit) -> str:
        if fit is Fit.UNAVAILABLE:
            return phrases.outage_words(node, self.now)
        if fit is Fit.SET_APART:
            return "reserved before the job would end"
        if fit is Fit.RESERVED and (first := self.survey.first_blocked):
            return f"the free room is kept for job {first.number}"
        if fit is Fit.FITS and self.shape.loose:
            cores = min(loose_cores(need, node, node.room), self.shape.cores)
            return f"room for {cores} of its cores"
        return phrases.verdict_words(node, need, fit)


def _lacking_words(need: Need, block: Block) -> str:
    if block.code is Wait.MEMORY:
        share = f"its cores' share of the memory, {size_words(block.asked)},"
        return size_words(need.memory) if need.memory else share
    if block.code is Wait.GPUS and need.gpus:
        return gpu_words(need.gpus)
    return "every core" if need.whole else count(need.cores, "core")


def _shortage_words(node: Node, need: Need, fit: Fit) -> str:
    cores = count(node.free_cores, "free core")
    if fit is Fit.SHORT_OF_GPUS:
        free = gpus_free(node.free_gpus, need.gpus)
        return f"only {gpu_words(free)} free" if free else "no free GPU"
    if fit is not Fit.SHORT_OF_MEMORY:
        return f"only {cores}" if node.free_cores > 0 else "no free core"
    if node.free_memory <= 0:
        return f"{cores} but no free memory"
    return f"{cores} but only {size_pair(need.on(node)[1], node.free_memory)[1]} free"
