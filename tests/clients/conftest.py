"""Other people's tools, unmodified, in an environment of their own."""

import fcntl
import getpass
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import BIN

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
ENVIRONMENT = Path(__file__).parents[2] / ".venv-clients"
NO_TELEMETRY = {"NO_ET": "1", "NIPYPE_NO_ET": "1", "PARSL_TRACKING": "false"}


def pytest_collection_modifyitems(items):
    for item in items:
        if "clients" in item.fixturenames:  # The installation is not held to a test's time limit.
            item.add_marker(pytest.mark.timeout(func_only=True))


@pytest.fixture(scope="session")
def clients():
    """The folder with the tools' commands. Made when missing, or when the pins have changed."""
    ENVIRONMENT.mkdir(exist_ok=True)
    with (ENVIRONMENT / "installed.txt").open("a+") as installed:
        fcntl.flock(installed, fcntl.LOCK_EX)
        installed.seek(0)
        if installed.read() != REQUIREMENTS.read_text():
            subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True, timeout=120)
            pip = ENVIRONMENT / "bin" / "pip", "install", "--quiet", "--requirement", REQUIREMENTS
            subprocess.run(pip, check=True, timeout=900)
            installed.truncate(0)
            installed.write(REQUIREMENTS.read_text())
    return ENVIRONMENT / "bin"


@pytest.fixture
def client_env(clients):
    """Variables for `Cluster.run`: the tools and their Python first on PATH, and no telemetry."""
    path = f"{clients}:{BIN}:/usr/local/bin:/usr/bin:/bin"
    return {"PATH": path, "LOGNAME": getpass.getuser(), **NO_TELEMETRY}
