import pytest

from tests.support.machine import booted_machine


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    with booted_machine(tmp_path_factory.mktemp("machine")) as machine:
        yield machine
