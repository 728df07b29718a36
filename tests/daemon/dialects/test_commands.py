"""The installed commands against a real cluster."""

import pty
import subprocess

import pytest

from tests.support.cluster import NO_PROFILE, Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    shared = Cluster(tmp_path_factory.mktemp("pbs"), NO_PROFILE + "[queues.long]\n").up(nodes=2)
    yield shared
    shared.down()


def number(job):
    return job.partition(".")[0].removesuffix("[]")


def states(cluster, *words):
    rows = [line.split() for line in cluster.ok("qstat", *words).splitlines()[2:]]
    return {row[0]: row[4] for row in rows}


def test_a_windows_script_runs_with_its_arguments_variables_and_nodes(cluster):
    script = cluster.work / "sim.pbs"
    text = b'#!/bin/sh\r\n#PBS -l nodes=2:ppn=2\r\necho "$1|$IDS|$PBS_JOBID"; cat $PBS_NODEFILE\r\n'
    script.write_bytes(text)
    done = cluster.run("qsub", "sim.pbs", "-F", "'a b' c", "-v", "IDS", env={"IDS": "x,\udcff"})
    assert (done.returncode, done.stderr) == (0, "")
    job = done.stdout.strip()
    attributes = cluster.wait_for(job)
    first, *nodes = (cluster.work / f"sim.pbs.o{number(job)}").read_bytes().splitlines()
    assert first == b"a b|x,\xff|" + job.encode()
    assert sorted(nodes) == [b"n1", b"n1", b"n2", b"n2"]
    assert (attributes["exit_status"], attributes["Resource_List.nodect"]) == ("0", "2")
    assert script.read_bytes() == text


def test_notes_go_only_to_a_terminal_and_are_kept_on_the_job(cluster):
    script = "date\n#PBS -q long\n"
    piped = cluster.run("qsub", "-h", stdin=script)
    assert (piped.returncode, piped.stderr) == (0, "")
    assert "line 2 is ignored" in " ".join(
        cluster.ok("qdeck", "show", piped.stdout.strip()).split()
    )
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb") as stderr:
        options = {"cwd": cluster.work, "env": cluster.env, "stderr": stderr, "text": True}
        assert subprocess.check_output(["qsub", "-h", "-z"], input=script, **options) == ""
        assert b"qsub: note: Script line 2 is ignored" in screen.read(4096)


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("qsub nosuch.sh", 1, "script file 'nosuch.sh' cannot be loaded - No such file"),
        ("qsub -o logs/run.out", 1, "mkdir -p"),
        ("qsub -y", 2, "qsub --help"),
        ("qsub -l mem=4000", 168, "4000mb"),
        ("qsub -q lnog", 172, "long"),
        ("qsub -l foo=1", 189, "no resource 'foo'"),
        ("qsub -l nodes=1:ppn=5", 190, "cores"),
        ("qsub -W depend=afterok:9999", 208, "9999"),
        ("qsub -t 5-1", 235, "1-5"),
        ("qstat 9999", 153, "qstat: Unknown Job Id Error 9999.srv"),
        ("qstat lnog", 172, "Unknown queue destination lnog"),
        ("qstat 1x", 1, "is not a job id"),
        ("qdel 9999", 153, "qdel: nonexistent job id: 9999"),
        ("qdel abc", 1, "illegally formed job identifier: abc"),
        ("qdel", 2, "Name at least one job"),
        ("qhold 9999", 153, "Unknown Job Id"),
        ("qhold -h 9999", 2, "-h takes"),
        ("qalter -N x 9999", 153, "Unknown Job Id"),
        ("qalter -v A=1 1", 2, "cannot be changed"),
        ("checkjob 9999", 1, "ERROR:  cannot locate job '9999'"),
    ],
)
def test_errors_have_torque_s_exit_codes(cluster, command, code, words):
    done = cluster.run(*command.split(), stdin="true\n")
    assert (done.returncode, done.stdout) == (code, "")
    assert words in done.stderr


def test_qstat_shows_each_state_and_filters(cluster):
    running = cluster.qsub("-l", "nodes=2:ppn=4", script=cluster.gated("states"))
    cluster.wait_for(running, "R")
    queued, held = cluster.qsub("-q", "long"), cluster.qsub("-h")
    dependent = cluster.qsub("-W", f"depend=afterok:{running}")
    deferred = cluster.qsub("-a", "209901010000")
    expected = {running: "R", queued: "Q", held: "H", dependent: "H", deferred: "W"}
    assert states(cluster).items() >= expected.items()
    assert states(cluster, *expected) == expected
    assert states(cluster, "long") == {queued: "Q"}
    assert cluster.attributes(dependent)["Hold_Types"] == "s"
    assert "cores" in cluster.attributes(queued)["comment"]

    row, hosts = cluster.ok("qstat", "-rn").splitlines()[5:]
    assert (row.split()[0], row.split()[9], hosts) == (running, "R", "   n1/0-3+n2/0-3")
    assert running not in cluster.ok("qstat", "-i").split()
    assert "core" in cluster.ok("qstat", "-s1", queued).splitlines()[5]
    assert running in cluster.ok("qstat", "-u", f"nobody,{row.split()[1]}").split()
    assert cluster.ok("qstat", "-u", "nobody") == ""
    assert cluster.ok("qstat", "-Q", "long").splitlines()[2].split()[:6] == [
        "long", "0", "1", "yes", "yes", "1",
    ]  # fmt: skip
    assert "Queued:1 Held:0" in cluster.ok("qstat", "-Qf", "long")

    mixed = cluster.run("qstat", "9999", running)
    assert mixed.returncode == 153 and running in mixed.stdout

    surprise = cluster.run("qhold", running)
    assert surprise.returncode == 0 and "running" in surprise.stderr
    assert cluster.ok("qdel", "all") == ""
    assert cluster.wait_for(running)["exit_status"] == "271"
    assert "exit_status" not in cluster.attributes(held)
    assert cluster.run("qdel", running).returncode == 170


