"""Reloading, restarting, backups, pruning, mail and tunnels on a personal cluster."""

import email
import email.policy
import os
import signal
import subprocess
from contextlib import closing

import pytest

from qdeck_protocol.errands import Begun, Errand, Exit, FromNode, Input
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.tunnel import open_tunnel
from tests.support.cluster import NO_PROFILE, Cluster, is_alive, kill_and_wait, wait_until


def queues(cluster):
    return [queue["name"] for queue in cluster.json("queues")]


def write_settings(cluster, top="", tables=""):
    (cluster.home / "qdeck.toml").write_text(top + NO_PROFILE + tables)


def test_settings_are_reloaded_and_a_bad_file_changes_nothing(cluster):
    write_settings(cluster, tables="[queues.long]\n")
    assert "qdeck reload" in cluster.run("qdeck", "doctor").stdout
    assert "Changed: queues" in cluster.ok("qdeck", "reload")
    job = cluster.qsub("-q", "long", script=cluster.gated())
    write_settings(cluster, tables="[queues.short]\npriority = fast\n")
    pid = cluster.json("status")["server"]["pid"]
    for command in "reload", "restart":
        said = cluster.run("qdeck", command).stderr
        assert "line 5" in said
        assert "old settings stay" in said
    (settings := cluster.home / "qdeck.toml").unlink()
    settings.symlink_to("moved.toml")
    assert "a link to moved.toml, which is missing" in cluster.run("qdeck", "reload").stderr
    assert queues(cluster) == ["batch", "long"]
    write_settings(cluster, tables="[queues.long]\n[queues.short]\n")
    os.kill(pid, signal.SIGHUP)
    wait_until(lambda: "short" in queues(cluster))
    assert cluster.attributes(job)["job_state"] == "R"


def test_settings_that_strand_jobs_or_name_nothing_real_are_pointed_out(cluster):
    write_settings(cluster, tables="[queues.long]\n")
    cluster.ok("qdeck", "reload")
    cluster.qsub("-h", "-q", "long")
    cluster.ok("qdeck", "queue", "stop", "batch", "long")
    cluster.ok("qdeck", "pause")
    tables = """[queues.longer]
users = ["root", "@root", "ann, bob"]
nodes = ["n1", "big", "bgi"]
[nodes.N1]
features = ["big"]
[users."*"]
[users.rooot]
[groups.whel]
"""
    write_settings(cluster, 'administrators = ["@staf"]\n', tables)
    stranded = "queue long is gone, so 1 job in it cannot start"
    assert f"queues ({stranded})" in cluster.ok("qdeck", "reload")
    said = cluster.run("qdeck", "doctor").stdout
    for words in (
        stranded,
        "The cluster was paused",
        "Queue batch was stopped",
        "has no group 'staf', user 'rooot', group 'whel' or user 'ann, bob'.",
        "There is no node 'N1'.",
        "no node or feature: 'bgi'.",
        "Found 6 problems",
    ):
        assert words in said


def test_a_removed_queue_is_listed_with_its_jobs_and_as_out_of_use(cluster):
    write_settings(cluster, tables="[queues.long]\n[queues.wide]\n")
    cluster.ok("qdeck", "reload")
    cluster.wait_for(cluster.qsub("-q", "long"))
    for queue in "long", "wide":
        cluster.wait_for(cluster.qsub("-q", queue, "-l", "procs=2", script=cluster.gated()), "R")
    cluster.qsub("-q", "long")
    write_settings(cluster)
    cluster.ok("qdeck", "reload")
    fields = "name", "running", "cores_used", "waiting", "ended", "stopped", "closed"
    assert [[row[field] for field in fields] for row in cluster.json("queues")[1:]] == [
        ["long", 1, 2, 1, 1, True, True],
        ["wide", 1, 2, 0, 0, True, True],
    ]


def test_resuming_leaves_a_node_to_its_failing_health_script(cluster):
    (script := cluster.work / "health").write_text("#!/bin/sh\nexit 1\n")
    script.chmod(0o755)
    write_settings(cluster, top=f'health_script = "{script}"\n')
    cluster.ok("qdeck", "reload")
    wait_until(lambda: cluster.node("n1")["drained"])
    cluster.ok("qdeck", "node", "drain", "n1")
    said = cluster.ok("qdeck", "node", "resume", "n1")
    assert "once its health check passes" in said and "exited with 1" in said
    assert "Drained by the health check" in cluster.run("qdeck", "doctor").stdout


def test_down_leaves_no_job_behind_that_was_written_off(cluster):
    noted = cluster.work / "pid"
    cluster.qsub("-r", "n", script=f"echo $$ >{noted}\n{cluster.gated()}")
    pid = int(wait_until(lambda: noted.exists() and noted.read_text()))
    try:
        kill_and_wait(cluster.node("n1")["agent_pid"])
        wait_until(lambda: cluster.node("n1")["state"] == "down")
        cluster.ok("qdeck", "node", "dead", "n1")
        cluster.ok("qdeck", "down")
        assert not is_alive(pid)
    finally:
        cluster.open_gate()


