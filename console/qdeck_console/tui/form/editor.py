"""Handing the terminal to the user's editor."""

import os
import subprocess
import tempfile
from pathlib import Path

from qdeck_console.tui.host import Host
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable

_NOT_RUN = (126, 127)  # The shell's words for it.


def edit_file(app: Host, path: str) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Through the shell, as git does: the variable may hold options.
    command = ["sh", "-c", f'{editor} "$1"', "sh", os.path.abspath(path)]
    with app.terminal_lent():
        code = subprocess.run(command).returncode
    if code in _NOT_RUN:
        raise Refusal(
            Fault.USAGE,
            f"The editor '{printable(editor)}' could not be started. "
            "Set EDITOR to one that is installed, as in: export EDITOR=nano",
        )


def edit_text(app: Host, text: bytes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="qdeck-") as folder:
        path = Path(folder, "job.sh")
        path.write_bytes(text)
        edit_file(app, str(path))
        return path.read_bytes() if path.exists() else text
