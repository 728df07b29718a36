"""Old scripts on Slurm: what they ask for, and what they find when they run."""

import os
import time

import pytest

from tests.support.cluster import wait_until

MERGED = "#PBS -l nodes=4:ppn=4,mem=6MB,walltime=1:00\ntrue\n"


def number(job):
    return job.partition(".")[0].removesuffix("[]")


def test_a_job_can_depend_on_a_whole_array(login):
    array = login.qsub("-N", "x", "-t", "1-1", script=login.gated(then="echo $PBS_JOBID"))
    after = login.qsub("-W", f"depend=afterany:{array}")
    assert array == f"{number(array)}[].hpc"
    wait_until(lambda: f"job {number(array)} to end" in login.ok("qdeck", "why", after))
    login.open_gate()
    assert login.wait_for(after)["exit_status"] == "0"
    assert (login.work / f"x.o{number(array)}-1").read_text() == f"{number(array)}[1].hpc\n"


def test_one_failed_task_decides_the_conditions_on_an_array(login):
    script = login.gated(then='[ "$PBS_ARRAYID" != 3 ] || [ -e "$PBS_O_WORKDIR/mended" ]')
    array = login.qsub("-t", "1-5:2", script=script)
    good, bad = (login.qsub("-W", f"depend={kind}:{array}") for kind in ("afterok", "afternotok"))
    login.open_gate()
    assert login.wait_for(bad)["exit_status"] == "0"
    login.wait_for(good)
    assert login.json("why", good)["reasons"][0]["code"] == "dependency_failed"
    assert "1 of 3 tasks failed" in login.ok("qdeck", "why", array)
    assert "would never start" in login.refused("qsub", "-W", f"depend=afterok:{array}")

    (login.work / "mended").touch()
    again = login.json("retry", array, "--failed")["job"]
    assert login.wait_for(again)["job_array_request"] == "3"
    assert login.json("why", again)["reasons"][0]["code"] == "success"


def test_a_dependency_that_slurm_would_take_for_met_is_refused(login):
    assert "no job 987654" in login.refused("qsub", "-W", "depend=afterok:987654")
    assert "sbatch" not in login.calls()


@pytest.mark.parametrize(
    ("options", "shown", "slurm_has"),
    [
        ("nodes=2:ppn=3,mem=3MB -l mem=2MB,walltime=2:00", "2:ppn=3 2mb 00:02:00", "2 6 1M 2:00"),
        ("nodes=2:ppn=3,mem=4MB,nodes=3:ppn=1,mem=5MB", "3:ppn=1 5mb 00:01:00", "3 3 2M 1:00"),
        ("nodes=1:ppn=6", "1:ppn=6 6mb 00:01:00", "1 6 6M 1:00"),
    ],
)
def test_repeated_resource_lists_merge(login, options, shown, slurm_has):
    job = login.qsub("-h", "-l", *options.split(), script=MERGED)
    attributes = login.attributes(job)
    assert [attributes[f"Resource_List.{n}"] for n in ("nodes", "mem", "walltime")] == shown.split()
    names = "NumNodes", "NumCPUs", "MinMemory", "TimeLimit"
    assert [login.slurm.field(number(job), name) for name in names] == slurm_has.split()


def test_too_much_memory_is_refused_with_a_request_that_fits(login):
    said = login.refused("qsub", "-l", "mem=8gb,nodes=1:ppn=4,walltime=01:00:00")
    assert "8 GiB" in said and "7.1 GiB" in said and "mem=7300mb" in said
    assert "only 5" in login.refused("qsub", "-l", "nodes=9")
    assert "at most 10 minutes" in login.refused("qsub", "-q", "small", "-l", "walltime=1:00:00")


def test_a_job_waits_for_the_node_that_is_down_and_then_starts(login):
    login.slurm.ok("scontrol", "update", "NodeName=n1", "State=DOWN", "Reason=bad | disk")
    wait_until(lambda: login.node("n1")["state"] == "down")
    job = login.qsub("-l", "nodes=1:ppn=4:fast,mem=7gb")
    wait_until(lambda: "n1 has been down" in login.ok("qdeck", "why", job))
    assert login.node("n1")["note"] == "bad | disk"
    login.slurm.ok("scontrol", "update", "NodeName=n1", "State=RESUME")
    assert login.wait_for(job)["exec_host"].startswith("n1/")


