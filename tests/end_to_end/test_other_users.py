"""A second Unix account, made for these tests, with tcsh as its login shell."""

import json
import shutil

import pytest

from tests.support.cluster import Cluster
from tests.support.leftovers import assert_none_left
from tests.support.needs import need
from tests.support.public_install import public_folder
from tests.support.users import Login, unix_user

pytestmark = pytest.mark.timeout(600)  # pip may have to download the dependencies.

# Skips the client's own checks, so that only the server can turn it away.
KNOCK = """
import contextlib, socket, sys
from qdeck_protocol.wire import VERSION, Hello, frame
connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
with contextlib.suppress(BrokenPipeError):
    connection.sendall(frame(Hello(VERSION, sys.argv[2])))
print(connection.recv(4096))
"""


@pytest.fixture(scope="module")
def guest():
    """The other user. Their cluster is the default one, in their home folder."""
    with unix_user("guest", shell=need(shutil.which("tcsh"), "tcsh")) as user:
        yield (login := Login(user))
        login.ok("qdeck", "down", "--cancel")
        assert_none_left(user.home)


@pytest.fixture
def ours():
    """Our cluster, in a folder that anybody could read before `qdeck up`, with a secret job."""
    cluster = Cluster(public_folder())
    for folder in cluster.home, cluster.work:
        folder.chmod(0o755)
    try:
        cluster.up().wait_for(cluster.qsub("-o", "out", script="echo a secret\n"))
        cluster.qsub("-h")
        yield cluster
    finally:
        cluster.down()


def test_an_ordinary_tcsh_user_runs_a_bash_script_with_no_settings(guest):
    guest.ok("sh", "-c", "echo setenv FROM_PROFILE yes >.login")
    guest.ok("qdeck", "up")
    script = '#!/bin/bash\nwords=(one two)\necho "${words[1]} $FROM_PROFILE $(id -un) $PWD"\n'
    guest.ok("qdeck", "wait", job := guest.ok("qsub", stdin=script).strip())
    seen = guest.ok("qdeck", "logs", job).splitlines()[-1]
    assert seen == f"two yes {guest.user.name} {guest.user.home}"
    setup = json.loads(guest.ok("qdeck", "show", job, "--json"))["runs"][0]["setup"]
    assert (setup["interpreter"], setup["login_shell"]) == ("/bin/bash", shutil.which("tcsh"))
    assert setup["interpreter_reason"] == "the script's #! line"


def test_another_user_cannot_use_a_personal_cluster(guest, ours):
    env = {"QDECK_HOME": str(ours.home)}
    for line in (
        *("qsub", "qstat", "qdel all", "qrls 2"),
        *("qdeck jobs", "qdeck show 1", "qdeck run -- true", "qdeck up", "qdeck down --cancel"),
    ):
        assert "another user" in guest.refused(*line.split(), stdin="true", env=env), line
    assert [row["state"] for row in ours.json("jobs")] == ["done", "held"]


def test_another_user_cannot_read_its_files_or_its_jobs_output(guest, ours):
    files = [path for path in ours.home.rglob("*") if path.is_file()]
    assert any(b"a secret" in path.read_bytes() for path in files)
    for path in *files, ours.work / "out":
        assert "Permission denied" in guest.refused("cat", path)


@pytest.mark.parametrize("role", ["user", "agent", "relay"])
def test_the_server_turns_them_away_even_if_its_folder_is_opened(guest, ours, role):
    ours.home.chmod(0o755)
    (ours.home / "socket").chmod(0o777)
    assert "personal cluster" in guest.ok("python", "-c", KNOCK, ours.home / "socket", role)
