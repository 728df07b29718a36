import signal

import pytest
from hypothesis import settings

from tests.support.cluster import NO_PROFILE, Cluster
from tests.support.leftovers import assert_none_left

collect_ignore = ["booted"]  # Too slow for every change: make boot
# Started in the background, we would hand an ignored Ctrl-C on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Slow folders first and quick ones last, so that no worker is left to finish alone."""
    turns = {"clients": 0, "end_to_end": 1, "slurm": 2, "dialects": 4, "reading": 4, "protocol": 4}
    items.sort(key=lambda item: turns.get(item.path.parent.name, 3))


@pytest.fixture(scope="session", autouse=True)
def no_process_is_left(tmp_path_factory):
    """The variable marks whatever a test starts with its folder elsewhere, as the demo has."""
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QDECK_TEST_RUN", f"{folder}/")
        yield
    assert_none_left(folder)


@pytest.fixture
def start_cluster(tmp_path):
    """Start real clusters that are stopped when the test ends."""
    started = []

    def start(nodes=1, cores=4, memory="8gb", settings=NO_PROFILE):
        started.append(Cluster(tmp_path / f"cluster{len(started)}", settings))
        return started[-1].up(nodes, cores, memory)

    yield start
    for cluster in started:
        cluster.down()


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()
