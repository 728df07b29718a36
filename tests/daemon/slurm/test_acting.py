"""Changing jobs on Slurm, and hearing why they wait and ended."""

import re
import shlex

from tests.support.cluster import wait_until

LONG = "sleep 300\n"


def why_has(login, job, text):
    return wait_until(lambda: text in (said := login.ok("qdeck", "why", job)) and said, 30)


def test_hold_release_requeue_and_cancel(login):
    job = login.qsub("-a", "2099-01-01T00:00", script=LONG).partition(".")[0]
    login.ok("qhold", job)
    assert login.slurm.field(job, "Reason") == "JobHeldUser" and login.states(job) == "H"
    login.ok("qalter", "-a", "", job)
    login.ok("qrls", job)
    login.wait_for(job, "R")
    assert "goes on" in login.ok("qdeck", "hold", job)
    login.ok("qdeck", "requeue", job)
    assert login.slurm.field(job, "RestartCnt") == "1"
    login.ok("qdel", job)
    login.wait_for(job)
    why_has(login, job, "cancelled")
    assert "already ended" in login.run("qdel", job).stderr
    assert "no job 987654" in login.run("qdel", "987654").stderr


def test_single_tasks_of_an_array(login):
    job = login.qsub("-h", "-t", "1-100000").partition("[")[0]
    login.ok("qdel", f"{job}[7]")
    login.ok("qdel", "-t", "100-199", f"{job}[]")
    login.ok("qrls", f"{job}[3]")
    login.wait_for(f"{job}[3]")
    login.ok("qalter", "-N", "rest", job)
    tasks = login.json("show", job)["row"]["tasks"]
    assert tasks == {"waiting": 99898, "running": 0, "done": 1, "failed": 0, "cancelled": 101}
    assert login.states(f"{job}[7]", f"{job}[8]") == "CH"
    assert "has no task 100001" in login.refused("qdel", "-t", "100001", f"{job}[]")


def test_many_jobs_take_one_call(login):
    jobs = [login.slurm.sbatch("--hold") for _ in range(20)]
    login.ok("qdel", *jobs)
    assert login.calls().count("scancel") == 1 and not login.slurm.ok("squeue", "-h")


def test_a_job_is_found_right_after_another_was_looked_for_in_vain(login):
    assert "no job 987654" in login.refused("qdel", "987654")
    login.ok("qdel", login.slurm.sbatch("--hold"))


def test_altering_reaches_slurm_and_the_job(login):
    script = "echo $PBS_NP $PBS_NUM_NODES $PBS_QUEUE\n"
    job = login.qsub("-h", "-o", "altered", "-l", "mem=600mb", script=script).partition(".")[0]
    login.ok("qalter", "-N", "other", "-q", "medium", "-l", "nodes=2:ppn=3,walltime=5:00", job)
    names = "Name", "NumNodes", "MinMemory", "TimeLimit"
    assert [login.slurm.field(job, name) for name in names] == ["other", "2", "300M", "5:00"]
    assert "cannot be changed" in login.refused("qalter", "-o", "elsewhere", job)
    login.ok("qrls", job)
    login.wait_for(job)
    assert (login.work / "altered").read_text() == "6 2 medium\n"


def test_altering_an_array_that_has_started_changes_the_rest(login):
    job = login.qsub("-t", "1-3%1", "-l", "walltime=9:00", script=login.gated()).partition("[")[0]
    login.wait_for(f"{job}[1]", "R")
    login.ok("qalter", "-q", "medium", "-l", "ncpus=2,walltime=5:00", job)
    shown = login.slurm.ok("squeue", "-h", "-j", job, "-S", "t", "-o", "%t %P %C %l")
    assert sorted(shown.splitlines()) == ["PD medium 2 5:00", "R batch 1 5:00"]
    assert "array's nodes once" in login.refused("qalter", "-l", "nodes=2", job)
    login.open_gate()


