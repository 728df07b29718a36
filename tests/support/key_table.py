"""`python -m tests.support.key_table` rewrites the table of keys in docs/console.md."""

import re
from pathlib import Path

from qdeck_console.tui.actions import GROUPS
from qdeck_console.tui.keymap import Keymap

MANUAL = Path(__file__).parents[2] / "docs" / "console.md"
HEADING = "| Where | Keys | Action | What it does |\n"


def manual_with_current_keys():
    rows = [
        f"| {group} | {' '.join(f'`{key}`' for key in Keymap().every(action.name))} "
        f"| `{action.name}` | {action.help} |\n"
        for group, actions in reversed(GROUPS.items())
        for action in actions
    ]
    before, after = re.split(rf"{re.escape(HEADING)}(?:\|.*\n)*", MANUAL.read_text())
    return "".join([before, HEADING, "|---|---|---|---|\n", *rows, after])


if __name__ == "__main__":
    MANUAL.write_text(manual_with_current_keys())
