"""Other people's tools, unmodified, in an environment of their own."""

import fcntl
import getpass
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import BIN
from tests.support.needs import need

ENVIRONMENTS = Path(__file__).parents[2] / ".venv-clients"
NO_TELEMETRY = {"NO_ET": "1", "NIPYPE_NO_ET": "1", "PARSL_TRACKING": "false"}


def pytest_collection_modifyitems(items):
    for item in items:
        if "clients" in item.fixturenames:  # The installation is not held to a test's time limit.
            item.add_marker(pytest.mark.timeout(func_only=True))


def installed(list_name, python):
    """The folder with the tools' commands. Made when missing, or when the pins have changed."""
    requirements, folder = Path(__file__).with_name(f"{list_name}.txt"), ENVIRONMENTS / list_name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "installed.txt").open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if record.read() != requirements.read_text():
            subprocess.run([python, "-m", "venv", folder], check=True, timeout=120)
            pip = folder / "bin" / "pip", "install", "--quiet", "--requirement", requirements
            subprocess.run(pip, check=True, timeout=900)
            record.truncate(0)
            record.write(requirements.read_text())
    return folder / "bin"


@pytest.fixture(scope="session")
def clients():
    return installed("requirements", sys.executable)


@pytest.fixture(scope="session")
def parsl():
    """The command that runs a Parsl program, with Parsl's helpers on its PATH."""
    need(any(Path("/usr/lib").glob("python3*/ensurepip")), "python3-venv")
    folder = installed("requirements-parsl", "/usr/bin/python3")
    return "sh", "-c", 'PATH=$0:$PATH exec python "$@"', folder


@pytest.fixture
def client_env(clients):
    """Variables for `Cluster.run`: the tools and their Python first on PATH, and no telemetry."""
    path = f"{clients}:{BIN}:/usr/local/bin:/usr/bin:/bin"
    return {"PATH": path, "LOGNAME": getpass.getuser(), **NO_TELEMETRY}
