"""Five things that went wrong at real sites, each done as the user there did it."""

from pathlib import Path

import pytest

from tests.support.cluster import wait_until

TOO_BIG = "mem=8gb,nodes=1:ppn=4,walltime=01:00:00"


def number(job):
    return job.partition(".")[0].removesuffix("[]")


def test_the_printed_id_of_an_array_is_a_dependency(site):
    (site.work / "x.sh").write_text("echo x >>$PBS_O_WORKDIR/order\n")
    (site.work / "y.sh").write_text("echo y >>$PBS_O_WORKDIR/order\n")
    child = site.ok("bash", "-ec", "A=$(qsub -t 1-1 x.sh); qsub -W depend=afterany:$A y.sh")
    assert site.wait_for(child.strip())["exit_status"] == "0"
    assert (site.work / "order").read_text() == "x\ny\n"


def test_each_spelling_of_an_id_means_the_whole_array_or_one_task(site):
    script = f'[ "$PBS_ARRAYID" = 3 ] && {{ {site.gated("third", "exit")} }}\n{site.gated()}'
    array = site.qsub("-t", "1-3", script=script)
    n = number(array)
    whole = [site.qsub("-W", f"depend=afterok:{id}") for id in (array, n, f"{n}.srv", f"{n}[]")]
    single = [site.qsub("-W", f"depend=afterok:{id}") for id in (f"{n}[3]", f"{n}-3")]
    assert site.states(*whole, *single) == "HHHHHH"
    site.open_gate("third")
    assert [site.wait_for(job)["exit_status"] for job in single] == ["0", "0"]
    assert site.states(*whole) == "HHHH"
    site.open_gate()
    assert [site.wait_for(job)["exit_status"] for job in whole] == ["0"] * 4


@pytest.mark.parametrize(
    ("failing", "running"),
    [
        (0, {"afterok", "afterokarray", "afterany", "afteranyarray"}),
        (1, {"afternotok", "afterany", "afteranyarray"}),
        (3, {"afternotok", "afternotokarray", "afterany", "afteranyarray"}),
    ],
)
def test_conditions_on_an_array_follow_how_many_tasks_failed(site, failing, running):
    array = site.qsub("-h", "-t", "1-3", script=f"[ $PBS_ARRAYID -gt {failing} ]\n")
    kinds = [f"after{how}{end}" for how in ("ok", "notok", "any") for end in ("", "array")]
    children = {kind: site.qsub("-W", f"depend={kind}:{array}") for kind in kinds}
    site.ok("qrls", array)
    site.wait_until_idle()
    ends = {row["id"]: row["reason_code"] for row in site.json("jobs")}
    assert {kind: ends[number(job)] for kind, job in children.items()} == {
        kind: "success" if kind in running else "dependency_failed" for kind in kinds
    }


def test_children_of_an_array_show_its_progress_and_then_run_or_end(site):
    array = site.qsub("-t", "1-3", script=f"[ $PBS_ARRAYID != 3 ] && exit 0\n{site.gated()}")
    runs, ends = (site.qsub("-W", f"depend={kind}:{array}") for kind in ("afterok", "afternotok"))
    wait_until(lambda: "2 of 3 done" in site.ok("qdeck", "why", runs))
    assert site.states(runs, ends) == "HH"
    site.open_gate()
    assert site.wait_for(runs)["exit_status"] == "0"
    assert "can no longer come true" in site.wait_for(ends)["comment"]
    assert not list(site.work.glob(f"STDIN.o{number(ends)}"))


def test_afternotok_waits_until_every_task_has_ended(site):
    array = site.qsub("-t", "1-2", script=f"[ $PBS_ARRAYID = 1 ] && exit 1\n{site.gated()}")
    child = site.qsub("-W", f"depend=afternotok:{array}")
    site.wait_for(f"{number(array)}[1]")
    assert site.states(child) == "H"
    site.open_gate()
    assert site.wait_for(child)["exit_status"] == "0"


