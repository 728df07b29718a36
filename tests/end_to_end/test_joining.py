"""A head node and a rack, on hosts made of namespaces."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from qdeck_protocol.joining import DEFAULT_PORT
from tests.support.cluster import is_alive, wait_until
from tests.support.hosts import rack_of
from tests.support.needs import need
from tests.support.shared import QUIET, row_of, wait_for
from tests.support.users import unix_users

HOME = "/var/lib/qdeck"


@pytest.fixture(scope="module")
def rack():
    with unix_users("ann", "bob") as users, rack_of("head", "n1", "n2", "spare") as rack:
        head, (rack.ann, rack.bob) = rack["head"], users
        head.path(HOME).mkdir()
        head.path(f"{HOME}/qdeck.toml").write_text(QUIET)
        head.ok("qdeck", "up", "--shared", "--nodes", 0)
        rack.ports_at_first = head.listening_ports()
        head.ok("qdeck", "node", "add", "root@n[1-2]", "--cores", 2)
        try:
            yield rack
        finally:
            head.ok("qdeck", "down", "--cancel")


@pytest.fixture
def ann(rack):
    return rack["head"].login(rack.ann)


@pytest.fixture
def spare(rack):
    yield rack["spare"]
    rack["head"].run("qdeck", "node", "remove", "spare")
    rack["head"].ok("qdeck", "node", "invite", "--withdraw")
    rack["spare"].ok("qdeck", "down", "--cancel")
    rack["spare"].ok("rm", "-rf", HOME)


def states(rack):
    nodes = json.loads(rack["head"].ok("qdeck", "status", "--json"))["nodes"]
    return {node["name"]: node["state"] for node in nodes}


def invitation(rack, *options):
    return rack["head"].ok("qdeck", "node", "invite", *options).strip()


def output_of(login, script, *options):
    job = login.ok("qsub", "-j", "oe", *options, stdin=script).strip()
    wait_for(login, job, "done", "failed")
    return login.ok("qdeck", "logs", job)


def started(login, node, name):
    """A job that runs until the file `name` exists, and notes each start in `name`.log."""
    script = f"hostname >>{name}.log; until [ -e {name} ]; do sleep 0.05; done\n"
    job = login.ok("qsub", "-l", f"nodes={node}", stdin=script).strip()
    wait_until((login.user.home / f"{name}.log").exists)
    return job


def finish(login, job, name):
    (login.user.home / name).touch()
    assert wait_for(login, job, "done", "failed")["state"] == "done"
    return (login.user.home / f"{name}.log").read_text().split()


def as_member(host, body):
    prelude = (
        "import asyncio\n"
        "from qdeck_protocol import agents, joining, runs\n"
        "from qdeck_protocol.refusal import Refusal\n"
        f"member = joining.read_membership('{HOME}')\n"
    )
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return host.run("python", "-c", f"{prelude}async def main():\n{lines}asyncio.run(main())")


def test_only_the_head_opens_a_port_and_only_once_nodes_are_added(rack):
    assert rack.ports_at_first == {22}
    assert rack["head"].listening_ports() == {22, DEFAULT_PORT}
    assert rack["n1"].listening_ports() == {22}
    assert states(rack) == {"n1": "up", "n2": "up"}


def test_jobs_run_on_the_nodes_as_their_owner(rack, ann):
    assert output_of(ann, "hostname; id -un\n", "-l", "nodes=n2").split() == ["n2", rack.ann.name]


def test_a_node_can_be_taken_down_once_its_jobs_have_ended(rack, ann):
    job = started(ann, "n2", "busy")
    assert "only the head can stop them" in rack["n2"].refused("qdeck", "down")
    finish(ann, job, "busy")
    rack["n2"].ok("qdeck", "down")
    wait_until(lambda: states(rack)["n2"] == "down")
    rack["n2"].ok("qdeck", "up")
    wait_until(lambda: states(rack)["n2"] == "up")


def test_a_job_can_submit_and_reach_its_other_nodes(ann):
    script = "pbsdsh hostname | sort; echo true | qsub -h -N inner\n"
    *hosts, inner = output_of(ann, script, "-l", "nodes=2").split()
    assert hosts == ["n1", "n2"]
    assert row_of(ann, inner)["owner"] == ann.user.name


def test_a_compute_node_vouches_only_for_users_with_a_job_on_it(rack, ann):
    job = started(ann, "n1", "vouch")
    assert job.split(".")[0] in rack["n1"].login(rack.ann).ok("qstat")
    for login in rack["n1"].login(rack.bob), rack["n2"].login(rack.ann), rack["n1"].login():
        assert "has none" in login.refused("qstat")
    finish(ann, job, "vouch")
    assert "has none" in rack["n1"].login(rack.ann).refused("qstat")


def test_a_compute_node_never_speaks_for_an_administrator(rack):
    root = rack["head"].login()
    job = started(root, "n1", "admin")
    status = json.loads(rack["n1"].ok("qdeck", "status", "--json"))
    assert not status["server"]["administrator"]
    assert "can only look" in rack["n1"].refused("qsub", stdin="true\n")
    assert "can only look" in rack["n1"].refused("qdeck", "node", "drain", "n2")
    finish(root, job, "admin")


def test_the_heads_own_nodes_cannot_take_a_members_name(rack):
    assert "already serves as n1" in rack["head"].refused("qdeck", "up", "--nodes", 1)
    rack["head"].ok("qdeck", "up")
    assert states(rack) == {"n1": "up", "n2": "up"}


def test_an_agent_can_join_only_under_its_own_name(rack):
    done = as_member(
        rack["n1"],
        'channel = await joining.call_server(member, "agent")\n'
        'channel.send(agents.Join("n2", 99, 1, runs.Machine(), 1, "other"))\n'
        "print(await channel.receive(agents.Order))",
    )
    assert "no right to serve as n2" in done.stdout
    assert states(rack) == {"n1": "up", "n2": "up"}


@pytest.mark.parametrize(
    ("change", "words"),
    [("secret = '0' * 32", "not a member"), ("fingerprint = '0' * 64", "another certificate")],
)
def test_a_wrong_secret_or_certificate_ends_the_connection(rack, change, words):
    done = as_member(rack["n1"], f'member.{change}\nawait joining.call_server(member, "member")')
    assert words in done.stderr


def test_adding_a_node_again_keeps_its_size(rack):
    rack["head"].ok("qdeck", "node", "add", "root@n1", "--memory", "3gb")
    rack["head"].ok("qdeck", "node", "add", "root@n1")
    node = json.loads(rack["head"].ok("qdeck", "status", "--json"))["nodes"][0]
    assert (node["name"], node["cores"], node["memory"]) == ("n1", 2, 3 * 2**30)


def test_a_pasted_command_joins_once_and_removal_revokes(rack, spare):
    command = invitation(rack)
    assert "spare has joined srv" in spare.ok("sh", "-c", command)
    assert states(rack)["spare"] == "up"
    assert "has joined" in spare.ok("sh", "-c", command)
    assert "revoked" in rack["head"].ok("qdeck", "node", "remove", "spare")
    wait_until(lambda: not spare.running("qdeck_daemon.agent", "qdeck_daemon.agent.launcher"))
    assert "not a member" in spare.refused("qdeck", "up")
    assert "has been used" in spare.refused("sh", "-c", command)
    assert "spare" not in states(rack)


def sleeper_on(login, node):
    """The id and process of a job that never ends by itself."""
    (noted := login.user.home / "pid").unlink(missing_ok=True)
    script = "echo $$ >pid; exec sleep 1000\n"
    job = login.ok("qsub", "-r", "n", "-l", f"nodes={node}", stdin=script).strip()
    return job, int(wait_until(lambda: noted.exists() and noted.read_text()))


def test_a_node_removed_in_its_absence_stops_its_jobs_but_an_unknown_one_does_not(rack, spare, ann):
    head, credential = rack["head"], spare.path(f"{HOME}/membership.json")

    def write_off():
        for agent in spare.running("qdeck_daemon.agent"):
            agent.kill()
        wait_until(lambda: states(rack)["spare"] == "down")
        head.ok("qdeck", "node", "dead", "spare")
        head.ok("qdeck", "node", "remove", "spare")

    spare.ok("sh", "-c", invitation(rack))
    _, pid = sleeper_on(ann, "spare")
    write_off()
    assert "was removed" in spare.refused("qdeck", "up")
    wait_until(lambda: not is_alive(pid) and not spare.running("qdeck_daemon.agent"), 20)

    revoked = json.loads(credential.read_text())
    spare.ok("sh", "-c", invitation(rack))
    assert json.loads(credential.read_text())["secret"] != revoked["secret"]
    _, pid = sleeper_on(ann, "spare")
    write_off()
    # A head restored from an earlier backup has likewise never heard of the credential.
    credential.write_text(json.dumps(revoked | {"secret": "0" * 32}))
    assert "not a member" in spare.refused("qdeck", "up")
    wait_until(lambda: not spare.running("qdeck_daemon.agent"))
    assert "qdeck down" in spare.refused("sh", "-c", f"{invitation(rack)} --name renamed")
    assert "qdeck down --cancel" in spare.refused("qdeck", "down")
    assert is_alive(pid)
    spare.ok("qdeck", "down", "--cancel")
    assert not is_alive(pid)


def test_tokens_that_are_expired_cut_short_or_for_a_taken_name_are_refused(rack, spare):
    command, brief = invitation(rack), invitation(rack, "--expires", 1)
    token = shlex.split(command)[1]
    assert "not a whole join token" in spare.refused("sh", "-c", command.replace(token, token[:-3]))
    assert "already has a machine named n1" in spare.refused("sh", "-c", f"{command} --name n1")
    wait_until(lambda: "has expired" in spare.refused("sh", "-c", f"{brief} --name n1"))
    assert "Only root" in spare.login(rack.bob).refused("sh", "-c", command)
    assert not spare.path(f"{HOME}/membership.json").exists()


def test_a_login_host_vouches_for_all_but_gives_no_rights(rack, spare):
    assert "as a login host" in rack["head"].ok("qdeck", "node", "add", "spare", "--login")
    said = rack["head"].refused("qdeck", "node", "add", "n1", "--login")
    assert "n1 is a compute node, and stays one" in said
    assert "qdeck node remove spare" in rack["head"].ok("qdeck", "node", "add", "spare")
    assert "spare" not in states(rack)
    bob = spare.login(rack.bob)
    assert output_of(bob, "id -un\n").strip() == rack.bob.name
    assert "can only look" in spare.refused("qsub", stdin="true\n")
    pretending = "await joining.call_server(member, 'user', user='qdeck')"
    assert "the server's own account" in as_member(spare, pretending).stderr
    rack["head"].ok("qdeck", "node", "remove", "spare")
    assert "not a member" in bob.refused("qstat")


def test_each_host_that_cannot_be_added_is_named_with_the_cause(rack, spare):
    head = rack["head"]
    said = head.refused("qdeck", "node", "add", "n1", spare.address, "nowhere")
    assert "n1 has joined" in said
    assert f"{spare.address}: {spare.address} cannot be reached by SSH: its host key" in said
    assert "no address for that name" in said
    assert "not installed" in head.refused("qdeck", "node", "add", "spare", "--qdeck", "/no/qdeck")
    assert "Withdrew 0" in head.ok("qdeck", "node", "invite", "--withdraw")
    head.ok("qdeck", "node", "add", "n1", "--cores", 2)


def test_restarting_the_server_and_the_agent_kills_no_job(rack, ann):
    job = started(ann, "n1", "restart")
    rack["head"].ok("qdeck", "restart")
    rack["n1"].ok("qdeck", "restart")
    assert finish(ann, job, "restart") == ["n1"]


def test_nodes_come_back_by_themselves_when_the_head_does(rack):
    rack["head"].ok("qdeck", "down")
    assert "cannot be reached" in rack["n1"].refused("qstat")
    rack["head"].ok("qdeck", "up")
    wait_until(lambda: set(states(rack).values()) == {"up"})


def test_both_sides_notice_a_partition_and_a_dead_nodes_job_runs_elsewhere(rack, ann):
    rack["head"].ok("qdeck", "node", "drain", "n2")
    job, log = started(ann, "1", "cut"), rack["n1"].path(f"{HOME}/agent-n1.log")
    rack["head"].ok("qdeck", "node", "resume", "n2")
    before = len(log.read_text())
    rack["n1"].unplug()
    try:
        wait_until(lambda: states(rack)["n1"] == "down")
        wait_until(lambda: "Trying again" in log.read_text()[before:])
        assert row_of(ann, job)["state"] == "running"
        rack["head"].ok("qdeck", "node", "dead", "n1")
        wait_until(lambda: "n2" in (ann.user.home / "cut.log").read_text())
    finally:
        rack["n1"].plug_in()
    wait_until(lambda: states(rack)["n1"] == "up")
    assert finish(ann, job, "cut") == ["n1", "n2"]


def test_the_doctor_names_a_missing_folder_and_an_unknown_user(rack, ann):
    assert "All is well" in ann.ok("qdeck", "doctor")
    rack["n1"].ok("mkdir", "/run/scratch")
    said = ann.refused("qdeck", "doctor", "/run/scratch")
    assert "n2: /run/scratch is missing" in said
    assert "n1: /run" not in said
    rack["n2"].ok("sed", "-i", f"/^{rack.bob.name}:/d", "/etc/passwd")
    try:
        said = rack["head"].refused("qdeck", "doctor", "--user", rack.bob.name)
    finally:
        rack["n2"].ok("cp", rack["n1"].path("/etc/passwd"), "/etc/passwd")
    assert f"n2: It has no user {rack.bob.name}" in said


def test_the_doctor_names_a_hung_mount(rack, ann):
    """A FUSE mount that nobody serves hangs whoever touches it."""
    need(os.path.exists("/dev/fuse"), "FUSE")
    options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other"
    script = (
        f"mkdir /run/hung; exec 3<>/dev/fuse; mount -ict fuse -o {options} x /run/hung; echo; cat"
    )
    root = rack["n1"].login()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": root.env}
    with subprocess.Popen(root.words("sh", "-ec", script), **pipes) as holder:
        assert holder.stdout.readline()
        assert "n1: /run/hung did not answer" in ann.refused("qdeck", "doctor", "/run/hung")
        assert states(rack)["n1"] == "up"


def test_after_a_power_cut_the_node_may_come_back_before_the_head(rack, ann):
    job = started(ann, "n1", "power")
    rack["head"].power_cycle()
    rack["n1"].power_cycle()
    assert "keeps trying" in rack["n1"].refused("qdeck", "up")
    rack["head"].ok("qdeck", "up")
    wait_until(lambda: set(states(rack).values()) == {"up"})
    # The kernel is the same, so this is a lost launcher: the outcome is not guessed.
    assert wait_for(ann, job, "failed")["reason_code"] == "not_known"


@pytest.mark.parametrize(("host", "unit"), [("head", "qdeck-server"), ("n1", "qdeck-agent-n1")])
def test_the_units_install_and_systemd_accepts_them(rack, host, unit):
    need(shutil.which("systemd-analyze"), "systemd")
    rack[host].ok("qdeck", "units", "--install")
    path = f"/etc/systemd/system/multi-user.target.wants/{unit}.service"
    done = rack[host].run("systemd-analyze", "verify", path)
    assert done.returncode == 0
    assert unit not in done.stderr
