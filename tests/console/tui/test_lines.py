from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from qdeck_console.tui.layout import fit, padded, wrap
from qdeck_console.tui.lines import changed_spans
from qdeck_console.tui.terminal import ascii_text

WIDTH = 70
segments = st.builds(
    Segment, st.text("ab ", max_size=30), st.sampled_from([None, Style(bold=True)]), st.none()
)
lines = st.lists(segments, max_size=5).map(lambda line: padded(line, WIDTH))


def cells(line):
    return [(char, segment.style) for segment in line for char in segment.text]


@given(lines, lines)
def test_repainting_the_changed_spans_gives_the_new_line(before, after):
    screen = cells(before)
    for start, end in changed_spans(before, after):
        screen[start:end] = cells(after)[start:end]
    assert screen == cells(after)


def test_one_changed_cell_repaints_one_cell():
    before, after = [Segment("a" * 50 + "1")], [Segment("a" * 50 + "2")]
    assert changed_spans(before, after) == [(50, 51)]


@given(st.text("aé世\x1b\n[ \udcff"), st.integers(2, 20))
def test_any_text_fits_its_width_and_is_printable(text, width):
    assert cell_len(fit(text, width)) == width
    assert fit(text, width).isprintable()
    assert all(cell_len(line) <= width and line.isprintable() for line in wrap(text, width))


@given(st.text("aé世─╭█…\u0301😀"))
def test_ascii_stand_ins_keep_the_width(text):
    assert ascii_text(text).isascii()
    assert len(ascii_text(text)) == cell_len(text)