def test_an_alteration_that_slurm_would_misread_is_translated_or_refused(login):
    job = login.qsub("-h", "-l", "nodes=1:ppn=2:gpus=1,mem=1gb,walltime=9:00").partition(".")[0]
    assert "Name an amount" in login.refused("qalter", "-l", "mem=", job)
    assert "GPUs away" in login.refused("qalter", "-l", "nodes=1:gpus=0", job)
    login.ok("qalter", "-p", "-5", "-l", "walltime=", job)
    assert login.slurm.field(job, "TimeLimit") == "UNLIMITED" and login.states(job) == "H"
    job = login.slurm.sbatch("--hold", "-N1", "-n2", "--mem-per-cpu=500")
    assert "layout" in login.refused("qalter", "-l", "procs=2", job)
    login.ok("qalter", "-l", "ncpus=4", job)
    assert "MinMemoryCPU=500M" in login.slurm.ok("scontrol", "show", "job", job)


def test_changes_made_with_scontrol_are_shown_and_kept(login):
    job = login.qsub("-h", "-l", "mem=1gb,walltime=9:00").partition(".")[0]
    login.slurm.ok("scontrol", "update", f"JobId={job}", "TimeLimit=30", "MinMemoryNode=3000")
    wait_until(lambda: login.attributes(job)["Resource_List.walltime"] == "00:30:00")
    assert login.attributes(job)["Resource_List.mem"] == "3000mb"
    login.ok("qalter", "-l", "ncpus=2", job)
    assert login.slurm.field(job, "MinMemory") == "3000M"


def test_the_sites_default_memory_counts_in_the_verdicts(login):
    login.wait_for(login.slurm.sbatch("-p", "small", "--mem=7250", script=login.gated()), "R")
    said = login.json("why", login.qsub("-h", "-q", "small"))
    login.open_gate()
    assert {each["node"]: each["fit"] for each in said["nodes"]}["n5"] == "short_of_memory"


def test_a_choice_of_nodes_reaches_slurm_as_those_to_leave_out(login):
    first = min(node["name"] for node in login.json("nodes"))
    job = login.qsub("-h", "-l", f"hosts={first}").partition(".")[0]

    def lists():
        shown = login.slurm.ok("scontrol", "show", "job", job).replace("(null)", "")
        return re.search(r"ReqNodeList=(\S*) ExcNodeList=(\S*)", shown).groups()

    assert lists() == (first, "n[2-5]")
    login.ok("qalter", "-l", f"hosts=!{first}", job)
    assert lists() == ("", first)
    login.ok("qalter", "-l", "hosts=", job)
    assert lists() == ("", "")


def test_a_wait_for_cores_has_verdicts_and_a_remedy_that_works(login):
    blocker = login.slurm.sbatch("-p", "small", "-n6", "-t10", script=LONG)
    login.wait_for(blocker, "R")
    job = login.slurm.sbatch("-p", "small", "-N1", "-n4", "-t1", script=LONG)
    behind = login.slurm.sbatch("-p", "small", "-N1", "-n8", "-t1", script=LONG)
    assert f"until job {blocker} ends" in why_has(login, job, "Slurm estimates that it will start")
    assert "behind 1 job" in why_has(login, behind, "higher priority")
    why_has(login, job, "It is next")
    said = login.json("why", job)
    assert said["reasons"][0]["code"] == "cores"
    verdicts = {each["node"]: each["fit"] for each in said["nodes"]}
    assert (verdicts["n5"], verdicts["n1"]) == ("short_of_cores", "other_queue")
    commands = [each["command"] for each in said["remedies"]]
    assert commands == [f"qalter -l nodes=1:ppn=2 {job}", f"qalter -q batch {job}"]
    assert "sbatch" in login.calls()
    login.ok(*shlex.split(commands[0]))
    assert login.wait_for(job, "R")["exec_host"] == "n5/6-7"


