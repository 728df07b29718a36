"""A cluster for all users, with real accounts."""

import json
import os
import stat
import subprocess

import psutil
import pytest

from qdeck_daemon.server.allowance import MOST_CONNECTIONS
from tests.support.public_install import public_folder
from tests.support.shared import QUIET, row_of, shared_cluster, wait_for
from tests.support.users import Login, root, unix_group, unix_user

SECRET = "hunter2"
PRELUDE = """
import asyncio, os, sys
from qdeck_protocol import administration, calls, codec, wire
from qdeck_protocol.client import Client, open_channel
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from qdeck_protocol.tunnel import open_tunnel
home = os.environ["QDECK_HOME"]

async def tried(attempt):
    try:
        return repr(await attempt)
    except Refusal as refusal:
        return f"{refusal.fault}: {refusal}"
"""


def python(login, body, *arguments):
    """Run the body of an async function as that user."""
    lines = "\n".join(f"    {line}" for line in body.splitlines())
    return login.ok(
        "python", "-c", f"{PRELUDE}\nasync def main():\n{lines}\nasyncio.run(main())", *arguments
    )


@pytest.fixture(scope="module")
def site():
    with (
        unix_group("staff") as staff,
        unix_user("ann") as ann,
        unix_user("bob") as bob,
        unix_user("eve", [staff]) as eve,
        shared_cluster(f'administrators = ["@{staff}"]\n{QUIET}', "--cores", 4) as cluster,
    ):
        cluster.ann, cluster.bob, cluster.admin = map(cluster.login, (ann, bob, eve))
        yield cluster


def held_job(login):
    return login.ok("qsub", "-h", "-v", f"KEY={SECRET}", stdin=f"echo {SECRET}\n").split(".")[0]


def test_the_server_has_given_up_root_and_the_agent_has_not(site):
    status = site.status()
    server = psutil.Process(status["server"]["pid"])
    assert set(server.uids()) == {site.account.uid}
    assert set(server.gids()) == {site.account.gid}
    assert set(psutil.Process(status["nodes"][0]["agent_pid"]).uids()) == {0}


def test_users_can_read_only_the_settings_and_write_nothing(site):
    found = site.ann.run("find", site.home, "-type", "f", "-readable", "-printf", "%P\n").stdout
    assert sorted(found.split()) == ["layout.json", "qdeck.toml", "shared"]
    writable = site.ann.run("find", site.home, "-writable", "-printf", "%P\n").stdout
    assert writable.split() == ["socket"]


def test_the_doctor_names_settings_that_a_user_can_change(site):
    settings = site.home / "qdeck.toml"
    cases = [(site.ann, 0o644, 1), (site.admin, 0o644, 0), (site.root, 0o666, 1)]
    try:
        for owner, mode, warnings in cases:
            os.chown(settings, owner.user.uid, 0)
            settings.chmod(mode)
            assert site.root.run("qdeck", "doctor").stdout.count("so become one") == warnings
    finally:
        settings.chmod(0o644)


def test_a_job_runs_as_whoever_submitted_it_whatever_they_claim(site):
    job = site.ann.ok("qsub", "-o", "id", stdin="id -un\n", env={"USER": "root", "LOGNAME": "root"})
    assert wait_for(site.ann, job.strip(), "done", "failed")["owner"] == site.ann.user.name
    assert site.ann.ok("cat", "id").strip() == site.ann.user.name


def test_no_query_shows_another_users_script_environment_or_errors(site):
    script = f"#PBS -l walltime=1:00 # {SECRET}\necho {SECRET} >&2; exit 3\n"
    jobs = [
        site.ann.ok("qsub", "-v", f"KEY={SECRET}", "-F", SECRET, *more, stdin=script).split(".")[0]
        for more in ([], ["-t", "1-2"])
    ]
    for job in jobs:
        wait_for(site.ann, job, "failed")
    jobs += [jobs[1].replace("[]", "[1]"), held_job(site.ann)]
    asking = """
jobs = sys.argv[1:]
queries = [calls.ListJobs(), calls.GetOverview(), calls.ListNodes(slices=True)]
queries.append(calls.ListJobs(array=jobs[1]))
for job in jobs:
    altering = calls.Check(Submission([], b"", Submitter("h", "/")), altering=job)
    queries += [calls.GetJob(job), calls.GetJob(job, brief=True), calls.GetRow(job)]
    queries += [calls.Why(job), calls.Diff(job, jobs[0]), altering]
async with await Client.connect() as client:
    for query in queries:
        print(type(query).__name__, await tried(client.call(query)))
"""
    for login, sees in (site.ann, True), (site.admin, True), (site.bob, False):
        answers = python(login, asking, *jobs).splitlines()
        answers.append(login.ok("qstat", "-f", "-t", *jobs))
        assert bool(telling := [each for each in answers if SECRET in each]) == sees, telling


