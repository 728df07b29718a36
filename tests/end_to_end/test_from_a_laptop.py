"""`qdeck --host`, through a real sshd and a jump host. The laptop cannot see the home folder."""

import json
import os
import subprocess

import pytest

from tests.support.hosts import rack_of
from tests.support.public_install import public_folder
from tests.support.users import unix_user


@pytest.fixture(scope="module")
def rack():
    with unix_user("ann") as ann, rack_of("laptop", "jump", "head") as rack:
        rack.ann, rack.me = ann, ann._replace(home=public_folder())
        os.chown(rack.me.home, ann.uid, ann.gid)
        rack.give_keys(rack.me)
        (rack.me.home / ".ssh/config").write_text("Host work\n HostName head\n ProxyJump jump\n")
        rack["laptop"].ok("mount", "-t", "tmpfs", "tmpfs", ann.home)
        rack["laptop"].ok("ip", "route", "add", "unreachable", rack["head"].address)
        (ann.home / ".profile").write_text("echo Welcome; export WHERE=there\n")
        rack["head"].login(ann).ok("qdeck", "up")
        try:
            yield rack
        finally:
            rack["head"].login(ann).ok("qdeck", "down", "--cancel")


@pytest.fixture
def laptop(rack):
    return rack["laptop"].login(rack.me, {"QDECK_HOST": "work", "WHERE": "here"})


def test_status_is_the_head_nodes(rack):
    said = rack["laptop"].login(rack.me).ok("qdeck", "--host", "work", "status", "--json")
    server = json.loads(said)["server"]
    assert server["name"] == "head"
    assert server["home"].startswith(str(rack.ann.home))


def test_a_command_runs_in_the_home_folder_and_environment_there(rack, laptop):
    job = laptop.ok("qdeck", "run", "--", "echo $PWD $WHERE; hostname").strip()
    assert laptop.ok("qdeck", "logs", "-f", job).split() == [str(rack.ann.home), "there", "head"]


def test_a_script_is_sent_and_its_paths_are_checked_there(rack, laptop):
    (rack.me.home / "job.pbs").write_text("#PBS -o logs/out\nseq 200000\n")
    (rack.me.home / "logs").mkdir()
    assert f"{rack.ann.home}/logs" in laptop.refused("qdeck", "submit", "job.pbs")
    rack["head"].login(rack.ann).ok("mkdir", "logs")
    job = laptop.ok("qdeck", "submit", "job.pbs").strip()
    assert laptop.ok("qdeck", "logs", "-f", job).split()[-200000:] == [*map(str, range(1, 200001))]


def test_a_sweep_makes_its_folder_for_logs_there(rack, laptop):
    job = laptop.ok("qdeck", "run", "--each", "-", "--", "echo", stdin="a\nb\n").strip()
    laptop.ok("qdeck", "wait", job)
    assert len(list((rack.ann.home / "echo-logs").iterdir())) == 4


def test_following_output_goes_on_through_a_restart_of_the_server(rack, laptop):
    script = "echo one; until [ -e gate ]; do sleep 0.05; done; echo two"
    job = laptop.ok("qdeck", "run", "--", script).strip()
    words = laptop.words("qdeck", "logs", "-f", job)
    with subprocess.Popen(words, env=laptop.env, stdout=subprocess.PIPE, text=True) as following:
        try:
            assert following.stdout.readline() == "one\n"
            rack["head"].login(rack.ann).ok("qdeck", "restart")
        finally:
            (rack.ann.home / "gate").touch()
        assert following.stdout.read() == "two\n"
    assert following.returncode == 0


def test_the_ssh_agents_key_is_used(rack, laptop):
    folder = rack.me.home / ".ssh"
    (folder / "id_ed25519").rename(folder / "elsewhere")
    try:
        assert "did not let you in" in laptop.refused("qdeck", "jobs")
        laptop.ok("ssh-agent", "sh", "-ec", "ssh-add .ssh/elsewhere; qdeck jobs")
    finally:
        (folder / "elsewhere").rename(folder / "id_ed25519")


def test_a_host_is_refused_when_no_hosts_are_known(rack, laptop):
    folder = rack.me.home / ".ssh"
    (folder / "known_hosts").rename(folder / "aside")
    try:
        assert "host key is not known" in laptop.refused("qdeck", "jobs")
    finally:
        (folder / "aside").rename(folder / "known_hosts")


def test_what_cannot_work_from_afar_says_so(laptop):
    assert "no qdeck cluster" in laptop.refused("qdeck", "--host", "jump", "jobs")
    assert "Log in to work" in laptop.refused("qdeck", "down")
    assert "is not a host" in laptop.refused("qdeck", "--host=-oProxyCommand=x", "jobs")
