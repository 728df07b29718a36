"""The shares view: what each user, group, account and queue has, may have and has had."""

from functools import partial

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.containers import Vertical

from qdeck_console.presenting import SHARE_TITLES, share_cells, shares_note
from qdeck_console.tui.feed import Feed
from qdeck_console.tui.host import ShowJobs, host
from qdeck_console.tui.layout import fit, paragraph
from qdeck_console.tui.looks import Line
from qdeck_console.tui.menu import Entry, Menu
from qdeck_protocol.policy import GetShares, Party, ShareRow, Shares

_LONGEST_NAME = 20
_NARROWEST_BAR, _WIDEST_BAR = 8, 50
_SEARCHABLE = (Party.USER, Party.QUEUE)


def _at_limit(row: ShareRow) -> list[bool]:
    """For each of `SHARE_TITLES`."""
    jobs, cores, memory, gpus = (
        0 < getattr(row.limits, name) <= getattr(row.running, name)
        for name in row.limits.__struct_fields__
    )
    return [jobs, False, cores, memory, gpus, False, False, row.delay > 0]


class SharesTable(Menu[Shares]):
    TITLE = "Shares and limits"

    def preface(self, shares: Shares, width: int) -> list[Line]:
        return paragraph(self.looks, shares_note(shares), width, "muted")

    def entries(self, shares: Shares, width: int) -> list[Entry]:
        looks, status = self.looks, host(self).link.status
        table = [share_cells(row, shares.fair_share) for row in shares.rows]
        gap = 1 if width < 100 else 3
        widths = [
            (max(len(title), *map(len, column)) + gap) * any(column)
            for title, column in zip(SHARE_TITLES, zip(*table, strict=True), strict=False)
        ]
        longest = max((cell_len(row.name) for row in shares.rows), default=0)
        name_width = max(len(Party.ACCOUNT), min(longest, _LONGEST_NAME, width - sum(widths)))
        bar = min(_WIDEST_BAR, width - name_width - sum(widths) - gap)
        filled = {
            (row.party, title)
            for row, cells in zip(shares.rows, table, strict=True)
            for title, cell in zip(SHARE_TITLES, cells, strict=True)
            if cell
        }
        entries, party = [], None
        for row, cells in zip(shares.rows, table, strict=True):
            mine = row.party is Party.USER and status and row.name == status.user
            line = [looks.text(fit(row.name, name_width), "accent bold" if mine else "text bold")]
            for cell, cells_wide, full in zip(cells, widths, _at_limit(row), strict=True):
                line.append(looks.text(fit(cell, cells_wide, True), "warning" if full else "text"))
            charted = bar >= _NARROWEST_BAR and bool(cells[SHARE_TITLES.index("DUE")])
            line += [looks.text(" " * gap), *self._bar(row, bar)] if charted else []
            words = fit(row.party.upper(), name_width) + "".join(
                fit(title * ((row.party, title) in filled), cells_wide, True)
                for title, cells_wide in zip(SHARE_TITLES, widths, strict=True)
            )
            words += " " * gap + fit("LATELY; | IS DUE", bar) if charted and bar > 17 else ""
            heading = [[], [looks.text(words, "muted bold")]] * (row.party is not party)
            jobs = partial(ShowJobs, f"{row.party}:{row.name}")
            entries.append(Entry([line], jobs if row.party in _SEARCHABLE else None, heading))
            party = row.party
        return entries

    def _bar(self, row: ShareRow, width: int) -> Line:
        looks, glyphs = self.looks, self.looks.glyphs
        due = min(width - 1, round(row.share * width))
        had = min(width, max(round(row.usage * width), row.usage > 0))
        return [
            looks.text(glyphs.bar * min(had, due), "good"),
            looks.text(glyphs.track * (due - had), "faint"),
            looks.text("|", "text bold"),
            looks.text(glyphs.bar * (had - due - 1), "warning"),
            looks.text(glyphs.track * (width - max(had, due + 1)), "faint"),
        ]


class SharesView(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self._table = SharesTable()

    def compose(self) -> ComposeResult:
        yield self._table

    def on_mount(self) -> None:
        Feed(self, self._table.show).watch(GetShares())

    def take_focus(self) -> None:
        self.screen.set_focus(self._table)
