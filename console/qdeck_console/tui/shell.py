"""Handing the terminal to `qdeck shell`."""

import os
import subprocess
import sys
from contextlib import suppress

from qdeck_console.exit_status import ExitStatus
from qdeck_console.tui.host import Host


def open_shell(app: Host, job: str) -> None:
    command = [sys.executable, "-P", "-m", "qdeck_console.cli", "shell", job]
    twin = f"qdeck shell {job}"
    app.twins.append(twin)
    with app.terminal_lent():
        print(f"$ {twin}    (leave the shell to come back)", flush=True)
        done = subprocess.run(command, env=os.environ | {"QDECK_HOME": app.link.home})
        if done.returncode in (ExitStatus.REFUSED, ExitStatus.UNREACHABLE):
            with suppress(EOFError):  # The console would cover what was said.
                input("Press Enter to go back to the console.")
