import pytest

from tests.support.cluster import NO_PROFILE, Cluster
from tests.support.installing import build_wheel

SETTINGS = f"""{NO_PROFILE}
[queues.medium]
login_shell = false

[queues.short]
login_shell = false
priority = 100
default = {{ walltime = "10:00", mem = "1gb" }}
max = {{ walltime = "1:00:00", cores = 8 }}

[nodes.n4]
features = ["fast"]
"""


@pytest.fixture(scope="session")
def five_nodes(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("site"), SETTINGS)
    try:
        yield cluster.up(nodes=5, cores=8, memory="7300mb")
    finally:
        cluster.down()


@pytest.fixture
def site(five_nodes, tmp_path):
    """Five idle nodes of 8 cores and 7300mb, shared between tests; the folder is the test's own."""
    five_nodes.work = tmp_path
    yield five_nodes
    five_nodes.run("qdel", "all")
    five_nodes.wait_until_idle()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))
