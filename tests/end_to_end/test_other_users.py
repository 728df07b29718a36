"""A second Unix account, made for these tests, with tcsh as its login shell."""

import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path
from secrets import token_hex

import pytest

from tests.support.cluster import Cluster
from tests.support.installing import install
from tests.support.leftovers import assert_none_left
from tests.support.needs import need, need_root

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
def public():
    """A folder that every user can enter, unlike pytest's own."""
    need_root("make a second user")
    with tempfile.TemporaryDirectory(prefix="qdeck-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)
        assert_none_left(name)


@pytest.fixture(scope="module")
def guest(public, wheel):
    """Runs commands as the other user. Their cluster is the default one, in their home folder."""
    tcsh = need(shutil.which("tcsh"), "tcsh")
    python = need(shutil.which("python3", path="/usr/bin"), "python3")  # Readable by everyone.
    commands, name = install(wheel, public / "venv", python), f"qdeck-{token_hex(4)}"
    guest = Cluster(public / "guest", settings=None)
    account = "--no-create-home", "--no-log-init", "--home-dir", guest.user_home, "--shell", tcsh
    subprocess.run(["/usr/sbin/useradd", *account, name], check=True)
    try:
        subprocess.run(["chown", "-R", f"{name}:", public / "guest"], check=True)
        guest.account = pwd.getpwnam(name)
        guest.env["PATH"] = f"{commands}:/usr/bin:/bin"
        del guest.env["QDECK_HOME"]
        yield guest
        guest.down()
    finally:
        subprocess.run(["/usr/sbin/userdel", "--force", name], check=True)


@pytest.fixture
def ours(public):
    """Our cluster, in a folder that anybody could read before `qdeck up`, with a secret job."""
    cluster = Cluster(public / token_hex(4))
    for folder in cluster.home.parent, cluster.home, cluster.work:
        folder.chmod(0o755)
    try:
        cluster.up().wait_for(cluster.qsub("-o", "out", script="echo a secret\n"))
        cluster.qsub("-h")
        yield cluster
    finally:
        cluster.down()


def test_an_ordinary_tcsh_user_runs_a_bash_script_with_no_settings(guest):
    (guest.user_home / ".login").write_text("setenv FROM_PROFILE yes\n")
    (guest.user_home / ".login").chmod(0o644)
    guest.ok("qdeck", "up")
    script = '#!/bin/bash\nwords=(one two)\necho "${words[1]} $FROM_PROFILE $(id -un) $PWD"\n'
    job = guest.qsub("-o", "seen", script=script)
    assert guest.wait_for(job)["exit_status"] == "0"
    seen = (guest.work / "seen").read_text().splitlines()[-1]
    assert seen == f"two yes {guest.account.pw_name} {guest.user_home}"
    setup = guest.json("show", job)["runs"][0]["setup"]
    assert (setup["interpreter"], setup["login_shell"]) == ("/bin/bash", guest.account.pw_shell)
    assert setup["interpreter_reason"] == "the script's #! line"


def test_another_user_cannot_use_a_personal_cluster(guest, ours):
    env = {"QDECK_HOME": str(ours.home)}
    for line in (
        *("qsub", "qstat", "qdel all", "qrls 2"),
        *("qdeck jobs", "qdeck show 1", "qdeck run -- true", "qdeck up", "qdeck down --cancel"),
    ):
        assert "another user" in guest.refused(*line.split(), env=env), line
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
