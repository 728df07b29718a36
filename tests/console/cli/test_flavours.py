import shutil
import subprocess
import sys

import pytest

from qdeck_console.cli.flavours import GRID_ENGINE_COMMANDS, write_commands
from qdeck_daemon.dialects.gridengine.flavour import COMMANDS
from qdeck_daemon.dialects.gridengine.usage import USAGE
from tests.support.cluster import BIN, Cluster
from tests.support.needs import need


@pytest.fixture
def user(tmp_path):
    """No cluster is started."""
    return Cluster(tmp_path / "it's a $home")


def test_every_command_has_a_script_and_a_usage():
    assert set(GRID_ENGINE_COMMANDS) == COMMANDS.keys() == USAGE.keys()


@pytest.mark.parametrize("shell, apply", [("sh", 'eval "$({})"'), ("tcsh", 'eval "`{}`"')])
def test_a_shell_switches_there_and_back(user, shell, apply):
    program = need(shutil.which(shell), shell)
    there, back = (apply.format(f"qdeck env {flavour}") for flavour in ("gridengine", "pbs"))
    show = "printenv PATH; sh -c 'echo ${SGE_ROOT-unset}'"
    lines = user.ok(program, "-c", "\n".join([there, there, show, back, show])).splitlines()
    root = lines[1]
    assert root.startswith(str(user.user_home))
    assert lines == [f"{root}/bin:{user.env['PATH']}", root, user.env["PATH"], "unset"]


def test_old_scripts_can_read_the_settings_file(user):
    user.ok("qdeck", "env", "gridengine", "--folder", "sge")
    found = user.ok("sh", "-c", ". sge/default/common/settings.sh; command -v qacct")
    assert found == f"{user.work}/sge/bin/qacct\n"


def test_another_installation_is_never_overwritten(user):
    (user.work / "bin").mkdir()
    assert "holds other files" in user.refused("qdeck", "env", "gridengine", "--folder", ".")
    assert not list((user.work / "bin").iterdir())


def test_the_commands_start_from_a_python_with_a_space_in_its_path(cluster, tmp_path, monkeypatch):
    (tmp_path / "my venv").symlink_to(BIN.parent)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "my venv/bin/python"))
    write_commands(tmp_path / "sge")
    shown = subprocess.check_output([tmp_path / "sge/bin/qconf", "-sql"], env=cluster.env)
    assert shown == b"batch\n"