def test_an_array_is_one_row_and_its_tasks_can_be_steered(cluster):
    array = cluster.qsub("-h", "-t", "1-4", "-N", "arr", script="echo $PBS_ARRAYID\n")
    task = [array.replace("[]", f"[{index}]") for index in range(5)]
    assert states(cluster, array) == {array: "H"}
    cluster.ok("qdel", "-t", "2-3", "-m", "not needed", array)
    cluster.ok("qalter", "-t", "%1", array)
    assert states(cluster, "-t", array) == dict(zip(task[1:], "HCCH", strict=True))
    assert cluster.attributes(array)["job_array_request"] == "1-4%1"
    assert cluster.attributes(task[2])["Job_Name"] == "arr-2"
    comment = cluster.attributes(task[2])["comment"]
    assert "not needed" in comment and comment.count("cancelled") == 1
    cluster.ok("qrls", array)
    cluster.wait_for(array)
    assert (cluster.work / f"arr.o{number(array)}-4").read_text() == "4\n"


def test_qalter_changes_takes_back_and_releases(cluster):
    job = cluster.qsub("-h", "-l", "mem=1gb", script="echo moved\n")
    cluster.ok("qalter", "-l", "mem=,walltime=2:00", "-N", "new", "-o", "moved.txt", job)
    attributes = cluster.attributes(job)
    assert (attributes["Job_Name"], attributes["Resource_List.walltime"]) == ("new", "00:02:00")
    assert "Resource_List.mem" not in attributes
    cluster.ok("qalter", "-h", "n", job)
    cluster.wait_for(job)
    assert (cluster.work / "moved.txt").read_text() == "moved\n"


def test_a_listing_of_many_pages_neither_skips_nor_repeats(cluster):
    array = cluster.qsub("-h", "-t", "1-12000")
    listed = [line.split()[0] for line in cluster.ok("qstat", "-t", array).splitlines()[2:]]
    assert listed == [array.replace("[]", f"[{index}]") for index in range(1, 12001)]
    cluster.ok("qdel", array)


def test_maui_s_commands_end_in_the_plain_explanation(cluster):
    first = cluster.qsub("-l", "nodes=2:ppn=4,walltime=10:00", script=cluster.gated("maui"))
    cluster.wait_for(first, "R")
    job = number(cluster.qsub("-l", "nodes=1:ppn=2,mem=2gb,walltime=1:00:00"))
    summary = cluster.json("why", job)["summary"]
    checked = cluster.ok("checkjob", "-v", job).splitlines()
    assert checked[:3] == [f"checking job {job}", "", "State: Idle"]
    assert {"Dedicated Resources Per Task: PROCS: 1  MEM: 1024M", summary} <= set(checked)
    assert any(line.startswith("n2 ") for line in checked)
    started = cluster.ok("showstart", job).splitlines()
    assert started[0] == f"job {job} requires 2 procs for 1:00:00"
    assert started[1].startswith("Earliest start in         00:") and summary in started
    assert "[n1:4][n2:4]" in cluster.ok("checkjob", first)
    cluster.open_gate("maui")
    cluster.wait_for(job)


def test_help_fits_a_terminal_and_the_version_reads_as_torque_s(cluster):
    for command in ("qsub", "qstat", "qdel", "qhold", "qrls", "qalter", "checkjob", "showstart"):
        lines = cluster.ok(command, "--help").splitlines()
        assert lines[0].startswith(f"usage: {command} ") and max(map(len, lines)) <= 80
    assert cluster.ok("qstat", "--version").startswith("Version: 6.1.3\nCommit: qdeck ")


def test_an_ended_job_leaves_the_listing_but_answers_to_its_id(start_cluster):
    brief = start_cluster(settings=f"keep_completed = 0\n{NO_PROFILE}")
    job = brief.qsub(script="exit 3\n")
    assert brief.wait_for(job)["exit_status"] == "3"
    assert brief.ok("qstat") == ""
    assert states(brief, job) == {job: "C"}
