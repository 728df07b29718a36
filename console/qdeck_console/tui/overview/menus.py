"""The overview's lists."""

from dataclasses import dataclass
from functools import partial

from textual.message import Message

from qdeck_console.presenting import node_state_words, queue_condition
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.host import OpenJob, ShowJobs, ShowNodes, host
from qdeck_console.tui.layout import fit, paragraph
from qdeck_console.tui.looks import Line
from qdeck_console.tui.menu import Entry, Menu
from qdeck_console.tui.overview.queue_actions import switch
from qdeck_protocol.calls import QueueVerb
from qdeck_protocol.cluster import Concern, NodeState, Overview, QueueRow
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import WAIT_LABELS, Wait
from qdeck_protocol.text import count


class Queues(Menu[Overview]):
    TITLE = "Queues"
    BINDINGS = bindings("stop_queue", "close_queue")
    _HEADINGS = ("RUNNING", "WAITING", "HELD", "CORES")

    def subtitle(self, overview: Overview) -> str:
        return "the cluster is paused" * bool(overview.paused)

    def action_stop_queue(self) -> None:
        if queue := self._chosen:
            switch(host(self), QueueVerb.START if queue.stopped else QueueVerb.STOP, queue.name)

    def action_close_queue(self) -> None:
        if queue := self._chosen:
            switch(host(self), QueueVerb.OPEN if queue.closed else QueueVerb.CLOSE, queue.name)

    @property
    def _chosen(self) -> QueueRow | None:
        return self.shown.queues[self.cursor] if self.shown and self._entries else None

    def _columns(self, width: int) -> list[int]:
        return [8, 8, 6, 7] if width >= 40 else [8, 8, 6]

    def _name_width(self, width: int) -> int:
        return min(16, width - sum(self._columns(width)))

    def preface(self, overview: Overview, width: int) -> list[Line]:
        titles = "".join(map(str.rjust, self._HEADINGS, self._columns(width), strict=False))
        return [[self.looks.text(fit("QUEUE", self._name_width(width)) + titles, "muted bold")]]

    def entries(self, overview: Overview, width: int) -> list[Entry]:
        looks, columns, name_width = self.looks, self._columns(width), self._name_width(width)
        spare = width - name_width - sum(columns) - 2
        entries = []
        for queue in overview.queues:
            figures = {
                "running": queue.running,
                "waiting": queue.waiting,
                "held": queue.held,
                "cores": queue.cores_used,
            }
            line = [looks.text(fit(queue.name, name_width), "text bold")]
            for (purpose, number), cells in zip(figures.items(), columns, strict=False):
                line.append(looks.text(f"{number:>{cells},}", purpose if number else "muted"))
            condition, lines = queue_condition(queue), [line]
            if condition and len(condition) <= spare:
                line.append(looks.text(f"  {condition}", "warning bold"))
            elif condition:
                lines.append([looks.text(f"  {condition}", "warning bold")])
            elif spare >= 6:
                share = queue.cores_used / max(1, overview.totals.cores)
                line += [looks.text("  "), *looks.bar(share, spare, "cores")]
            entries.append(Entry(lines, partial(ShowJobs, f"queue:{queue.name}")))
        return entries


class Waiting(Menu[Overview]):
    TITLE = "Waiting, and why"

    @dataclass
    class Chosen(Message):
        reason: Wait

    def subtitle(self, overview: Overview) -> str:
        total = sum(overview.waiting.values())
        return f"{total:,} in all" if total else ""

    def preface(self, overview: Overview, width: int) -> list[Line]:
        advice = f"Nothing is waiting. Press {host(self).keys.first('submit')} to submit a job."
        return [] if overview.waiting else paragraph(self.looks, advice, width, "muted")

    def entries(self, overview: Overview, width: int) -> list[Entry]:
        looks, most = self.looks, max(overview.waiting.values(), default=1)
        digits = len(f"{most:,}")
        label_width = max(map(len, WAIT_LABELS.values())) + 1
        entries = []
        for reason, number in overview.waiting.items():
            purpose = {Wait.HELD: "held", Wait.NEVER_FITS: "bad"}.get(reason, "waiting")
            bar = looks.bar(number / most, max(0, width - digits - label_width - 1), purpose)
            line = [
                looks.text(f"{number:>{digits},} ", f"{purpose} bold"),
                looks.text(fit(WAIT_LABELS[reason], label_width)),
                bar[0],
            ]
            entries.append(Entry([line], partial(self.Chosen, reason)))
        return entries


class Concerns(Menu[Overview]):
    TITLE = "Needs attention"

    def subtitle(self, overview: Overview) -> str:
        states = [
            f"{overview.nodes[state]:,} {node_state_words(state)}"
            for state in NodeState
            if overview.nodes.get(state)
        ]
        return (
            f"{count(sum(overview.nodes.values()), 'node')}: {', '.join(states) or 'none joined'}"
        )

    def preface(self, overview: Overview, width: int) -> list[Line]:
        if overview.concerns:
            return []
        return [
            [
                self.looks.text(
                    f"{self.looks.state_glyph(State.DONE)} Nothing needs attention.", "good"
                )
            ]
        ]

    def entries(self, overview: Overview, width: int) -> list[Entry]:
        return [self._entry(concern, width) for concern in overview.concerns]

    def _entry(self, concern: Concern, width: int) -> Entry:
        glyphs = self.looks.glyphs
        purpose, glyph = ("bad", glyphs.alert) if concern.severe else ("warning", glyphs.bullet)
        lines = paragraph(self.looks, concern.text, width, purpose, f"{glyph} ")
        if concern.job:
            return Entry(lines, partial(OpenJob, concern.job))
        return Entry(lines, partial(ShowNodes, concern.node))
