"""Subcommands on who uses the cluster, and what is left: `shares`, `report` and `gaps`."""

import csv
import sys
import time
from collections.abc import Sequence
from enum import StrEnum

import click
from msgspec.structs import astuple

from qdeck_console import presenting
from qdeck_console.cli.options import AS_JSON, flag, text_option
from qdeck_console.cli.output import Column, heading, print_json, print_table, say, warn
from qdeck_console.cli.session import look
from qdeck_console.presenting import short_duration
from qdeck_protocol.calls import ListGaps
from qdeck_protocol.policy import GetReport, GetShares, Party, ReportRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import Misspelling, parse_duration, quoted
from qdeck_protocol.text import printable
from qdeck_protocol.units import DAY, HOUR, clock_words

_LONGEST_PERIOD = 36500 * DAY
_FORMULA_STARTS = ("=", "+", "-", "@")
_REPORT_COLUMNS = [
    Column("JOBS", right=True),
    Column("FAILED", right=True, spare=2),
    Column("CORE HOURS", right=True),
    Column("GPU HOURS", right=True),
    Column("MEAN WAIT", right=True),
    Column("LONGEST", right=True, spare=1),
    *(Column(title, right=True) for title in ("CPU", "MEMORY", "TIME")),
]


class Grouping(StrEnum):
    USER = "user"
    ACCOUNT = "account"
    QUEUE = "queue"


@AS_JSON
def gaps(as_json: bool) -> None:
    """Say how many cores a job could have at once, and for how long."""
    found = look(ListGaps())
    if as_json:
        print_json(found)
    else:
        say(*(f"{presenting.gap_words(gap)}." for gap in found) if found else [presenting.NO_GAPS])


@AS_JSON
def shares(as_json: bool) -> None:
    """List use, limits and fair share, by user, group, account and queue."""
    answer = look(GetShares())
    if as_json:
        print_json(answer)
        return
    for party in Party:
        if rows := [row for row in answer.rows if row.party is party]:
            columns = [Column(party.upper(), least=10)]
            columns += [Column(title, right=True) for title in presenting.SHARE_TITLES]
            cells = ([row.name, *presenting.share_cells(row, answer.fair_share)] for row in rows)
            print_table(columns, cells)
            print()
    say(presenting.shares_note(answer))


@click.option(
    "--by",
    type=click.Choice(Grouping, case_sensitive=False),
    default=Grouping.USER,
    help="What a row is; user by default.",
)
@text_option("--last", "TIME", "How far back: 12h, 7d, all; 30d by default.", default="30d")
@flag("--csv", "as_csv", help_text="Print CSV, for a spreadsheet.")
@AS_JSON
def report(by: Grouping, last: str, as_csv: bool, as_json: bool) -> None:
    """Sum up ended jobs: usage, waits, and how much of what was asked for was used."""
    if as_csv and as_json:
        raise Refusal(Fault.USAGE, "Give either --csv or --json, not both.")
    answer = look(GetReport(Party(by), _period(last)))
    period = "so far"
    if answer.seconds < _LONGEST_PERIOD:
        now = time.time()  # Use is summed by the hour, so the period starts on one.
        period = f"since {clock_words((now - answer.seconds) // HOUR * HOUR, now)}"
    if as_json:
        print_json(answer)
    elif as_csv:
        _print_csv(by, answer.rows)
    elif answer.rows:
        heading(f"Jobs that ran, and ended {period}", first=True)
        gpus = any(row.gpu_hours for row in answer.rows)
        columns = [Column(by.upper(), least=8), *_REPORT_COLUMNS]
        print_table(columns, (_cells(row, gpus) for row in answer.rows))
        print()
        say("Hours are booked ones. CPU, MEMORY and TIME: the part of the request that was used.")
    else:
        warn(f"No job that ran has ended {period}.")


def _period(typed: str) -> int:
    try:
        seconds = 0 if typed.strip().lower() == "all" else parse_duration(typed)
    except Misspelling:
        seconds = -1
    if seconds and seconds < HOUR:
        raise Refusal(
            Fault.BAD_VALUE,
            f"--last {quoted(typed)} is not a period of an hour or more. Write 12h, 7d or all.",
        )
    return min(seconds or _LONGEST_PERIOD, _LONGEST_PERIOD)


def _cells(row: ReportRow, gpus: bool) -> list[str]:
    parts = row.cores_used, row.memory_used, row.walltime_used
    return [
        row.name or "(none)",
        f"{row.jobs:,}",
        f"{row.failed:,}",
        f"{row.core_hours:,.1f}",
        f"{row.gpu_hours:,.1f}" if gpus else "",
        short_duration(row.mean_wait),
        short_duration(row.longest_wait),
        *("-" if part is None else f"{part:.0%}" for part in parts),
    ]


def _print_csv(by: Grouping, rows: Sequence[ReportRow]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([by, *ReportRow.__struct_fields__[1:]])
    for name, *figures in map(astuple, rows):
        writer.writerow([spreadsheet_text(name), *(n and round(n, 4) for n in figures)])


def spreadsheet_text(text: str) -> str:
    """A cell that no spreadsheet takes for a formula, even one that splits at semicolons."""
    return ";".join(
        "'" + part if part.lstrip(' "').startswith(_FORMULA_STARTS) else part
        for part in printable(text).split(";")
    )
