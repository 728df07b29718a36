import pytest

from qdeck_console.tui.keymap import Keymap, read_keymap
from qdeck_protocol.refusal import Refusal
from tests.support.key_table import MANUAL, manual_with_current_keys


def read(tmp_path, data):
    (tmp_path / "keys.toml").write_bytes(data)
    return read_keymap(tmp_path / "keys.toml")


def test_every_key_has_one_meaning():
    assert Keymap().clash() is None


def test_the_manual_lists_the_table_of_actions():
    assert MANUAL.read_text() == manual_with_current_keys(), "run python -m tests.support.key_table"


def test_no_file_changes_nothing(tmp_path):
    assert read_keymap(tmp_path / "absent.toml").changes == {}


def test_a_file_saved_on_windows_and_typed_loosely_reads_the_same(tmp_path):
    data = b'\xef\xbb\xbfHold = " Shift + h "\r\nmark-all = ["Ctrl+T", "F5"]\r\n'
    assert read(tmp_path, data).changes == {"hold": ["H"], "mark_all": ["ctrl+t", "f5"]}


def test_enter_and_esc_keep_their_actions_unless_given_away(tmp_path):
    keymap = read(tmp_path, b'open = "l"\nback = "q"\nquit = "esc"')
    assert [keymap.every(name) for name in ("open", "back")] == [["l", "Enter"], ["q"]]
    assert [keymap.while_typing(name) for name in ("open", "back", "help")] == ["Enter", "", "F1"]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b'hodl = "H"', "no action called 'hodl'. Did you mean hold?"),
        (b'hold = "c"', "c would mean both hold and cancel"),
        (b'hold = "?"', "? would mean both hold and help"),
        (b'hold = "banana"', "'banana' (for hold) is not a key"),
        (b'help = "Ctrl+H"', "most terminals send 'Ctrl+H' (for help) as Backspace"),
        (b'hold = ""', "is not a key"),
        (b"hold = 5", "hold needs a key in quotes"),
        (b"hold = H", "line 1"),
        ('hold = "H"'.encode("utf-16"), "save it as UTF-8"),
        (b"#" * 70_000, "over 64 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, data, complaint):
    with pytest.raises(Refusal) as caught:
        read(tmp_path, data)
    assert complaint in caught.value.text
    assert str(tmp_path / "keys.toml") in caught.value.text
