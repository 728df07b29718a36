"""Which keys do what: the table of actions, changed by the user's key file."""

import os
import re
import tomllib
from pathlib import Path

from textual.keys import Keys, format_key

from qdeck_console.tui.actions import ACTIONS
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import closest, printable

_NAMED = {key.value for key in Keys if re.fullmatch(r"[a-z]+\d*", key.value)}
_ALIASES = {"esc": "escape", "return": "enter", "pgup": "pageup", "pgdn": "pagedown"}
_SHOWN = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}
_SENT_AS = {"ctrl+h": "backspace", "ctrl+i": "tab", "ctrl+m": "enter"}
_MAX_FILE_BYTES = 64 * 1024
# What a text field does with these keys, whatever else they are bound to.
EDITS = {
    "backspace": "delete_left",
    "delete": "delete_right",
    "left": "cursor_left",
    "right": "cursor_right",
    "home": "home",
    "end": "end",
}


def key_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "qdeck", "keys.toml")


def key_words(key: str) -> str:
    """`?`, `Esc`, `Ctrl+S`: a key as it is shown."""
    if key not in _NAMED and len(character := format_key(key)) == 1:
        return character
    return _SHOWN.get(key) or key.title()


class Keymap:
    def __init__(self, changes: dict[str, list[str]] | None = None) -> None:
        self.changes = dict(changes or {})
        defaults = {name: action.keys.split(",") for name, action in ACTIONS.items()}
        given = {key for keys in self.changes.values() for key in keys}
        for action in self.changes.keys() & {"open", "back"}:  # Text fields need Enter and Esc.
            self.changes[action] = self.changes[action] + list(set(defaults[action]) - given)
        self._keys = defaults | self.changes

    def first(self, action: str) -> str:
        """The key to name in a hint."""
        return key_words(self._keys[action][0])

    def while_typing(self, action: str) -> str:
        """The first key that a text field does not keep for itself, or nothing."""
        shown = (key_words(key) for key in self._keys[action] if key not in (*EDITS, "space"))
        return next((words for words in shown if len(words) > 1), "")

    def every(self, action: str) -> list[str]:
        return [key_words(key) for key in self._keys[action]]

    def clash(self) -> str | None:
        taken: dict[str, str] = {}
        for action in self._keys:
            for key in self.every(action):
                if (other := taken.setdefault(key, action)) != action:
                    return f"{key} would mean both {other} and {action}. Give one another key."
        return None


def read_keymap(path: Path) -> Keymap:
    """Read lines such as `hold = "H"` or `quit = ["q", "ctrl+d"]`; no file means no changes."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise ValueError("it is over 64 KiB, which no list of keys needs.")
        table = tomllib.loads(data.decode("utf-8-sig"))
        keymap = Keymap({_action(name): _keys(name, keys) for name, keys in table.items()})
        if clash := keymap.clash():
            raise ValueError(clash)
    except FileNotFoundError:
        return Keymap()
    except tomllib.TOMLDecodeError as error:
        raise _refusal(path, f'{error}. Write each line like this: hold = "H"') from None
    except UnicodeDecodeError, RecursionError:
        raise _refusal(path, 'save it as UTF-8, with lines like this: hold = "H"') from None
    except OSError as error:
        raise _refusal(path, f"{error.strerror}.") from None
    except ValueError as error:
        raise _refusal(path, str(error)) from None
    return keymap


def _refusal(path: Path, cause: str) -> Refusal:
    return Refusal(Fault.BAD_SETTINGS, printable(f"Cannot use the key file {path}: {cause}"))


def _action(name: str) -> str:
    action = name.strip().lower().replace("-", "_")
    if action in ACTIONS:
        return action
    guess = closest(action, ACTIONS)
    fix = f"Did you mean {guess}?" if guess else f"The actions are: {', '.join(ACTIONS)}."
    raise ValueError(f"there is no action called '{name}'. {fix}")


def _keys(action: str, value: object) -> list[str]:
    keys = value if isinstance(value, list) else [value]
    if not keys or not all(isinstance(key, str) for key in keys):
        raise ValueError(f'{action} needs a key in quotes, or a list such as ["H", "ctrl+t"].')
    return [_key(action, str(key)) for key in keys]


def _key(action: str, typed: str) -> str:
    key = typed.strip() or typed.replace(" ", "space")
    if len(key) == 1 and key.isprintable():
        return "comma" if key == "," else key
    *modifiers, base = key.lower().replace(" ", "").split("+")
    base = _ALIASES.get(base, base)
    letter = len(base) == 1 and base.isalpha()
    if letter and modifiers == ["shift"]:
        return base.upper()
    if set(modifiers) <= {"ctrl", "shift", "alt"} and (base in _NAMED or letter):
        key = "+".join([*sorted(set(modifiers)), base])
        if twin := _SENT_AS.get(key):
            raise ValueError(
                f"most terminals send '{typed}' (for {action}) as {key_words(twin)}. "
                "Choose another key."
            )
        return key
    raise ValueError(
        f"'{typed}' (for {action}) is not a key. Write one character, "
        "or a name such as f5, enter, space or ctrl+t."
    )