def test_a_missing_prologue_is_found_by_the_doctor_and_no_start_is_promised(cluster):
    write_settings(cluster, top=f'prologue = "{cluster.work}/prolog"\n')
    cluster.ok("qdeck", "reload")
    assert "prolog is the prologue, but is missing" in cluster.run("qdeck", "doctor").stdout
    cluster.wait_for(job := cluster.qsub(), "H")
    said = cluster.ok("qdeck", "why", job)
    assert "qrls" in said and "would start now" not in said
    for name, text, mode in ("prolog", "#!/bin/sh\r\n", 0o755), ("prolog.parallel", "", 0o777):
        (cluster.work / name).write_text(text)
        (cluster.work / name).chmod(mode)
    said = cluster.run("qdeck", "doctor").stdout
    assert "prolog is the prologue, but it has Windows line ends" in said
    assert "prolog.parallel is the prologue, but others can write" in said


@pytest.mark.parametrize("login_shell", ["true", "false"])
def test_a_job_finds_qdecks_commands_ahead_of_the_systems(cluster, login_shell):
    write_settings(cluster, tables=f"[queues.own]\nlogin_shell = {login_shell}\n")
    (cluster.user_home / ".profile").write_text("PATH=/mine:/usr/bin:/bin\n")
    cluster.ok("qdeck", "reload")
    # The system may have a qsub too, which must not be run.
    script = "case $(command -v qsub) in /usr/*|/bin/*) exit 9;; esac; echo true | qsub -h -N inner"
    job = cluster.qsub("-q", "own", "-S", "/bin/sh", script=f"{script}\n")
    assert cluster.wait_for(job)["exit_status"] == "0"
    assert "inner" in cluster.ok("qstat")


def test_a_restart_replaces_the_processes_and_keeps_the_job(cluster):
    job = cluster.qsub(script=cluster.gated(then="exit 7"))
    before = cluster.json("status")
    cluster.ok("qdeck", "restart")
    after = cluster.json("status")
    assert after["server"]["pid"] != before["server"]["pid"]
    assert after["nodes"][0]["agent_pid"] != before["nodes"][0]["agent_pid"]
    cluster.open_gate()
    assert cluster.wait_for(job)["exit_status"] == "7"


def test_a_backup_taken_under_load_restores(cluster, tmp_path):
    held = cluster.qsub("-h", "-N", "kept", script=f"#{'x' * 3_000_000}\ntrue\n")
    cluster.qsub("-t", "1-300")
    cluster.ok("qdeck", "backup", "all.tar")
    late = cluster.qsub("-h")
    restored = Cluster(tmp_path / "restored", settings=None)
    subprocess.run(["tar", "-xf", cluster.work / "all.tar", "-C", restored.home], check=True)
    try:
        restored.ok("qdeck", "up")
        assert (restored.node("n1")["cores"], len(restored.json("status")["nodes"])) == (4, 1)
        assert restored.attributes(held)["Job_Name"] == "kept"
        assert restored.run("qstat", late).returncode != 0
    finally:
        restored.down()


def test_a_damaged_store_does_not_replace_a_good_backup(cluster):
    cluster.qsub("-h", script=f"#{'x' * 100_000}\ntrue\n")
    cluster.ok("qdeck", "backup", "all.tar")
    good = (cluster.work / "all.tar").read_bytes()
    cluster.ok("qdeck", "down")
    store, page = cluster.home / "store.sqlite", 4096
    data = bytearray(store.read_bytes())
    start = data.index(b"x" * 4000) // page * page
    data[start : start + page] = b"\xff" * page
    store.write_bytes(data)
    cluster.ok("qdeck", "up")
    assert "The store is damaged" in cluster.run("qdeck", "backup", "all.tar").stderr
    assert (cluster.work / "all.tar").read_bytes() == good


def test_a_server_whose_store_is_replaced_stops(cluster):
    kept, server = cluster.qsub("-h"), cluster.json("status")["server"]["pid"]
    (cluster.work / "link.tar").symlink_to("all.tar")
    cluster.ok("qdeck", "backup", "link.tar")
    cluster.ok("tar", "-xf", "all.tar", "-C", cluster.home)
    wait_until(lambda: not is_alive(server))
    cluster.ok("qdeck", "up")
    assert cluster.attributes(kept)["job_state"] == "H"


def test_old_jobs_go_but_not_parents_of_live_ones_and_numbers_go_on(cluster):
    old, parent, array = cluster.qsub(), cluster.qsub(), cluster.qsub("-t", "1-3")
    child = cluster.qsub("-h", "-W", f"depend=afterok:{parent}")
    last = cluster.qsub()
    cluster.ok("qdeck", "wait", old, parent, array, last)
    write_settings(cluster, top="keep_history = '1s'\n")

    def is_gone(job):
        cluster.ok("qdeck", "reload")
        return cluster.run("qdeck", "show", job).returncode

    wait_until(lambda: is_gone(old) and is_gone(array))
    assert "deleted 1 second after their end" in cluster.run("qdeck", "why", old).stderr
    assert cluster.json("show", child)["parents"][0]["met"]
    cluster.ok("qdeck", "restart")
    assert cluster.qsub() == "6.srv"


