"""The timeline of nodes, and shares and limits by party."""

import time
from collections import Counter
from math import inf

from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.forecast import gaps
from qdeck_daemon.core.ledger import Tab, amounts_of
from qdeck_daemon.core.membership import runs_on
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import EVERYBODY
from qdeck_protocol.policy import (
    GetTimeline,
    NodeTimeline,
    Party,
    ShareRow,
    Shares,
    Span,
    SpanKind,
    Timeline,
)

_NOTICEABLE = 0.0005  # Of all recent use.


def timeline(core: Scheduler, actor: Actor, query: GetTimeline) -> Timeline:
    now = time.time()
    survey, rows = core.survey(now), []
    first = survey.first_blocked
    kept = {each.node: each.cores for each in survey.reservation.placement} if first else {}
    nodes = sorted(core.pool.nodes.values(), key=lambda node: node.order)
    for node in nodes[query.offset : query.offset + query.limit]:
        running, ahead = [], []
        for run in runs_on(core, node):
            job, end = core.jobs[run.key.number], _known(node.bookings[run.key].end)
            slots = next(share.slots for share in run.shares if share.node == node.name)
            about = str(run.key.job), job.request.name, job.owner
            running.append((slots, Span(SpanKind.RUNNING, *about, run.started, end, len(slots))))
        if first and node in kept:
            start, about = survey.reservation.start, (first.label, first.request.name, first.owner)
            end = _known(first.shape.end(start))
            ahead.append(Span(SpanKind.KEPT, *about, _known(start), end, kept[node]))
        for each in core.decrees.reservations:
            if not each.nodes or node.name in each.nodes:
                kind = SpanKind.RESERVED if each.users else SpanKind.MAINTENANCE
                about = each.name, each.note, ", ".join(each.users)
                ahead.append(Span(kind, *about, each.start, each.end, node.facts.cores))
        spans = [span for _, span in sorted(running, key=lambda pair: pair[0])]
        spans += sorted(ahead, key=lambda span: inf if span.start is None else span.start)
        rows.append(NodeTimeline(node.name, node.state, node.facts.cores, spans))
    return Timeline(rows, len(nodes), gaps(core, actor.user, now))


def _known(moment: float) -> float | None:
    return None if moment == inf else moment


def shares(core: Scheduler) -> Shares:
    site, ledger, sharing = core.site, core.ledger, core.survey(time.time()).sharing
    waiting = Counter[Tab]()
    for lane in core.backlog.lanes.values():
        waiting.update(dict.fromkeys(ledger.of(lane.payer).every, lane.tasks))
    named = {
        ledger.tab(party, name)
        for party, terms in site.terms.items()
        for name in terms.keys() - {EVERYBODY}
    }
    tabs = [
        tab
        for tab in ledger.tabs.values()
        if tab is not ledger.total
        if tab in named or tab.running[0] or waiting[tab] or sharing.recent(tab) > _NOTICEABLE
    ]
    weights = {party: sum(tab.share for tab in tabs if tab.party is party) for party in Party}
    rows = []
    for tab in tabs:
        limits = site.terms_for(tab.party, tab.name).limit
        rows.append(row := ShareRow(tab.party, tab.name, amounts_of(tab), limits, waiting[tab]))
        if site.shares_fairly and tab.party in (Party.USER, Party.ACCOUNT):
            row.share, row.usage = tab.share / weights[tab.party], round(sharing.recent(tab), 4)
            row.delay = round(sharing.delay((tab,)))
    rows.sort(key=lambda r: (list(Party).index(r.party), -r.usage, -r.running.cores, r.name))
    return Shares(site.shares_fairly, site.half_life, rows)
