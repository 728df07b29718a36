"""The parts of a job's page that are plain text: request, timeline and script."""

import os
from collections.abc import Sequence
from functools import lru_cache

from rich.cells import cell_len, chop_cells

from qdeck_console.presenting import (
    key_label,
    moment_words,
    output_facts,
    run_facts,
    short_duration,
    source_words,
)
from qdeck_console.reading import DIRECTIVE
from qdeck_console.tui.layout import fit, paragraph, wrap
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.request import Reading
from qdeck_protocol.text import printable

_LABEL = 17
_EVENT_COLOURS = {"held": "held", "started": "running", "cancelled": "warning"}


def labelled(looks: Looks, label: str, text: str, width: int, colour: str = "text") -> list[Line]:
    return [
        [looks.text(fit("" if number else label, _LABEL) + " ", "muted"), looks.text(piece, colour)]
        for number, piece in enumerate(wrap(text, width - _LABEL - 1) or [""])
    ]


def note_lines(looks: Looks, notes: Sequence[str], width: int) -> list[Line]:
    lead = f"{looks.glyphs.alert} "
    return [line for note in notes for line in paragraph(looks, note, width, "warning", lead)]


def choice_lines(looks: Looks, reading: Reading, width: int) -> list[Line]:
    """Each value as it was read, and beside it where it came from and what it beat."""
    lengths = [cell_len(choice.meaning) for choice in reading.choices]
    column = min(max(lengths, default=0), (width - _LABEL) // 2)
    indent = _LABEL + column + 3
    lines: list[Line] = []
    for choice, length in zip(reading.choices, lengths, strict=True):
        label, source = key_label(choice.winner.key), source_words(choice)
        colour = "warning" if choice.beaten else "muted"
        if length > column and _LABEL + length + 3 + cell_len(source) > width:
            lines += labelled(looks, label, choice.meaning, width)
            lead = [looks.text(" " * indent)]
        else:
            lead = [
                looks.text(fit(label, _LABEL) + " ", "muted"),
                looks.text(fit(choice.meaning, max(column, length)) + "  "),
            ]
        for piece in wrap(source, width - indent):
            lines.append([*lead, looks.text(piece, colour)])
            lead = [looks.text(" " * indent)]
    return lines


def request_lines(looks: Looks, detail: JobDetail, width: int) -> list[Line]:
    submission = detail.submission
    facts = output_facts(detail)
    if submission:
        facts += [("submitted from", submission.submitter.place), ("with", submission.command_line)]
    facts += [("parameter", detail.row.parameter)]
    blocks = [("", facts)]
    for run in reversed(detail.runs):
        blocks.append((f"Attempt {run.key.attempt}" if detail.runs[1:] else "Run", run_facts(run)))
    lines = note_lines(looks, detail.reading.notes, width)
    lines += choice_lines(looks, detail.reading, width)
    for title, pairs in blocks:
        lines += [[], [looks.text(title, "accent bold")]] if title else [[]]
        for label, value in pairs:
            lines += labelled(looks, label, value, width) if value else []
    if detail.environment:
        lines += [[], [looks.text("Environment", "accent bold")]]
    for name, value in sorted(detail.environment.items()):
        first, *rest = chop_cells(printable(f"{name}={value}"), max(2, width))
        lines.append(
            [looks.text(first[: len(name) + 1], "muted"), looks.text(first[len(name) + 1 :])]
        )
        lines += ([looks.text(piece)] for piece in rest)
    return lines


def timeline_lines(looks: Looks, detail: JobDetail, now: float, width: int) -> list[Line]:
    moments = [moment_words(event.at, now) for event in detail.events]
    margin = max(map(len, moments), default=0)
    lines: list[Line] = []
    for place, (event, moment) in enumerate(zip(detail.events, moments, strict=True)):
        rail = looks.text(" " * margin + " │ ", "faint")
        if place and (gap := event.at - detail.events[place - 1].at) >= 1:
            lines.append([rail, looks.text(short_duration(gap), "muted")])
        colour = detail.row.state if event.kind == "ended" else _EVENT_COLOURS.get(event.kind)
        lead = [
            looks.text(moment.rjust(margin), "muted"),
            looks.text(f" {looks.glyphs.bullet} {event.kind:10}", f"{colour or 'accent'} bold"),
        ]
        for piece in wrap(event.text, width - margin - 13) or [""]:
            lines.append([*lead, looks.text(piece)])
            lead = [rail, looks.text(" " * 10)]
    return lines


def script_lines(looks: Looks, detail: JobDetail, width: int) -> Sequence[Line]:
    if detail.submission is None:
        words = "Only the job's owner and administrators are shown its script."
        return paragraph(looks, words, width, "muted")
    return numbered(looks, detail.submission.script, width)


@lru_cache(1)
def numbered(looks: Looks, script: bytes, width: int) -> Sequence[Line]:
    """Numbered as the sources of values are: by line feeds alone."""
    lines = os.fsdecode(script).removesuffix("\n").split("\n")
    margin = len(str(len(lines)))
    shown: list[Line] = []
    for number, line in enumerate(lines, 1):
        is_comment = line.lstrip().startswith("#")
        colour = "accent" if DIRECTIVE.match(line) else "muted" if is_comment else "text"
        pieces = chop_cells(printable(line.expandtabs()), max(2, width - margin - 2))
        label = str(number)
        for piece in pieces or [""]:
            shown.append([looks.text(f"{label:>{margin}}  ", "muted"), looks.text(piece, colour)])
            label = ""
    return shown
