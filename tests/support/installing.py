"""qdeck installed as a user gets it: copied into an environment of its own, not editable."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def install(source, folder, also=()):
    """Install a wheel, a source folder or a URL, and return the folder of its commands."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    _pip("--python", folder / "bin/python", "install", source, *also)
    return folder / "bin"


def build_wheel(folder):
    _pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("qdeck-*.whl"))


def _pip(*words):
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    subprocess.run([*pip, *words], check=True, stdin=subprocess.DEVNULL)
