"""Submitting, following and changing jobs."""

import asyncio
import json
import signal

import pytest

from qdeck_console import steady
from qdeck_console.commands import command_submission
from qdeck_protocol.calls import Submit
from qdeck_protocol.home import SOCKET_FILE
from qdeck_protocol.refusal import Refusal
from tests.support.cluster import kill_and_wait, wait_until


def run(cluster, *words, **options):
    return cluster.ok("qdeck", "run", *words, **options).strip()


def row(cluster, job):
    return cluster.json("show", job)["row"]


def test_a_command_runs_in_the_current_folder_and_environment(shared):
    job = run(shared, "--", "sh", "-c", 'pwd; echo "$X"; echo oops >&2', env={"X": "a,b 'c'"})
    assert "succeeded" in shared.ok("qdeck", "wait", job)
    assert shared.ok("qdeck", "logs", job) == f"{shared.work}\na,b 'c'\n"
    assert shared.ok("qdeck", "logs", job, "--error") == "oops\n"


def test_options_become_the_request(shared):
    options = "--nodes 2 --cores 3 --memory 1gb --walltime 45m --queue short --name big --hold"
    found = row(shared, run(shared, *options.split(), "true"))
    wanted = {"nodes": 2, "cores": 6, "memory": 2**30, "walltime": 2700, "queue": "short"}
    assert found == found | wanted | {"name": "big", "state": "held"}


