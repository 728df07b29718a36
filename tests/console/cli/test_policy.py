import csv
import io

import pytest

from qdeck_console.cli.accounting import spreadsheet_text
from tests.support.cluster import wait_until


def state(cluster, job):
    return cluster.json("show", job)["row"]["reason_code"]


def sleeper(cluster, *options):
    return cluster.ok("qdeck", "run", *options, "--", "sleep", "600").strip()


def test_a_reservation_is_made_listed_kept_to_and_removed(shared):
    options = "--at", "+1h", "--for", "2h", "--nodes", "n[1-2]", "--note", "new \x1b[31mdisks"
    shared.ok("qdeck", "reserve", "--name", "disks", *options)
    (made,) = shared.json("reservations")
    assert (made["nodes"], made["end"] - made["start"]) == (["n1", "n2"], 7200)
    listing = shared.ok("qdeck", "reservations")
    assert "maintenance" in listing and "new \\x1b[31mdisks" in listing
    assert shared.ok("qdeck", "gaps") == "8 cores are free for 59 minutes.\n"
    job = sleeper(shared, "--walltime", "2h")
    assert state(shared, job) == "set_apart"
    shared.ok("qdeck", "unreserve", "disks")
    wait_until(lambda: state(shared, job) == "running")
    assert shared.json("gaps") == [{"cores": 7, "seconds": None}]
    assert shared.json("reservations") == []


def test_a_reservation_for_a_misspelt_name_says_so(shared):
    said = shared.ok("qdeck", "reserve", "--name", "class", "--users", "root,@root,rooot,@rooot")
    shared.ok("qdeck", "unreserve", "class")
    assert said.endswith("The head node has no user 'rooot' or group 'rooot'.\n")


def test_queues_and_the_cluster_stop_and_go_on(shared):
    shared.ok("qdeck", "queue", "stop", "batch")
    shared.ok("qdeck", "queue", "close", "short")
    assert [row.split()[-1] for row in shared.ok("qdeck", "queues").splitlines()[1:3]] == [
        "stopped",
        "closed",
    ]
    assert "closed" in shared.refused("qdeck", "run", "--queue", "short", "true")
    first, second = sleeper(shared), sleeper(shared)
    shared.ok("qdeck", "start", second)
    assert (state(shared, first), state(shared, second)) == ("queue_stopped", "running")
    shared.ok("qdeck", "pause", "--note", "new switch")
    shared.ok("qdeck", "queue", "start", "batch")
    shared.ok("qdeck", "queue", "open", "short")
    assert state(shared, first) == "paused"
    assert "new switch" in shared.ok("qdeck", "queues") and "new switch" in shared.ok("qdeck")
    shared.ok("qdeck", "resume")
    wait_until(lambda: state(shared, first) == "running")


def test_suspend_resume_requeue_and_shares(shared):
    job = sleeper(shared, "--cores", "3")
    wait_until(lambda: state(shared, job) == "running")
    shared.ok("qdeck", "suspend", job)
    assert state(shared, job) == "suspended"
    shared.ok("qdeck", "resume", job)
    assert state(shared, job) == "running"
    rows = {(row["party"], row["name"]): row for row in shared.json("shares")["rows"]}
    assert rows["queue", "batch"]["running"]["cores"] == 3
    assert ["batch", "1", "0", "3"] in map(str.split, shared.ok("qdeck", "shares").splitlines())
    shared.ok("qdeck", "requeue", job)
    wait_until(lambda: len(shared.json("show", job)["runs"]) == 2)


def test_the_report_counts_ended_jobs_and_its_csv_holds_no_formula(shared):
    for script in "true\n", "false\n":
        shared.wait_for(shared.qsub("-A", "-2", script=script))
    options = "report", "--by", "Account", "--last", "all"
    rows = csv.DictReader(io.StringIO(shared.ok("qdeck", *options, "--csv")))
    assert ("'-2", "2", "1") in [(row["account"], row["jobs"], row["failed"]) for row in rows]
    assert ["-2", "2", "1"] in [row.split()[:3] for row in shared.ok("qdeck", *options).split("\n")]
    heading = shared.ok("qdeck", "report", "--last", "1h").splitlines()[0]
    assert heading.startswith("Jobs that ran, and ended since ")
    assert "-2" in [row["name"] for row in shared.json(*options)["rows"]]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("ann", "ann"),
        ("=1+1", "'=1+1"),
        (" @x", "' @x"),
        ("\t=1", "\\t=1"),
        ("a;+1;b", "a;'+1;b"),
        ("\udcff\n", "\\xff\\n"),
    ],
)
def test_text_for_a_spreadsheet(text, cell):
    assert spreadsheet_text(text) == cell


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("report --last 7", "12h, 7d or all"),
        ("report --last soon", "12h, 7d or all"),
        ("report --csv --json", "not both"),
        ("reserve --for 1h --until +2h", "not both"),
        ("reserve --users ,", "names nobody"),
        ("reserve --nodes n9", "n9"),
        ("unreserve nothing", "nothing"),
        ("queue stop bach", "batch"),
        ("suspend", "--all"),
        ("backup -", "ordinary file"),
    ],
)
def test_refusals(shared, words, advice):
    assert advice in shared.refused("qdeck", *words.split())


def test_nodes_are_drained_and_resumed_by_range(shared):
    for verb, expected in ("drain", "drained"), ("resume", "up"):
        shared.ok("qdeck", "node", verb, "n[1-2]")
        assert [node["state"] for node in shared.json("nodes")] == [expected] * 2
