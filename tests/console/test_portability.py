import subprocess
import sys

AS_ON_MACOS = """
import _socket, os, select, socket, sys
import asyncssh, click, textual.app
sys.platform = "darwin"
for name in "SO_PEERCRED", "MSG_NOSIGNAL", "TCP_KEEPIDLE", "TCP_USER_TIMEOUT":
    delattr(_socket, name), delattr(socket, name)
for name in "O_PATH", "pidfd_open", "sched_getaffinity":
    vars(os).pop(name, None)
import qdeck_console.cli.main, qdeck_console.cli.head_node, qdeck_console.tui.app
dict(qdeck_console.cli.main.app.commands)
assert not {"qdeck_daemon", "psutil", "uvloop"} & set(sys.modules)
"""


def test_what_a_laptop_runs_imports_without_linuxs_own_calls():
    subprocess.run([sys.executable, "-c", AS_ON_MACOS], check=True)
