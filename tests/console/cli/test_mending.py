import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "console" / "scripts" / "qstat"


def test_a_command_starts_from_a_folder_whose_name_has_a_space(tmp_path):
    """The environment is laid out as pip leaves it, and borrows the packages of this one."""
    root = tmp_path / "ann's tools"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    (packages,) = root.glob("lib/*/site-packages")
    borrowed = sysconfig.get_path("purelib")
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({borrowed!r})\n")
    (packages / "qdeck-0.dist-info").mkdir()
    (packages / "qdeck-0.dist-info" / "METADATA").write_text("Name: qdeck\nVersion: 0\n")
    (packages / "qdeck-0.dist-info" / "RECORD").write_text("../../../bin/qstat,,\n")
    python, qstat = root / "bin" / "python", root / "bin" / "qstat"
    qstat.write_text(f"#!{python}\n" + SCRIPT.read_text().partition("\n")[2])
    qstat.chmod(0o755)
    with pytest.raises(FileNotFoundError):
        subprocess.run([qstat])

    mend = "from qdeck_console.cli.mending import mend_scripts; mend_scripts(); mend_scripts()"
    subprocess.run([python, "-c", mend], check=True, cwd=tmp_path)
    env = {"QDECK_HOME": str(tmp_path), "PATH": str(root / "bin")}
    done = subprocess.run([qstat], env=env, capture_output=True, text=True)
    assert done.stderr.startswith("qstat: There is no qdeck cluster")
    assert qstat.read_text().count("exec") == 1
