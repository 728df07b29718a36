from qdeck_console.tui.explanation import explanation_lines
from qdeck_console.tui.looks import Looks
from qdeck_console.tui.themes import DARK
from qdeck_protocol.reasons import Explanation, Reason, Remedy


def test_a_long_cause_does_not_push_the_remedy_out_of_a_small_panel():
    why = Explanation("1", "It waits.", [Reason("cores", "word " * 60)], [Remedy("Do so.", "q")])
    lines = explanation_lines(Looks(DARK), why, 30, compact=True, room=5)
    assert [line[0].text for line in lines[3:5]] == ["  word word word word word …", "→ Do so."]