def test_five_nodes_means_five_nodes(login):
    options = "-l", "nodes=5:ppn=1", "-j", "oe", "-N", "TestJob", "-q", "medium", "-o", "output.txt"
    job = login.qsub(*options, script="cat $PBS_NODEFILE; echo $PBS_NP $PBS_QUEUE $PWD >&2\n")
    login.wait_for(job)
    words = (login.work / "output.txt").read_text().split()
    assert words == ["n1", "n2", "n3", "n4", "n5", "5", "medium", str(login.user_home)]


def test_whole_nodes_still_get_equal_shares(login):
    script = "cat $PBS_NODEFILE; srun sh -c 'echo $SLURMD_NODENAME' | sort\n"
    login.wait_for(login.qsub("-n", "-l", "nodes=n2:ppn=2+n3:ppn=2", "-o", "even", script=script))
    assert (login.work / "even").read_text().split() == ["n2", "n2", "n3", "n3"] * 2


def test_loose_cores_are_listed_where_slurm_put_them(login):
    options = "-l", "procs=11", "-o", "loose", "-v", "PATH=/nowhere,UID=7"
    script = "echo $TMPDIR $NCPUS $QDECK_CORES; /bin/cat $PBS_NODEFILE\n"
    login.wait_for(login.qsub(*options, script=script))
    scratch, ncpus, cores, *lines = (login.work / "loose").read_text().split()
    assert len(lines) == 11 and max(map(lines.count, lines)) <= 8
    assert ncpus == cores == str(lines.count(lines[0]))
    assert scratch.startswith("/tmp/") and not os.path.exists(scratch)


def test_the_node_file_of_chunks_has_a_line_for_each_mpi_process(login):
    chunks = {
        "spread": "3:ncpus=4:mpiprocs=2",
        "named": "1:ncpus=2:host=n5+1:ncpus=2:mpiprocs=2:host=n4",
    }
    script = "echo $NCPUS; cat $PBS_NODEFILE\n"
    jobs = [login.qsub("-l", f"select={v}", "-o", k, script=script) for k, v in chunks.items()]
    login.ok("qdeck", "wait", *jobs)
    ncpus, *lines = (login.work / "spread").read_text().split()
    assert (ncpus, len(lines)) == ("4", 6) and {*map(lines.count, lines)} <= {2, 4}
    assert (login.work / "named").read_text().split() == ["2", "n4", "n4", "n5"]


@pytest.mark.parametrize("name", ["100%j'$(id)`id`;", "back\\slash"])
def test_awkward_text_reaches_the_job_unchanged(login, name):
    value = "a'b\"c $HOME `id`\r\nnext\x1b[31m \udcff"
    (login.user_home / ".profile").write_text("export FROM_PROFILE=yes TEXT=lost\n")
    script = '#!/bin/bash\nprintf "%s|" "$PBS_JOBNAME" "$TEXT" "$1" "$FROM_PROFILE"; greet\n'
    env = {"TEXT": value, "BASH_FUNC_greet%%": "() { echo hello; }"}
    job = login.qsub("-N", name, "-V", "-F", "'x  y'", script=script, env=env)
    path = login.work / f"{name}.o{number(job)}"
    assert login.wait_for(job)["Output_Path"].endswith(str(path))
    assert path.read_bytes() == f"{name}|{value}|x  y|yes|hello\n".encode(errors="surrogateescape")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_grid_engine_script_gets_its_variables_and_file_names(login):
    script = "#$ -N sweep -cwd -t 2-4:2 -pe smp 2\necho $JOB_ID $SGE_TASK_ID $NSLOTS $NHOSTS\n"
    (login.work / "sweep.sh").write_text(script + "cut -d' ' -f2,4 $PE_HOSTFILE\n")
    line = 'eval "$(qdeck env gridengine)"; qsub -terse sweep.sh; qstat >&2'
    done = login.run("sh", "-ec", line)
    assert "sweep" in done.stderr
    job = number(done.stdout)
    login.wait_for(job)
    assert (login.work / f"sweep.o{job}.4").read_text() == f"{job} 4 2 1\n2 UNDEFINED\n"


def test_an_sbatch_script_passes_through(login):
    script = "#!/bin/sh\n#SBATCH -J native -N2 --comment=mine -o %x-%j.txt\necho $HANDED $1\n"
    (login.work / "native.sh").write_text(script)
    job = login.qsub("-q", "medium", "-F", "word", "native.sh", env={"HANDED": "kept"})
    attributes, path = login.wait_for(job), login.work / f"native-{number(job)}.txt"
    assert path.read_text() == "kept word\n" and attributes["Output_Path"].endswith(str(path))
    assert (attributes["Job_Name"], attributes["queue"]) == ("native", "medium")
    assert login.slurm.field(number(job), "Comment") == "mine"
    assert login.slurm.ok("scontrol", "write", "batch_script", number(job), "-") == script


