import pyte
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.tui.squeeze import squeezed

styles = st.tuples(
    st.sampled_from(["", "1", "7", "1;4", "3", "9"]),
    st.sampled_from(["", "39", "31", "96", "38;5;41", "38;2;1;4;48", "38;2;0;0;0"]),
    st.sampled_from(["", "49", "44", "102", "48;5;38", "48;2;38;2;7"]),
).map(lambda parts: ";".join(filter(None, parts)))
texts = st.sampled_from(["a", " ", "0m", "\x1b[2;3H", ""])


def picture(data):
    screen = pyte.Screen(40, 3)
    pyte.Stream(screen).feed(data + "after")
    return [[screen.buffer[y][x] for x in range(40)] for y in range(3)]


@given(st.lists(st.tuples(styles, texts), max_size=12))
def test_the_picture_is_the_same_and_never_longer(pieces):
    data = "".join(f"\x1b[{style}m{text}\x1b[0m" if style else text for style, text in pieces)
    assert picture(squeezed(data)) == picture(data)
    assert len(squeezed(data)) <= len(data)


def test_a_background_that_stays_is_sent_once():
    assert squeezed("\x1b[31;44ma\x1b[0m\x1b[32;44mb\x1b[0m") == "\x1b[31;44ma\x1b[32mb\x1b[0m"