class Mailbox:
    def __init__(self, folder):
        self.folder, self.program = folder, folder / "sendmail"
        self.program.write_text(
            f"#!/bin/sh\ncd {folder}; n=$(ls *.eml 2>/dev/null | wc -l)\n"
            '{ echo "X-Arguments: $*"; cat; } >new; mv new $n.eml\n'
        )
        self.program.chmod(0o755)

    def letters(self, least):
        wait_until(lambda: len(list(self.folder.glob("*.eml"))) >= least)
        paths = sorted(self.folder.glob("*.eml"))
        return [
            email.message_from_bytes(p.read_bytes(), policy=email.policy.default) for p in paths
        ]


@pytest.fixture
def mailbox(tmp_path):
    return Mailbox(tmp_path)


@pytest.fixture
def mailing(start_cluster, mailbox):
    return start_cluster(settings=f'sendmail = "{mailbox.program}"\n{NO_PROFILE}')


def test_an_array_gets_one_mail_at_its_start_and_one_at_its_end(mailing, mailbox):
    job = mailing.qsub("-t", "1-20", "-N", "sim", "-m", "abe", "-M", "a@example.org,b,")
    mailing.wait_for(job)
    mailing.wait_for(mailing.qsub("-N", "last", "-m", "e", script="echo oh >&2; exit 3\n"))
    begun, ended, last = mailbox.letters(3)
    assert begun["Subject"] == "Job 1[].srv (sim) has begun"
    assert ended["Subject"] == "Job 1[].srv (sim) has ended: done"
    assert ended["X-Arguments"] == "-oi -- a@example.org b"
    assert "code 3" in last.get_content()


def test_a_killed_job_gets_mail_only_if_it_asked(mailing, mailbox):
    for options in [], ["-m", "n"], ["-m", "a", "-N", "asked"]:
        job = mailing.qsub("-l", "walltime=1", *options, script="sleep 60\n")
    mailing.wait_for(job)
    mailing.ok("qdeck", "wait", mailing.qsub("-m", "e", "-N", "last"))
    assert ["asked" in each["Subject"] for each in mailbox.letters(2)] == [True, False]


def test_users_text_stays_out_of_headers_and_options(mailing, mailbox):
    for address in "-oQ/tmp", "|id", "/tmp/file":
        done = mailing.run("qsub", "-m", "e", "-M", address, stdin="true\n")
        if not done.returncode:
            job = done.stdout.strip()
            wait_until(lambda job=job: "No mail was sent" in mailing.ok("qdeck", "show", job))
    mailing.qsub("-m", "e", "-N", "=?utf-8?q?x=0ABcc:_z@example.org?=")
    (letter,) = mailbox.letters(1)
    assert "Bcc" not in letter
    assert "Bcc" in letter["Subject"]


async def test_a_tunnel_leads_only_to_a_running_jobs_own_nodes(start_cluster):
    cluster = start_cluster(nodes=2)
    running, held = cluster.qsub("-l", "nodes=n1", script=cluster.gated()), cluster.qsub("-h")
    array = cluster.qsub("-t", "1-2", script=cluster.gated())
    refused = [
        (running, "n2", Fault.UNKNOWN_NODE),
        (held, "", Fault.WRONG_STATE),
        (array, "", Fault.BAD_ARRAY),
        ("99", "", Fault.UNKNOWN_JOB),
    ]
    for job, node, fault in refused:
        with pytest.raises(Refusal) as refusal:
            await open_tunnel(str(cluster.home), job, node)
        assert refusal.value.fault is fault
    (await open_tunnel(str(cluster.home), running, "n1")).close()


def test_up_says_which_nodes_it_removed(start_cluster):
    said = start_cluster(nodes=2).ok("qdeck", "up", "--nodes", 0)
    assert said.splitlines()[:2] == ["Removed n1 and n2.", "The cluster is up: no nodes yet."]


async def test_input_for_a_command_that_has_ended_does_not_lose_its_exit_status(cluster):
    job = cluster.qsub(script=cluster.gated())
    cluster.wait_for(job, "R")

    async def begun(token):
        channel = await open_tunnel(str(cluster.home), job)
        channel.send(Errand(token, ["sh", "-c", "exit 7"]))
        assert await channel.receive(FromNode) == Begun()
        return channel

    with closing(await begun("slow")) as slow:
        for token in "abc":  # By their end, the first one's is on its way.
            with closing(await begun(token)) as quick:
                assert await quick.receive(FromNode) == Exit(7)
        slow.send(Input(b""))
        await slow.drain()
        assert await slow.receive(FromNode) == Exit(7)