def test_a_dependency_on_an_unknown_job_is_refused(site):
    assert "There is no job 99999" in site.refused("qsub", "-W", "depend=afterok:99999")
    assert site.json("jobs", "state:active") == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-l nodes=2:ppn=3,mem=3MB -l mem=2MB,walltime=2:00", ["2:ppn=3", "2mb", "00:02:00"]),
        ("-l nodes=2:ppn=3,mem=4MB,nodes=3:ppn=1,mem=5MB", ["3:ppn=1", "5mb", "00:01:00"]),
        ("-l nodes=1:ppn=6", ["1:ppn=6", "6mb", "00:01:00"]),
    ],
)
def test_repeated_resources_merge(site, options, expected):
    script = "#PBS -l nodes=4:ppn=4,mem=6MB,walltime=1:00\ntrue\n"
    job = site.qsub("-h", *options.split(), script=script)
    attributes = site.attributes(job)
    assert [attributes[f"Resource_List.{key}"] for key in ("nodes", "mem", "walltime")] == expected
    choices = site.json("show", job)["reading"]["choices"]
    nodes = next(choice for choice in choices if choice["winner"]["key"] == "nodes")
    assert nodes["winner"]["source"] == "command line"
    assert [nodes["beaten"][-1][key] for key in ("value", "source")] == ["4:ppn=4", "script line 1"]


def test_a_job_too_big_for_every_node_is_refused_with_a_request_that_fits(site):
    refusal = site.refused("qsub", "-l", TOO_BIG)
    assert "needs 8 GiB on one node" in refusal and "7.1 GiB" in refusal
    fixes = [line.partition(":  ")[2] for line in refusal.splitlines()[1:]]
    assert fixes[0] == "-l mem=7300mb"
    for fix in fixes:
        assert site.wait_for(site.qsub("-l", TOO_BIG, *fix.split()))["exit_status"] == "0"


def test_a_job_waits_for_the_one_big_node_and_starts_when_it_returns(start_cluster):
    cluster = start_cluster(nodes=1, cores=8, memory="7300mb")
    with cluster.extra_agent("big", cores=8, memory=16 * 2**30) as agent:
        agent.kill()
    wait_until(lambda: cluster.node("big")["state"] == "down")
    job = cluster.qsub("-l", TOO_BIG)
    reason = cluster.json("why", job)["reasons"][0]
    assert reason["code"] == "nodes_unavailable" and "big" in reason["text"]
    assert cluster.states(job) == "Q"
    with cluster.extra_agent("big", cores=8, memory=16 * 2**30):
        ended = cluster.wait_for(job)
        cluster.down()
    assert (ended["exit_status"], ended["exec_host"]) == ("0", "big/0-3")


@pytest.mark.parametrize("crowded", [False, True])
def test_five_nodes_means_five_nodes(site, crowded):
    header = "#PBS -l nodes=5:ppn=1\n#PBS -j oe -N TestJob -q medium -o output.txt"
    if crowded:
        site.qsub("-l", "nodes=1:ppn=8", script=site.gated())
    job = site.qsub(script=f'{header}\ncat "$PBS_NODEFILE"\necho finished >&2\n')
    if crowded:
        assert site.states(job) == "Q"  # Although 32 cores are free on the other four.
        site.open_gate()
    assert site.wait_for(job)["queue"] == "medium"
    *hosts, last = (site.work / "output.txt").read_text().split()
    assert (sorted(hosts), last) == (["n1", "n2", "n3", "n4", "n5"], "finished")
    assert not list(site.work.glob("TestJob.*"))


def test_each_run_records_where_and_how_it_ran(site):
    script = '#!/bin/sh\necho "$(readlink /proc/$$/exe) $PWD $FLAVOUR"\n'
    options = "-l", "nodes=n3", "-d", site.work, "-v", "FLAVOUR=mint", "-o", "seen"
    site.wait_for(job := site.qsub(*options, script=script))
    assert (site.work / "seen").read_text() == f"{Path('/bin/sh').resolve()} {site.work} mint\n"
    shown = " ".join(site.ok("qdeck", "show", job).split())
    facts = "node n3", "interpreter /bin/sh (the script's #! line)", "login shell no"
    for fact in *facts, f"folder {site.work}", "FLAVOUR=mint":
        assert fact in shown