def test_options_after_the_command_are_the_commands(shared):
    job = run(shared, "--output", "both.txt", "sh", "-c", "echo $0; echo $1 >&2", "--hold", "-h")
    shared.ok("qdeck", "wait", job)
    assert (shared.work / "both.txt").read_text() == "--hold\n-h\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --memory 4000 true", "4000mb"),
        ("run --cores 64 true", "64"),
        ("run --queue shrot true", "short"),
        ("run --output logs/out true", "no such folder"),
        ("run --each missing.txt true", "missing.txt cannot be read"),
        ("run --each list.txt --cores 64 true", "64"),
        ("run --nodes 1:ppn=2 --cores 2 true", "Leave one"),
        ("run --after 99999 true", "99999"),
        ("why banana", "not a job id"),
        ("logs 99999", "99999"),
        ("wait 99999", "99999"),
        ("cancel", "--all"),
        ("alter 1", "what to change"),
        ("nodes n11", "Did you mean n1?"),
        ("diff 1 n1", "two jobs or two nodes"),
        ("jobs --mien", "--mien"),
        ("up --memory 0", "8gb"),
    ],
)
def test_refusals_name_the_cause_and_leave_nothing(shared, words, cause):
    (shared.work / "list.txt").write_text("a\n")
    done = shared.run("qdeck", *words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert [path.name for path in shared.work.iterdir()] == ["list.txt"]


def test_hold_alter_release_and_dependencies(shared):
    first = run(shared, "--hold", "touch", "first")
    second = run(shared, "--after", first, "cp", "first", "second")
    otherwise = run(shared, "--after", f"afternotok:{first}", "true")
    shared.ok("qdeck", "hold", second, "--note", "not yet")
    shared.ok("qdeck", "alter", first, "--memory", "1gb", "--cores", 2)
    assert (row(shared, first)["memory"], row(shared, first)["cores"]) == (2**30, 2)
    assert "not yet" in shared.ok("qdeck", "why", second)
    assert shared.run("qdeck", "wait", second, "--timeout", 1).returncode == 124
    assert shared.run("qdeck", "release", first, 99999, second).returncode == 2
    shared.ok("qdeck", "wait", first, second)
    assert (shared.work / "second").exists()
    assert shared.run("qdeck", "wait", otherwise, second).returncode == 1


def test_a_sweep_is_grouped_by_failure_and_retried(shared):
    (shared.work / "list.txt").write_bytes(b"\xef\xbb\xbfa b\r\n\r\nbad1\r\n$(touch x)\r\nbad2\r\n")
    code = "echo got {}; case {} in bad*) [ -e fixed ] || { echo broken >&2; exit 3; }; esac"
    array = run(shared, "--name", "try", "--each", "list.txt", "--", "sh", "-c", code)
    assert shared.run("qdeck", "wait", array).returncode == 1
    tasks = shared.json("jobs", "--tasks", array)
    assert [task["parameter"] for task in tasks] == ["a b", "bad1", "$(touch x)", "bad2"]
    assert sorted(path.name for path in shared.work.iterdir()) == ["list.txt", "try-logs"]
    assert "got $(touch x)\n" in shared.ok("qdeck", "logs", array)
    assert "2 tasks (2,4): exit code 3\n      broken" in shared.ok("qdeck", "show", array)

    (shared.work / "fixed").touch()
    again = shared.ok("qdeck", "retry", array, "--failed", "--memory", "1gb").strip()
    shared.ok("qdeck", "wait", again)
    tasks = shared.json("jobs", "--tasks", again)
    assert [(t["parameter"], t["memory"]) for t in tasks] == [("bad1", 2**30), ("bad2", 2**30)]


def test_a_throttle_changes_while_wait_shows_progress(shared, terminal):
    array = run(shared, "--array", "1-5", "--throttle", 1, shared.gated())
    waiting = terminal(shared, "qdeck", "wait", array, NO_COLOR="1")
    waiting.read_until("0 of 5 done, 1 running")
    shared.ok("qdeck", "alter", array, "--throttle", 3)
    waiting.read_until("0 of 5 done, 3 running")
    shared.open_gate()
    assert "succeeded" in waiting.read_until()
    assert waiting.process.returncode == 0


def test_logs_follow_from_before_the_start_to_the_end(shared, terminal):
    script = "printf 'first \\033]0;title\\007 \\377\\n'\n" + shared.gated(then="echo last")
    job = run(shared, "--hold", script)
    assert "has not started" in shared.run("qdeck", "logs", job).stderr
    following = terminal(shared, "qdeck", "logs", "-f", job)
    shared.ok("qdeck", "release", job)
    following.read_until("first \\x1b]0;title\\x07 \\xff")
    shared.open_gate()
    assert "last" in following.read_until()
    assert following.process.returncode == 0
    assert shared.ok("qdeck", "logs", job) == "first \033]0;title\007 \udcff\nlast\n"


def test_a_closed_pipe_and_ctrl_c_end_quietly(shared, terminal):
    job = run(shared, "seq 300000; " + shared.gated())
    following = terminal(shared, "qdeck", "logs", "-f", job)
    following.read_until("300000")
    following.process.send_signal(signal.SIGINT)
    assert "Traceback" not in following.read_until()
    assert following.process.returncode == 130
    for line in f"qdeck logs {job} | head -1", "qdeck nodes | true":
        assert shared.run("sh", "-c", line).stderr == ""
    line = f"set -o pipefail; qdeck logs {job} | head -1"
    assert shared.run("bash", "-c", line).returncode == 141
    assert shared.ok("sh", "-c", "qdeck jobs >&-") == ""


def test_a_timeout_of_nothing_only_looks(shared):
    job = run(shared, "--hold", "true")
    assert shared.run("qdeck", "wait", job, "--timeout", "0").returncode == 124
    shared.ok("qdeck", "cancel", job)
    assert shared.run("qdeck", "wait", job, "--timeout", "0").returncode == 1


def test_suspending_all_leaves_out_what_does_not_run(shared):
    run(shared, "--hold", "true")
    job = run(shared, shared.gated())
    wait_until(lambda: row(shared, job)["state"] == "running")
    assert shared.ok("qdeck", "suspend", "--all") == f"Job {job} was suspended.\n"
    assert shared.ok("qdeck", "resume", "--all").count("\n") == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("qdeck run --name --hold -- true", "'--name' needs a value"),
        ("qdeck run --after -- true", "'--after' needs a value"),
        ("qdeck jobs --mnie", "'--mine'"),
        ("qdeck node add", "Missing argument"),
        ("mkdir gone; cd gone; rmdir ../gone; qdeck run true", "current folder has been deleted"),
    ],
)
def test_slips_are_named(shared, line, words):
    done = shared.run("sh", "-c", line)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize("words", ["help", "jobs -h", "history -h"])
def test_other_ways_to_ask_for_help(shared, words):
    assert shared.ok("qdeck", *words.split()).startswith("Usage: qdeck")


def test_an_array_that_could_not_start_says_why(shared):
    (folder := shared.work / "soon-gone").mkdir()
    job = shared.ok("env", "-C", str(folder), "qdeck", "run", "--hold", "--array", "1-3", "true")
    folder.rmdir()
    shared.ok("qdeck", "release", job := job.strip())
    shared.run("qdeck", "wait", job)
    said = shared.ok("qdeck", "why", job)
    assert "3 tasks (1-3)" in said and f"enter the working folder {folder}" in said