def test_tasks_that_may_go_anywhere_are_not_judged_as_one_node(login):
    job = login.slurm.sbatch("--hold", "-n12")
    assert {each["fit"] for each in login.json("why", job)["nodes"]} == {"fits"}
    assert "12 cores on any nodes" in login.ok("qdeck", "show", job)


def test_a_reservation_in_the_way_is_named_with_a_walltime_that_fits(login):
    window = "start=now+30minutes", "duration=60", "flags=maint", "nodes=n5", "users=root"
    login.slurm.ok("scontrol", "create", "reservation", "ReservationName=fans", *window)
    try:
        job = login.qsub("-l", "nodes=n5,walltime=2:00:00").partition(".")[0]
        said = why_has(login, job, "Maintenance fans has 1 node from")
        assert "walltime of 2 hours would run into that" in " ".join(said.split())
        assert "free only until maintenance fans" in said
        remedy = login.json("why", job)["remedies"][0]
        assert re.search("(room for it now|at once) with a walltime of 2[78] min", remedy["text"])
        login.ok(*shlex.split(remedy["command"]))
        login.wait_for(job)
    finally:
        login.slurm.ok("scontrol", "delete", "ReservationName=fans")


def test_limits_come_with_their_numbers(login):
    slurm = login.slurm
    slurm.ok("sacctmgr", "-i", "add", "qos", "tight", "MaxTRESPerUser=cpu=6")
    slurm.ok("sacctmgr", "-i", "modify", "user", "root", "set", "qos+=tight")
    wait_until(lambda: not slurm.run("sbatch", "--test-only", "-q", "tight", "--wrap=:").returncode)
    jobs = [slurm.sbatch("-q", "tight", "-n4", script=LONG) for _ in range(2)]
    assert "QOS tight is 6, with 4 in use" in why_has(login, jobs[1], "limit on cores per user")

    job = slurm.sbatch("-p", "small", "-t", "60")
    said = why_has(login, job, "walltime of 1 hour, but partition small allows at most 10 minutes")
    assert f"qalter -l walltime=00:10:00 {job}" in said


def test_jobs_are_found_by_free_text_and_by_name(login):
    wanted = login.qsub("-h", "-N", "Needle", script=LONG)
    login.qsub("-h", "-N", "hay", script=LONG)
    for search in "needle", "name:eedl":
        assert [row["id"] for row in login.json("jobs", search)] == [wanted.partition(".")[0]]


def test_endings_are_explained(login):
    missing = login.qsub(script="echo before >&2\nno-such-program\n")
    crashed = login.slurm.sbatch("-o", login.work / "crash", script="kill -SEGV $$")
    stopped = login.slurm.sbatch("-o", "/dev/null", script=LONG)
    said = why_has(login, missing, "a command was not found")
    assert "no-such-program" in said
    why_has(login, crashed, "SIGSEGV")
    login.wait_for(stopped, "R")
    login.slurm.ok("scancel", stopped)
    why_has(login, stopped, "cancelled by root")


def test_nodes_show_what_each_job_really_has(login):
    login.wait_for(login.slurm.sbatch("-w", "n1", "-n5", "--gres=gpu:1", script=LONG), "R")
    wide = login.slurm.sbatch("-w", "n[1-2]", "-N2", "-n11", "--mem-per-cpu=200", script=LONG)
    hosts = login.wait_for(wide, "R")["exec_host"]
    cores = re.findall(r"CPU_IDs=(\S+)", login.slurm.ok("scontrol", "-d", "show", "job", wide))
    assert hosts == f"n1/{cores[0]}+n2/0-7"
    node = login.node("n1")
    assert (node["cores_used"], node["memory_used"]) == (8, 1100 * 2**20)
    assert (node["gpus"], node["gpus_used"]) == (2, 1)
    queues = {each["name"]: each for each in login.json("queues")}
    assert queues["batch"]["cores_used"] == 16
    assert queues["small"]["maxima"] == {"walltime": "00:10:00"}
