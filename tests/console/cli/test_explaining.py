"""`why`, `show`, `check` and `diff`, as a person reads them."""

import shlex

SCRIPT = "#!/bin/sh\n#PBS -q short\n#PBS -l mem=1gb\necho hi\n"


def test_why_gives_a_remedy_that_can_be_pasted(shared):
    for _ in range(2):
        shared.qsub("-l", "mem=5gb,walltime=10:00", script=shared.gated())
    job = shared.qsub("-l", "mem=6gb,walltime=1:00")
    answer = shared.json("why", job)
    assert answer["reasons"][0]["code"] == "memory"
    command = next(remedy["command"] for remedy in answer["remedies"] if remedy["starts_now"])

    lines = shared.ok("qdeck", "why", job, env={"COLUMNS": "50"}).splitlines()
    assert any(line.endswith(f"  {command}") for line in lines)
    assert "Node by node" in lines
    assert any("n1" in line for line in lines[lines.index("Node by node") :])
    shared.ok(*shlex.split(command))
    shared.ok("qdeck", "wait", job)


def test_show_gives_sources_setup_and_timeline(shared):
    job = shared.qsub("-l", "mem=2gb", "-v", "COLOUR=red\x1b[0m", script=SCRIPT)
    shared.ok("qdeck", "wait", job)
    text = " ".join(shared.ok("qdeck", "show", job, "--script").split())
    for expected in (
        "2 GiB",
        "(from command line) overrides 1gb from script line 3",
        "10 minutes (from queue default)",
        "node n",
        "interpreter /bin/sh",
        "#! line",
        "login shell no",
        f"folder {shared.user_home}",
        "COLOUR=red\\x1b[0m",
        "echo hi Timeline",
    ):
        assert expected in text


def test_check_reads_as_qsub_does_and_submits_nothing(shared):
    (shared.work / "job.pbs").write_text(SCRIPT)
    before = shared.json("jobs", "--all")
    text = shared.ok("qdeck", "check", "-h", "-lwalltime=2:00", "-N", "trial", "job.pbs")
    assert "2 minutes" in text
    assert "script line 3" in text
    request = shared.json("check", "-h", "-t", "1-9:2", "job.pbs")["reading"]["request"]
    assert (request["hold"], request["array"], request["queue"]) == (True, "1-9:2", "short")
    refused = shared.run("qdeck", "check", "-l", "mem=9gb", "job.pbs")
    assert (refused.returncode, "9 GiB" in refused.stderr) == (2, True)
    assert shared.json("jobs", "--all") == before


def test_check_on_a_terminal_needs_no_script(shared, terminal):
    assert "2 GiB" in terminal(shared, "qdeck", "check", "-l", "mem=2gb").read_until()


def test_diff_of_jobs_shows_both_sides(shared):
    left = shared.qsub("-v", "MODE=fast", script="echo one\n")
    right = shared.qsub("-v", "MODE=slow", script="echo two\n")
    shared.ok("qdeck", "wait", left, right)
    text = shared.ok("qdeck", "diff", left, right)
    for expected in "MODE", "fast", "slow", "-echo one", "+echo two":
        assert expected in text


def test_diff_of_nodes_probes_each_and_leaves_no_files(shared):
    comparison = shared.json("diff", "n1", "n2")
    assert (comparison["left"], comparison["right"], comparison["differences"]) == ("n1", "n2", [])
    probes = shared.json("history", "name:probe", "--limit", 2)
    assert sorted(probe["hosts"][:2] for probe in probes) == ["n1", "n2"]
    assert not list(shared.work.iterdir())


def test_diff_of_nodes_gives_up_on_a_full_node_and_cancels_its_probe(shared):
    shared.qsub("-l", "nodes=n2:ppn=4", script=shared.gated())
    done = shared.run("qdeck", "diff", "n2", "n1", "--timeout", 1)
    assert (done.returncode, "probe job for n2" in done.stderr) == (2, True)
    assert not shared.json("jobs", "name:probe", "state:waiting")


def test_check_and_submit_take_a_command_after_two_dashes(shared):
    assert "Nothing was submitted." in shared.ok("qdeck", "check", "--", "true")
    job = shared.ok("qdeck", "submit", "-N", "said", "--", "echo", "--json", "--", "-h").strip()
    shared.ok("qdeck", "wait", job)
    assert shared.ok("qdeck", "logs", job) == "--json -- -h\n"