def test_wait_outlasts_a_restart_of_the_server(shared, terminal):
    job = run(shared, shared.gated())
    waiting = terminal(shared, "qdeck", "wait", job)
    waiting.read_until("running")
    kill_and_wait(shared.json("status")["server"]["pid"])
    shared.open_gate()
    shared.ok("qdeck", "up")
    assert "succeeded" in waiting.read_until()


async def test_a_lost_reply_makes_no_second_job(shared):
    cuts = []

    async def pass_on(reader, writer, upstream):
        while data := await reader.read(65536):
            if upstream and not cuts and b"server" in data and b"job" in data:
                cuts.append(data)
                break
            writer.write(data)
        writer.close()

    async def proxy(reader, writer):
        answers, server = await asyncio.open_unix_connection(shared.home / SOCKET_FILE)
        await asyncio.gather(pass_on(reader, server, False), pass_on(answers, writer, True))

    async with await asyncio.start_unix_server(proxy, shared.work / SOCKET_FILE):
        env = {"QDECK_HOME": str(shared.work)}
        job = await asyncio.to_thread(run, shared, "--hold", "--name", "once", "true", env=env)
    assert cuts
    assert [found["id"] for found in shared.json("jobs", "name:once")] == [job]


async def test_a_submission_that_gets_no_answer_says_so(shared, monkeypatch):
    monkeypatch.setenv("QDECK_HOME", str(shared.work))
    monkeypatch.setattr(steady, "RECONNECT_SECONDS", 0.1)
    client = await shared.client()
    await client.close()
    with pytest.raises(Refusal, match="not known whether the job was queued"):
        await steady.SteadyClient(client, None).call(
            Submit(command_submission(["true"], []), "a token.")
        )


def test_listings_search_and_show_odd_names_as_text(shared):
    odd = run(
        shared, "--name", "[bold]x", "--queue", "short", "--each", "-", "false", stdin="\x1b\udcff"
    )
    held = run(shared, "--hold", "--name", "kept", "true")
    wait_until(lambda: row(shared, odd)["state"] == "failed")
    assert [job["id"] for job in shared.json("jobs", "-state:ended", "--mine")] == [held]
    assert [job["name"] for job in shared.json("history", "--limit", 1)] == ["[bold]x"]
    assert shared.json("jobs", "--tasks", odd)[0]["parameter"] == "\x1b\ufffd"
    assert "\\x1b\\xff" in shared.ok("qdeck", "jobs", "--tasks", odd)
    assert "[bold]x" in shared.ok("qdeck", "history", "queue:short")
    assert {queue["name"]: queue["held"] for queue in shared.json("queues")} == {
        "batch": 1,
        "short": 0,
    }
    for words in ["jobs"], ["history"], ["nodes"], ["queues"], []:
        lines = shared.ok("qdeck", *words, env={"COLUMNS": "80"}).splitlines()
        assert 0 < max(map(len, lines)) <= 80


def test_a_drained_node_takes_no_jobs_until_resumed(shared):
    shared.ok("qdeck", "node", "drain", "n2", "--note", "new disk")
    job = run(shared, "--nodes", "n2", "true")
    assert "new disk" in shared.ok("qdeck", "nodes", "n2")
    assert row(shared, job)["state"] == "waiting"
    shared.ok("qdeck", "node", "resume", "n2")
    shared.ok("qdeck", "wait", job)


def test_a_subcommand_loads_neither_the_console_nor_other_subcommands(shared):
    done = shared.run("qdeck", "jobs", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert isinstance(json.loads(done.stdout), list)
    assert "qdeck_console.cli.tables" in done.stderr
    assert "qdeck_console.lifecycle" not in done.stderr
    assert "textual" not in done.stderr


def test_asking_for_tasks_says_why_there_are_none(shared):
    job, array = shared.qsub("-h"), shared.qsub("-h", "-t", "1-2")
    assert "is not an array" in shared.refused("qdeck", "jobs", "--tasks", job)
    none = shared.run("qdeck", "jobs", "--tasks", array, "state:running")
    assert (none.returncode, none.stderr) == (0, "No task matches.\n")
