"""The launcher stays cheap to fork."""

import subprocess
import sys

PROBE = """
import os
def refuse(**handlers): raise SystemExit(f"Run at every fork: {handlers}")
os.register_at_fork = refuse
import qdeck_daemon.agent.launcher.__main__
"""


def test_no_module_of_the_launcher_adds_work_to_a_fork():
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
