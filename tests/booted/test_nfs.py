"""Home folders on the kernel's NFS, with root squashed. Others' processes are hidden, too."""

import pytest

from tests.booted.cluster import Jobs, patiently

_SET_UP = """
install -d -m 700 -o bob -g bob /srv/homes/bob; mkdir -p /nfs
printf '[nfsd]\\ngrace-time=10\\nlease-time=10\\n' >/etc/nfs.conf.d/quick.conf
echo '/srv/homes 127.0.0.1(rw,root_squash,no_subtree_check)' >/etc/exports
systemctl restart nfs-server; mount -t nfs4 127.0.0.1:/srv/homes /nfs
mount -o remount,hidepid=invisible /proc
"""


@pytest.fixture(scope="module", autouse=True)
def exported(machine):
    machine.root.sh(_SET_UP)
    assert "Permission denied" in machine.root.refused("ls", "/nfs/bob")
    yield
    machine.root.sh("umount --lazy /nfs; mount -o remount,hidepid=off /proc")


@pytest.fixture
def shared(machine):
    root = machine.root.with_variables(QDECK_HOME="/var/lib/other")
    root.ok("qdeck", "up", "--shared", "--nodes", 1, "--cores", 4, "--memory", "1gb")
    yield [each.with_variables(QDECK_HOME="/var/lib/other") for each in (machine.bob, machine.ann)]
    root.ok("qdeck", "down", "--cancel")


def test_a_job_runs_and_is_explained_where_root_cannot_look(shared):
    bob, _ = shared
    job = Jobs(bob).submit("#!/usr/bin/python3\nprint('said'); exit('no such sample')")
    assert Jobs(bob).cause(job) == "exit_code"
    assert Jobs(bob).output(job) == "said\n"
    assert "no such sample" in bob.ok("qdeck", "why", job)


def test_a_hung_server_holds_up_only_the_jobs_that_need_it(machine, shared):
    bob, ann = shared
    root = machine.root.with_variables(QDECK_HOME="/var/lib/other")
    stuck = Jobs(bob).submit("true", "-h")
    root.ok("systemctl", "stop", "nfs-server")
    try:
        root.ok("qrls", stuck)
        assert Jobs(ann).cause(Jobs(ann).submit("true")) == "success"
        assert "Is its mount hung?" in root.refused("qdeck", "doctor", "--user", "bob")
        root.ok("qdel", stuck)
        assert Jobs(root).cause(stuck) == "cancelled"
    finally:
        root.ok("systemctl", "start", "nfs-server")
    assert Jobs(bob).cause(Jobs(bob).submit("true")) == "success"


def test_a_personal_cluster_keeps_its_store_there(machine):
    bob = machine.bob.with_variables(QDECK_HOME="/nfs/bob/own")
    bob.ok("qdeck", "up", "--nodes", 1, "--cores", 4, "--memory", "1gb")

    def crash():
        bob.ok("pkill", "-KILL", "--full", r"qdeck_daemon\.(server|agent) ")
        patiently(lambda: bob.run("qstat").returncode)
        bob.ok("qdeck", "up")

    assert Jobs(bob).survives(crash)
    bob.ok("qdeck", "down")
