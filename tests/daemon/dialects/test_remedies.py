"""The commands that `qdeck why` offers, pasted into a shell of either flavour."""

import pytest

from tests.support.cluster import NO_PROFILE, Cluster, wait_until
from tests.support.gridengine import switch_to_gridengine


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    shared = Cluster(tmp_path_factory.mktemp("remedies"), NO_PROFILE).up()
    yield shared
    shared.down()


@pytest.fixture(params=["pbs", "gridengine"])
def shell(cluster, request):
    before = cluster.env
    yield switch_to_gridengine(cluster) if request.param == "gridengine" else cluster
    cluster.env = before
    cluster.ok("qdel", "all")
    cluster.wait_until_idle()


def run(shell, *options):
    return shell.ok("qdeck", "run", *options, "--", "sleep", "300").strip().removesuffix("[]")


def paste_remedy(shell, job, words):
    [remedy] = [each for each in shell.json("why", job)["remedies"] if words in each["text"]]
    shell.ok("sh", "-c", remedy["command"])


def row(shell, job):
    return shell.json("show", job)["row"]


def test_sharing_nodes(shell):
    run(shell)
    job = run(shell, "--exclusive")
    paste_remedy(shell, job, "shares with other jobs")
    wait_until(lambda: row(shell, job)["state"] == "running")


def test_sharing_nodes_for_a_short_time(shell):
    run(shell, "--cores", "2", "--walltime", "1h")
    run(shell, "--cores", "4", "--walltime", "1m", "--priority", "1000")
    job = run(shell, "--exclusive", "--walltime", "9h")
    paste_remedy(shell, job, "shares with other jobs")
    wait_until(lambda: row(shell, job)["state"] == "running")


def test_a_higher_limit_on_an_array(shell):
    job = run(shell, "--array", "1-3", "--throttle", "1")
    paste_remedy(shell, job, "limit of 2")
    wait_until(lambda: row(shell, job)["tasks"]["running"] == 2)


def test_no_start_time(shell):
    job = run(shell, "--start", "2099-01-01T00:00")
    paste_remedy(shell, job, "without its start time")
    wait_until(lambda: row(shell, job)["state"] == "running")
