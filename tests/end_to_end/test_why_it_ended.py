"""Real jobs fail in the usual ways; each suggested fix is applied and must work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.needs import need

ADD_THIS = "above its first command:  "


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("ended")).up()
    yield started
    started.down()


def why(cluster, job):
    cluster.wait_for(job)
    return cluster.json("why", job)


def codes(explanation):
    return [reason["code"] for reason in explanation["reasons"]]


def submit(cluster, body, prelude=":", shell="/bin/bash"):
    """Submit from a shell in which `prelude` has been typed."""
    (cluster.work / "job.sh").write_text(f"#!{shell}\n{body}\n")
    return cluster.ok("bash", "-ec", f"{prelude}\nqsub job.sh").strip()


def assert_fixable(cluster, body, code, prelude=":", shell="/bin/bash"):
    explanation = why(cluster, submit(cluster, body, prelude, shell))
    assert code in codes(explanation)[1:], explanation
    add, *others = explanation["remedies"]
    for remedy in others:
        again = cluster.ok("bash", "-ec", f"{prelude}\n{remedy['command']}").strip()
        assert codes(why(cluster, again)) == ["success"]
    line = add["text"].partition(ADD_THIS)[2]
    assert codes(why(cluster, submit(cluster, f"{line}\n{body}", prelude, shell))) == ["success"]


def install_tool(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mytool").write_text("#!/bin/sh\necho hello\n")
    (folder / "mytool").chmod(0o755)


def test_three_kinds_of_status_137_are_told_apart(cluster):
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * 2**30; time.sleep(600)'\n"
    slow = cluster.qsub("-l", "walltime=0:00:01", "-N", "slow", script="echo early\nsleep 600\n")
    big = cluster.qsub("-N", "big", script=f"#PBS -l mem=100mb\n{hog}")
    own = cluster.qsub(script="exit 137\n")
    reasons = [why(cluster, job)["reasons"][0] for job in (slow, big, own)]
    assert [reason["code"] for reason in reasons] == ["walltime", "memory_limit", "exit_code"]
    assert "1 second (walltime=0:00:01, command line), and it had run for" in reasons[0]["text"]
    assert "100 MiB (mem=100mb, script line 1)" in reasons[1]["text"]
    assert next(cluster.work.glob("slow.o*")).read_text() == "early\n"
    for name, limit in ("slow", "1 second"), ("big", "100 MiB"):
        assert limit in next(cluster.work.glob(f"{name}.e*")).read_text().splitlines()[-1]


def test_the_retry_command_gives_more_time(cluster):
    job = cluster.qsub("-l", "walltime=1", script=cluster.gated("slow-gate"))
    command = why(cluster, job)["remedies"][0]["command"]
    cluster.open_gate("slow-gate")
    again = cluster.ok("sh", "-c", command).split()[0]
    assert cluster.wait_for(again)["Resource_List.walltime"] == "00:01:00"
    assert codes(why(cluster, again)) == ["success"]


def test_a_missing_output_folder_is_named_at_submission_or_at_launch(cluster):
    script = "#PBS -o logs/run.out\ntrue\n"
    refused = cluster.run("qsub", stdin=script)
    assert refused.returncode and "logs" in refused.stderr
    (cluster.work / "logs").mkdir()
    job = cluster.qsub("-h", script=script)
    (cluster.work / "logs").rmdir()
    cluster.ok("qrls", job)
    reason = why(cluster, job)["reasons"][0]
    assert reason["code"] == "launch_failed"
    assert "logs/run.out: No such file or directory" in reason["text"]


def test_an_array_s_failures_are_grouped(cluster):
    job = cluster.qsub("-t", "1-4", script="[ $PBS_ARRAYID -lt 3 ] || { echo bad >&2; exit 3; }\n")
    explanation = why(cluster, job)
    assert explanation["summary"].endswith("2 of 4 tasks failed.")
    assert explanation["reasons"][1]["text"] == "2 tasks (3-4): exit code 3. Last error line: bad"
    assert "failed with exit code 3" in cluster.ok(
        "sh", "-c", explanation["remedies"][0]["command"]
    )


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh"])
def test_a_folder_that_only_the_submitter_s_path_has(cluster, tmp_path, shell):
    install_tool(tmp_path / "my tools")
    prelude = f"PATH='{tmp_path}/my tools':$PATH"
    assert_fixable(cluster, "mytool", "path_differs", prelude, need(shutil.which(shell), shell))


@pytest.mark.parametrize("body", ["cat input.txt", "python read.py"])
def test_a_relative_path(cluster, body):
    for name in "input.txt", "read.py":
        (cluster.work / name).touch()
    assert_fixable(cluster, body.replace("python", sys.executable), "wrong_folder")


@pytest.mark.parametrize("body", ["mytool || exit 3", "python3 -c 'import mine'"])
def test_a_virtual_environment(cluster, tmp_path, body):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    install_tool(tmp_path / "bin")
    (next(tmp_path.glob("lib/*/site-packages")) / "mine.py").touch()
    assert_fixable(cluster, body, "environment_differs", f". {tmp_path}/bin/activate")


@pytest.mark.parametrize(
    ("body", "code"),
    [("mytool", "environment_differs"), ("module load {}/mine/1.0\nmytool", "module_not_set_up")],
)
@pytest.mark.parametrize("shell", ["bash", "tcsh"])
def test_environment_modules(cluster, tmp_path, body, code, shell):
    init = need(next(Path("/usr/share").glob("[mM]odules/init/bash"), None), "environment-modules")
    install_tool(tmp_path / "bin")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/1.0").write_text(f"#%Module\nprepend-path PATH {tmp_path}/bin\n")
    prelude = f". {init}; module load {tmp_path}/mine/1.0"
    assert_fixable(cluster, body.format(tmp_path), code, prelude, need(shutil.which(shell), shell))


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("mytool", "environment_differs"),
        ("conda activate {env}\nmytool", "conda_not_set_up"),
        ("PATH={bin}:$PATH\nconda activate {env}\nmytool", "conda_not_set_up"),
    ],
)
def test_conda(cluster, tmp_path, body, code):
    conda = need(os.environ.get("QDECK_TEST_CONDA") or shutil.which("conda"), "conda")
    cluster.ok(conda, "create", "--yes", "--offline", "--prefix", tmp_path / "env")
    install_tool(tmp_path / "env/bin")
    prelude = f'eval "$({conda} shell.bash hook)"; conda activate {tmp_path}/env'
    assert_fixable(
        cluster, body.format(env=tmp_path / "env", bin=Path(conda).parent), code, prelude
    )


def test_diff_finds_what_made_the_difference(cluster, tmp_path):
    install_tool(tmp_path)
    mine = {"PATH": f"{tmp_path}:{cluster.env['PATH']}"}
    good = cluster.qsub("-v", "PATH", script="mytool\n", env=mine)
    bad = cluster.qsub("-v", "PATH", script="mytool\n")
    for job in good, bad:
        cluster.wait_for(job)
    first, last = cluster.json("diff", good, bad)["differences"]
    assert first["name"] == "PATH" and tmp_path.name in first["remark"]
    assert (last["left"], last["right"]) == ("exit code 0", "command not found")