def test_only_owner_and_administrators_can_change_a_job(site):
    job = held_job(site.ann)
    said = python(
        site.bob,
        """
job = sys.argv[1]
changes = [calls.Act(verb, [job]) for verb in calls.Verb]
changes += [calls.Alter(job, [Setting(Key.NAME, "mine", "x")]), calls.Retry(job, "t" * 8)]
async with await Client.connect() as client:
    for change in changes:
        print(await tried(client.call(change)))
print(await tried(open_tunnel(home, job)))
""",
        job,
    )
    assert all("not_allowed" in line for line in said.splitlines()), said
    assert (row_of(site.ann, job)["state"], row_of(site.ann, job)["name"]) == ("held", "STDIN")
    site.admin.ok("qdeck", "cancel", job, "--note", "too big")
    deed = json.loads(site.admin.ok("qdeck", "audit", "--json"))[-1]
    assert (deed["by"], deed["action"]) == (site.admin.user.name, f"cancel jobs={job} note=too big")


@pytest.mark.parametrize(
    "command",
    ["node invite", "node members", "node remove x", "node dead x", "node drain x", "reload",
     "audit", "backup b.tar", "doctor --user root", "down", "up", "restart", "up --shared"],
)  # fmt: skip
def test_administration_is_refused_to_users(site, command):
    said = site.bob.refused("qdeck", *command.split())
    assert "Only an administrator can" in said or "Only root can" in said


def test_only_root_can_be_an_agent(site):
    trying = 'for role in "agent", "errand":\n    print(await tried(open_channel(home, role)))'
    for login in site.bob, site.admin:
        assert python(login, trying).count("Only root can run") == 2


def test_a_user_with_too_many_connections_does_not_keep_others_out(site):
    crowding = f"""
held = [await open_channel(home, "user") for _ in range({MOST_CONNECTIONS})]
print(await tried(open_channel(home, "user")), flush=True)
sys.stdin.read()
"""
    lines = "\n".join(f"    {line}" for line in crowding.splitlines())
    words = site.bob.words(
        "python", "-c", f"{PRELUDE}\nasync def main():\n{lines}\nasyncio.run(main())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=site.bob.env, **pipes) as crowd:
        assert f"already has {MOST_CONNECTIONS} connections" in crowd.stdout.readline()
        assert held_job(site.ann)


def test_large_requests_on_their_way_are_limited_for_each_user(site):
    said = python(
        site.bob,
        """
channels = [await open_channel(home, "user") for _ in range(3)]
for channel in channels:
    channel.writer.write(wire.MAX_FRAME.to_bytes(4))
replies = [asyncio.ensure_future(channel.receive(wire.Reply)) for channel in channels]
done, _ = await asyncio.wait(replies, return_when=asyncio.FIRST_COMPLETED)
print(done.pop().result())
""",
    )
    assert "64 MiB of requests on their way" in said


def test_a_client_refuses_a_socket_that_another_user_opened(site):
    folder = public_folder() / "bobs"
    folder.mkdir()
    os.chown(folder, site.bob.user.uid, site.bob.user.gid)
    bob, ann = (Login(each.user, {"QDECK_HOME": str(folder)}) for each in (site.bob, site.ann))
    bob.ok("qdeck", "up")
    try:
        folder.chmod(0o755)
        (folder / "socket").chmod(0o666)
        assert "belongs to another user" in ann.refused("qsub", stdin="true\n")
    finally:
        bob.ok("qdeck", "down")


def test_a_backup_and_a_restart_work_without_root_in_the_server(site):
    job = held_job(site.ann)
    said = site.admin.refused("qdeck", "backup", site.home / "b.tar")
    assert f"{site.home}/b.tar cannot be written" in said
    site.admin.ok("qdeck", "backup", "b.tar")
    assert stat.S_IMODE((site.admin.user.home / "b.tar").stat().st_mode) == 0o600
    assert "server/store.sqlite" in site.admin.ok("tar", "-tf", "b.tar").split()
    site.root.ok("qdeck", "restart")
    assert row_of(site.ann, job)["state"] == "held"


def test_a_personal_cluster_becomes_shared_with_its_jobs():
    home = public_folder() / "qdeck"
    login = Login(root(), {"QDECK_HOME": str(home)})
    with unix_user("server") as account:
        sharing = "qdeck", "up", "--shared", "--account", account.name
        try:
            login.ok("qdeck", "up")
            job = held_job(login)
            assert "qdeck down" in login.refused(*sharing)
            login.ok("qdeck", "down")
            login.ok(*sharing)
            assert row_of(login, job)["state"] == "held"
        finally:
            login.ok("qdeck", "down")


def test_a_folder_that_others_control_is_refused():
    (folder := public_folder()).chmod(0o777)
    login = Login(root(), {"QDECK_HOME": str(folder / "qdeck")})
    assert "others than root can change" in login.refused("qdeck", "up", "--shared")
