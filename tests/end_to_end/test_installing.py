"""qdeck works outside the checkout, however it was installed."""

from zipfile import ZipFile

import pytest

from tests.support.cluster import Cluster
from tests.support.installing import ROOT, install
from tests.support.needs import need

pytestmark = pytest.mark.timeout(600)  # pip may have to download the dependencies.


@pytest.fixture
def git_url():
    need((ROOT / ".git").exists(), "the git repository")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installed_copy_runs_jobs_and_the_demo(request, tmp_path, source):
    commands = install(request.getfixturevalue(source), tmp_path / "venv")
    cluster = Cluster(tmp_path, settings=None)
    cluster.env |= {"PATH": f"{commands}:/usr/bin:/bin", "TMPDIR": str(tmp_path)}
    where = cluster.ok("python", "-c", "import qdeck_console.tui.app as app; print(app.__file__)")
    assert where.startswith(str(tmp_path / "venv"))
    assert (commands / "qsub").read_text().count(str(commands / "python")) == 1
    try:
        cluster.ok("qdeck", "up")
        cluster.wait_for(job := cluster.qsub(script="echo hello\n"))
        assert cluster.ok("qdeck", "logs", job).endswith("hello\n")
    finally:
        cluster.down()
    tour = cluster.ok("qdeck", "demo")
    assert "waiting for memory" in tour and "qdeck run -- " in tour


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    packed = set(ZipFile(wheel).namelist())
    for package in ROOT.glob("*/qdeck_*"):
        for path in package.rglob("*.*"):
            if "__pycache__" not in path.parts:
                assert str(path.relative_to(package.parent)) in packed
