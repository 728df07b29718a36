"""What the nodes lack for a job: a verdict on each, and the reasons that follow from them."""

from collections import Counter
from math import inf

from qdeck_daemon.core.fitting import NEVER, Need, judge, loose_cores, shape_of
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import Node
from qdeck_daemon.core.planner import BACKFILL_DEPTH, Block
from qdeck_daemon.core.reservation import reserve
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.explain import phrases
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.reasons import Fit, NodeVerdict, Reason, Wait
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import clock_words, duration_words, size_pair, size_words

_NEARNESS = {fit: place for place, fit in enumerate(Fit)}
_TALLY_WORDS = {
    Fit.FITS: "with room",
    Fit.RESERVED: "kept for another job",
    Fit.SHORT_OF_MEMORY: "short of free memory",
    Fit.SHORT_OF_CORES: "short of free cores",
    Fit.UNAVAILABLE: "out of service",
    Fit.TOO_LITTLE_MEMORY: "with too little memory",
    Fit.TOO_FEW_CORES: "with too few cores",
    Fit.LACKS_FEATURE: "without the feature",
    Fit.OTHER_HOST: "not asked for",
}


class Room:
    """Every node, judged for one job by the scheduler's own test."""

    def __init__(self, core: Scheduler, job: Job, now: float) -> None:
        self.core, self.job, self.now = core, job, now
        self.shape = shape_of(job.request.demand)
        self.survey = core.survey(now)
        spare = self.survey.spare_for(self.shape, job.rank)
        self.fits: dict[Need, dict[Node, Fit]] = {}
        for need in self.shape.needs:
            named = core.pool.nodes.get(need.host)
            nodes = [named] if named else core.pool.nodes.values()
            self.fits[need] = {node: judge(node, need, spare) for node in nodes}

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
            case Wait.BEHIND:
                text = f"Jobs of over {BACKFILL_DEPTH:,} other sizes are tried before this one."
                return [Reason(block.code, text)]
            case Wait.RESERVED:
                return [self._reserved(), *self._unavailable(leading=False)]
        return [self._busy(block), *self._unavailable(leading=False)]

    def tally_words(self) -> str:
        counts = Counter(self.fits[self._lacking(frozenset(Fit) - {Fit.FITS})].values())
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
        if self.shape.loose and able:
            cores, memory = self.shape.cores, need.memory * need.count
            asked = cores
            offered = sum(loose_cores(need, (n.facts.cores, n.facts.memory)) for n in able)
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
        else:
            text = "but the cluster has no such node"
        text = f"It needs {phrases.amount_words(cores, memory)} {where}, {text}."
        return Reason(Wait.NEVER_FITS, text, asked, offered, cleared_by="you")

    def _with(self, need: Need, fits: set[Fit] | frozenset[Fit]) -> list[Node]:
        return [node for node, fit in self.fits[need].items() if fit in fits]

    def _lacking(self, bad: frozenset[Fit]) -> Need:
        """The part of the job with the fewest good nodes to spare."""
        return min(self.fits, key=lambda n: len(self._with(n, frozenset(Fit) - bad)) - n.count)

    def _unavailable(self, leading: bool) -> list[Reason]:
        out = {node for need in self.fits for node in self._with(need, {Fit.UNAVAILABLE})}
        if not out:
            return []
        nodes = sorted(out, key=lambda node: node.order)
        states = [f"{node.name} {phrases.unavailable_words(node, self.now)}" for node in nodes[:3]]
        states += [f"{len(nodes) - 3:,} more are out of service"] * (len(nodes) > 3)
        text = f"{count(len(nodes), 'node')} that would suit it cannot be used: {listed(states)}."
        if leading:
            need = self._lacking(NEVER | {Fit.UNAVAILABLE})
            times = need.count if self.shape.loose else 1
            amount = phrases.amount_words(need.cores * times, need.memory * times)
            text = (
                f"It needs {amount} {phrases.where_words(self.shape, need)}, which the nodes in "
                f"service cannot give: {listed(states)}."
            )
        passing = all(node.state is NodeState.OUT_OF_MEMORY for node in nodes)
        since = min(node.facts.since for node in nodes) or None
        by = "" if passing else "an administrator"
        return [Reason(Wait.NODES_UNAVAILABLE, text, since=since, cleared_by=by)]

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
            text += (
                f", which is ahead of it and starts by {clock_words(reservation.start, self.now)}."
            )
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
        if self.shape.loose:
            reservation = reserve(self.core.pool, self.shape, self.now)
            found = {b.key: b for n, c, m in reservation.placement for b in n.in_the_way(c, m)}
            blockers = sorted(found.values(), key=lambda booking: booking.end)
            free = sum(
                loose_cores(need, (node.free_cores, node.free_memory))
                for node in self._with(need, {Fit.FITS, Fit.RESERVED})
            )
            each = f", with {size_words(need.memory // need.cores)} each" * of_memory
            cores = count(self.shape.cores, "core")
            text = f"It needs {cores} {where}{each}. There is room for {free}"
        else:
            short = self._with(need, {Fit.SHORT_OF_MEMORY}) if of_memory else []
            short = short or self._with(need, {Fit.SHORT_OF_MEMORY, Fit.SHORT_OF_CORES})
            amount = size_words(need.memory) if of_memory else count(need.cores, "core")
            text = f"It needs {amount} {where}"
            if need.count > 1:
                ready = len(self._with(need, {Fit.FITS, Fit.RESERVED}))
                text += f"; {ready or 'none'} {'has' if ready < 2 else 'have'} room now"
            if block.code is Wait.SCATTERED:
                text += f". {block.offered:,} cores are free in all, but not together"
            blockers = []
            if short:
                node = min(short, key=lambda n: (n.ready_at(need.cores, need.memory), n.order))
                blockers = node.in_the_way(need.cores, need.memory)
                text += f". {node.name} has {self._shortage_words(node, need)}"
        text += f", {phrases.until_words(blockers, self.now)}." if blockers else "."
        jobs = [str(booking.key.job) for booking in blockers[:50]]
        since = self.job.eligible_since
        return Reason(block.code, text, block.asked, block.offered, since, jobs=jobs)

    def _shortage_words(self, node: Node, need: Need) -> str:
        cores = count(node.free_cores, "free core")
        if node.free_cores < need.cores:
            return f"only {cores}" if node.free_cores > 0 else "no free core"
        if node.free_memory <= 0:
            return f"{cores} but no free memory"
        return f"{cores} but only {size_pair(need.memory, node.free_memory)[1]} free"

    def _verdict_words(self, node: Node, need: Need, fit: Fit) -> str:
        match fit:
            case Fit.OTHER_HOST:
                return "not a node it asked for"
            case Fit.LACKS_FEATURE:
                return f"lacks {listed(sorted(need.features - node.features))}"
            case Fit.TOO_FEW_CORES:
                return f"has {count(node.facts.cores, 'core')} in all, needs {need.cores}"
            case Fit.TOO_LITTLE_MEMORY:
                asked, offered = size_pair(need.memory, node.facts.memory)
                return f"has {offered} in all, needs {asked}"
            case Fit.UNAVAILABLE:
                return phrases.unavailable_words(node, self.now)
            case Fit.SHORT_OF_CORES:
                return f"{count(max(0, node.free_cores), 'core')} free, needs {need.cores}"
            case Fit.SHORT_OF_MEMORY:
                asked, offered = size_pair(need.memory, max(0, node.free_memory))
                return f"{offered} free, needs {asked}"
            case Fit.RESERVED if first := self.survey.first_blocked:
                return f"has room, but it is kept for job {first.number}"
        if self.shape.loose:
            room = loose_cores(need, (node.free_cores, node.free_memory))
            return f"fits {min(room, self.shape.cores)} of its cores"
        return "fits"
