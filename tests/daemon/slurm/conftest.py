import pytest

from tests.support.slurm import Slurm, SlurmLogin


@pytest.fixture(scope="session")
def slurm():
    with Slurm(accounting=True) as running:
        yield running


@pytest.fixture(scope="module")
def _login(slurm, tmp_path_factory):
    login = SlurmLogin(slurm, tmp_path_factory.mktemp("slurm")).up()
    yield login
    login.down()


@pytest.fixture
def login(_login):
    """A shell on the login node, with qdeck up and the cluster idle."""
    _login.reset()
    return _login
