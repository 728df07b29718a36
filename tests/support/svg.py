"""A terminal screen as an SVG that needs no web font and looks the same in every viewer.

Blocks and frames are drawn as shapes, so that they join, and each word is placed on its own cell.
"""

import re
from html import escape

from rich.cells import cell_len
from rich.style import Style
from rich.terminal_theme import MONOKAI

WIDE, TALL, MARGIN = 9, 19, 12
FONT = "font-family:'DejaVu Sans Mono',Menlo,Consolas,monospace;font-size:15px"
# Left, top, width and height as shares of a cell, and opacity.
BLOCKS = {
    **{char: (0, 1 - n / 8, 1, n / 8, 1) for n, char in enumerate("▁▂▃▄▅▆▇█", 1)},
    **{char: (0, 0, n / 8, 1, 1) for n, char in enumerate("▏▎▍▌▋▊▉", 1)},
    **{char: (0, 0, 1, 1, n / 4) for n, char in enumerate("░▒▓", 1)},
    "▀": (0, 0, 1, 0.5, 1),
    "─": (0, 9 / TALL, 1, 1 / TALL, 1),
    "━": (0, 8 / TALL, 1, 3 / TALL, 1),
    "│": (4 / WIDE, 0, 1 / WIDE, 1, 1),
    "┃": (3 / WIDE, 0, 3 / WIDE, 1, 1),
}
CORNERS = {"╭": (1, 1), "╮": (-1, 1), "╰": (1, -1), "╯": (-1, -1)}
PIECES = re.compile(r"([▀▁▂▃▄▅▆▇█░▒▓─━])\1*|[!-~]+|\S")


def rectangle(x, y, width, height, colour, opacity=1):
    faded = f' opacity="{opacity}"' if opacity < 1 else ""
    return (
        f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"{faded}/>'
    )


def ink(piece, x, y, colour, style):
    width = WIDE * cell_len(piece)
    if piece[0] in BLOCKS:
        left, top, wide, tall, opacity = BLOCKS[piece[0]]
        return rectangle(
            x + left * WIDE, y + top * TALL, wide * width, tall * TALL, colour, opacity
        )
    if piece in CORNERS:
        across, down = CORNERS[piece]
        x, y = x + WIDE / 2, y + TALL / 2
        path = f"M{x + across * WIDE / 2} {y}Q{x} {y} {x} {y + down * 5}V{y + down * TALL / 2}"
        return f'<path d="{path}" fill="none" stroke="{colour}" shape-rendering="auto"/>'
    weight = ' font-weight="bold"' if style.bold else ""
    underline = rectangle(x, y + TALL - 2, width, 1, colour) if style.underline else ""
    return (
        f'<text x="{x}" y="{y + 14}" textLength="{width}" fill="{colour}"{weight}>'
        f"{escape(piece)}</text>{underline}"
    )


def hex_of(colour, foreground):
    if colour is None:
        return (MONOKAI.foreground_color if foreground else MONOKAI.background_color).hex
    return colour.get_truecolor(MONOKAI, foreground).hex


def screen_svg(strips, background):
    """`background` is a Rich colour: that of the margin."""
    base, papers, inks = hex_of(background, False), [], []
    for row, strip in enumerate(strips):
        x, y = MARGIN, MARGIN + row * TALL
        for text, style, _ in strip.simplify():
            style = style or Style()
            colour, paper = hex_of(style.color, True), hex_of(style.bgcolor, False)
            if style.reverse:
                colour, paper = paper, colour
            if paper != base:
                papers.append(rectangle(x, y, WIDE * cell_len(text), TALL, paper))
            for match in PIECES.finditer(text):
                inks.append(
                    ink(match[0], x + WIDE * cell_len(text[: match.start()]), y, colour, style)
                )
            x += WIDE * cell_len(text)
    width, height = 2 * MARGIN + WIDE * strips[0].cell_length, 2 * MARGIN + TALL * len(strips)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" height="{height}" style="{FONT}">',
            f'<rect width="{width}" height="{height}" rx="10" fill="{base}"/>',
            '<g shape-rendering="crispEdges">',
            *papers,
            *inks,
            "</g></svg>\n",
        ]
    )
