"""The cluster's folder is full, deep, oddly named, or holds what the server cannot read."""

import errno
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from qdeck_protocol.home import STORE_FILE
from tests.support.cluster import NO_PROFILE, Cluster, kill_and_wait, wait_until
from tests.support.needs import need_root


@pytest.fixture
def on_small_disk(tmp_path):
    need_root("mount a small file system")
    cluster = Cluster(tmp_path)
    mount = "mount", "-t", "tmpfs", "-o", "size=24m,mode=0700", "tmpfs", cluster.home
    subprocess.run(mount, check=True)
    try:
        (cluster.home / "qdeck.toml").write_text(NO_PROFILE)
        yield cluster.up()
    finally:
        (cluster.home / "filler").unlink(missing_ok=True)
        try:
            cluster.down()
        finally:
            subprocess.run(["umount", "--lazy", cluster.home], check=True)


def fill(folder):
    with open(folder / "filler", "wb", buffering=0) as filler, pytest.raises(OSError) as stop:
        while True:
            filler.write(bytes(4096))
    assert stop.value.errno == errno.ENOSPC


def test_a_full_disk_refuses_clearly_and_loses_nothing(on_small_disk):
    cluster = on_small_disk
    mark = f"echo $PBS_JOBID >>{cluster.work}/marks\n"
    running = cluster.qsub(script=mark + cluster.gated(then=f"touch {cluster.work}/over; exit 7"))
    child = cluster.qsub("-W", f"depend=afterany:{running}", script=mark)
    wait_until((cluster.work / "marks").exists)
    fill(cluster.home)

    assert "no job is taken" in cluster.refused("qsub", stdin=mark)
    refusal = cluster.refused("qdel", child)
    assert "disk is full" in refusal and "nothing was changed" in refusal
    assert cluster.states(running, child) == "RH"
    cluster.open_gate()
    wait_until((cluster.work / "over").exists)
    assert "no job is taken" in cluster.refused("qsub", stdin=mark)

    (cluster.home / "filler").unlink()
    later = cluster.qsub("-W", f"depend=afterok:{child}", script=mark)
    assert [cluster.wait_for(job)["exit_status"] for job in (running, later)] == ["7", "0"]
    assert (cluster.work / "marks").read_text().split() == [running, child, later]
    assert len(cluster.json("jobs")) == 3


def test_a_crash_on_a_full_disk_loses_nothing(on_small_disk):
    cluster = on_small_disk
    began, over = cluster.work / "began", cluster.work / "over"
    running = cluster.qsub(script=f"touch {began}\n" + cluster.gated(then=f"touch {over}; exit 7"))
    held = cluster.qsub("-h")
    wait_until(began.exists)
    status = cluster.json("status")
    fill(cluster.home)
    for pid in status["server"]["pid"], status["nodes"][0]["agent_pid"]:
        kill_and_wait(pid)
    cluster.open_gate()
    wait_until(over.exists)

    attempt = cluster.run("qdeck", "up")
    (cluster.home / "filler").unlink()
    cluster.ok("qdeck", "up")
    assert cluster.wait_for(running)["exit_status"] == "7"
    assert cluster.states(held) == "H"
    assert attempt.returncode == 0 or "space" in attempt.stderr, attempt.stderr
    assert "Traceback" not in attempt.stderr


def make_newer(store):
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 999")


def damage(store):
    store.write_bytes(b"Not a database. " * 1000)


@pytest.mark.parametrize(
    ("spoil", "words"), [(make_newer, "written by a newer qdeck"), (damage, "cannot be opened")]
)
def test_a_store_that_cannot_be_read_is_refused_and_left_untouched(cluster, spoil, words):
    job, store = cluster.qsub("-h"), cluster.home / STORE_FILE
    cluster.ok("qdeck", "down")
    good = store.read_bytes()
    spoil(store)
    spoiled = store.read_bytes()
    assert words in cluster.refused("qdeck", "up")
    assert store.read_bytes() == spoiled
    store.write_bytes(good)
    cluster.ok("qdeck", "up")
    assert cluster.states(job) == "H"


def test_a_mistake_in_the_settings_is_named_and_costs_no_job(cluster):
    job = cluster.qsub("-h")
    cluster.ok("qdeck", "down")
    (cluster.home / "qdeck.toml").write_text(f"{NO_PROFILE}max = {{ walltime = 48:00:00 }}\n")
    refusal = cluster.refused("qdeck", "up")
    assert "line 4" in refusal
    corrected = refusal.partition("Corrected:")[2].strip()
    (cluster.home / "qdeck.toml").write_text(f"{NO_PROFILE}{corrected}\n")
    cluster.ok("qdeck", "up")
    assert cluster.states(job) == "H"


@pytest.mark.parametrize(
    "name", ["deep" * 50, os.fsdecode(b"caf\xe9 'it''s' $HOME ?#%")], ids=["long", "odd"]
)
def test_the_folder_may_be_too_long_for_a_socket_or_oddly_named(tmp_path, name):
    cluster = Cluster(tmp_path / name)
    try:
        job = cluster.up().qsub("-o", "hosts", script='cat "$PBS_NODEFILE"\n')
        assert cluster.wait_for(job)["exit_status"] == "0"
        assert (cluster.work / "hosts").read_text() == "n1\n"
        assert cluster.ok("qdeck", "logs", job) == "n1\n"
    finally:
        cluster.down()