def test_options_for_an_sbatch_script_mean_what_they_mean_to_qsub(login):
    (login.work / "logs").mkdir()
    script = "#!/bin/sh\n#SBATCH -J own -N3 -n2 -e lost\necho $SLURM_MEM_PER_CPU; echo said >&2\n"
    options = "-t", "1-2", "-o", "logs", "-j", "oe", "-l", "pmem=300mb", "-W", "umask=027"
    job = number(login.qsub(*options, "-S", "/bin/bash", script=script))
    login.wait_for(job)
    path = login.work / f"logs/own.o{job}-2"
    assert path.read_text() == "300\nsaid\n" and path.stat().st_mode & 0o777 == 0o640
    shown = login.ok("qdeck", "show", f"{job}-2")
    assert str(path) in shown and "not told of -S" in shown and "setting nnodes to 2" in shown


def test_what_slurm_cannot_do_or_will_not_take_is_refused(login):
    assert "nodes=2:ppn=3" in login.refused("qsub", "-l", "nodes=1:ppn=2+1:ppn=3")
    said = login.refused("qsub", "-A", "nobody-has-this")
    assert "Slurm did not take the job" in said and "Invalid account" in said


def test_qdeck_run_runs_on_a_compute_node(login):
    line = "echo $SLURMD_NODENAME $PWD"
    login.ok(
        "qdeck", "wait", login.ok("qdeck", "run", "--output", "ran", "--", "sh", "-c", line).strip()
    )
    node, folder = (login.work / "ran").read_text().split()
    assert node in ("n1", "n2", "n3", "n4", "n5") and folder == str(login.work)


def test_a_job_waits_for_gpus_and_then_has_them(login):
    first = login.qsub("-l", "nodes=1:ppn=1:gpus=1", script=login.gated())
    login.wait_for(first, "R")
    script = "echo $CUDA_VISIBLE_DEVICES; cat $PBS_GPUFILE\n"
    job = login.qsub("-l", "nodes=1:ppn=1:gpus=2", "-o", "gpus", script=script)
    wait_until(lambda: login.json("why", job)["reasons"][0]["code"] == "gpus")
    login.open_gate()
    login.wait_for(job)
    assert (login.work / "gpus").read_text().split() == ["0,1", "n1-gpu0", "n1-gpu1"]


@pytest.mark.parametrize("options", ["", "-t 1"])
def test_exit_code_99_runs_a_job_again_unless_it_was_cancelled(login, options):
    (login.work / "again.sh").write_text(
        "trap 'exit 99' TERM\necho $RESTARTED >started.$JOB_ID\nsleep 300 & wait\nexit 99\n"
    )
    line = f'eval "$(qdeck env gridengine)"; qsub -terse -cwd -r y {options} again.sh'
    cancelled, signalled = jobs = [number(login.ok("sh", "-ec", line).strip()) for _ in range(2)]
    wait_until(lambda: all((login.work / f"started.{job}").exists() for job in jobs))
    login.ok("qdel", cancelled)
    login.ok("qsig", signalled)
    wait_until(lambda: login.slurm.field(cancelled, "State") not in ("RUNNING", "COMPLETING"))
    assert login.slurm.field(cancelled, "State") == "CANCELLED"
    wait_until(lambda: login.slurm.field(signalled, "RestartCnt") == "1")


def test_a_first_attempt_replaces_the_output_and_a_later_one_appends(login):
    (path := login.work / "attempts").write_text("an earlier job\n")
    script = "echo try $SLURM_RESTART_COUNT $SLURM_OPEN_MODE; sleep 300\n"
    job = number(login.qsub("-o", path, script=script))
    wait_until(lambda: path.read_text() == "try\n")
    login.slurm.ok("scontrol", "requeue", job)
    wait_until(lambda: login.slurm.field(job, "State") == "PENDING")
    # A node refuses a launch in the same second as it stopped the last.
    wait_until(lambda: time.time() > path.stat().st_mtime + 1)
    login.slurm.ok("scontrol", "update", f"JobId={job}", "StartTime=now")
    wait_until(lambda: "try 1" in path.read_text())
    assert path.read_text() == "try\ntry 1\n"


def test_the_output_of_an_array_from_sbatch_is_found(login):
    job = login.slurm.sbatch("--hold", "-a", "1-2", "-D", login.work)
    assert login.json("show", f"{job}-2")["output"] == f"{login.work}/slurm-{job}_2.out"
