"""An install of this checkout that every Unix user can run."""

import atexit
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from functools import cache
from pathlib import Path

from qdeck_daemon.agent.launcher.files import is_public
from tests.support.needs import need

CHECKOUT = Path(__file__).parents[2]
PYTHON = os.path.realpath(sys.executable)  # Links to it may lie in a private folder.


def public_folder():
    """A new folder that all users may enter, unlike pytest's. Removed when the tests end."""
    folder = Path(tempfile.mkdtemp(prefix="qdeck-test-", dir="/tmp"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def public_install():
    """The folder that holds `qdeck`, `qsub` and the rest. Made once for each run of the tests."""
    need(is_public(PYTHON), "a Python that every user can run")
    libraries, folder = _libraries(), public_folder()
    run_tool(PYTHON, "-m", "venv", "--without-pip", folder)
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text(f"{libraries}\n")
    _pip(folder / "bin/python", "--no-deps", "--no-build-isolation", CHECKOUT)
    return folder / "bin"


def _libraries():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    wanted = project["project"]["dependencies"] + project["build-system"]["requires"]

    def install(folder):
        run_tool(PYTHON, "-m", "venv", "--without-pip", folder)
        _pip(folder / "bin/python", *wanted)

    return next(kept_folder("libraries", [wanted, PYTHON], install).glob("lib/*/site-packages"))


def kept_folder(purpose, recipe, fill):
    """Filled once, and kept between runs for as long as `recipe` stays the same."""
    name = hashlib.sha256(repr(recipe).encode()).hexdigest()
    folder = Path(f"/tmp/qdeck-test-{purpose}-{os.geteuid()}-{name[:12]}")
    folder.mkdir(exist_ok=True)
    assert folder.lstat().st_uid == os.geteuid(), f"{folder} belongs to somebody else"
    folder.chmod(0o755)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            fill(folder)
            (folder / "complete").touch()
    return folder


def _pip(python, *words):
    run_tool(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *words)


def run_tool(*words):
    done = subprocess.run(words, capture_output=True, text=True, umask=0o022)
    assert done.returncode == 0, f"{words}: {done.stderr}"
