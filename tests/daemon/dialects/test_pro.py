"""PBS Pro's forms, and scripts written for other systems."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.core.site import Queue, Site
from qdeck_daemon.dialects.launching import build_launch
from qdeck_daemon.dialects.pbs.submission import read_submission
from qdeck_daemon.reading.request import read_request
from qdeck_protocol.commands import Found, Handed
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key, Request, Setting, Submitter
from qdeck_protocol.runs import Run, RunKey, Share

SITE = Site("srv", {"batch": Queue("batch")})


def launch(submission, task=None, gpus=(), **cores):
    shares = tuple(Share(node, tuple(range(n)), 0, gpus) for node, n in cores.items())
    values = {each.key: each.value for each in submission.settings}
    request = Request("sim", "batch", output=values.get("output", ""))
    return build_launch(SITE, "ann", request, submission, Run(RunKey(7, task), shares, 0))


def ranks(order):
    return Counter(order.files["PBS_NODEFILE"].split())


@pytest.mark.parametrize(
    ("resources", "values"),
    [
        ("select=1:ncpus=4:mem=14GB", {"cores": "4", "mem": "14gb"}),
        ("select=ncpus=4", {"cores": "4"}),
        ("select=3", {"procs": "3"}),
        ("select=2:ncpus=4:mem=8gb", {"procs": "8/4", "mem": "16gb"}),
        ("SELECT=2:NCPUS=4, PLACE=Scatter", {"nodes": "2:ppn=4"}),
        ("place=pack:excl,select=2:ncpus=2+1", {"cores": "5", "exclusive": "yes"}),
        ("select=1:ncpus=1+2:ncpus=4", {"nodes": "1:ppn=1+2:ppn=4"}),
        ("select=2:ncpus=2:host=n1+1:host=n2", {"nodes": "n1:ppn=4+n2:ppn=1"}),
        ("select=2:ncpus=2:fast=true", {"procs": "4/2", "feature": "fast"}),
        ("select=2:ncpus=2:ngpus=1", {"nodes": "2:ppn=2", "gpus": "1"}),
        ("select=2:ngpus=1,place=pack", {"cores": "2", "gpus": "2"}),
        ("select=1:ncpus=2:mem=2gb+1:ncpus=2:mem=1gb", {"procs": "4/2", "mem": "4gb"}),
        ("select=1:mem=8gb,select=1:ncpus=2", {"cores": "2"}),
        ("select=1:mem=8gb,nodes=2", {"nodes": "2"}),
        ("select=1:mem=8gb,mem=2gb", {"cores": "1", "mem": "2gb"}),
        ("nodes=1:gpus=2:exclusive_process:fast", {"nodes": "1:gpus=2:fast"}),
        ("ncpus=4,ngpus=2", {"cores": "4", "gpus": "2"}),
        ("gres=gpu:2,naccesspolicy=singlejob", {"gpus": "2", "exclusive": "yes"}),
    ],
)
def test_chunks_become_settings(qsub, resources, values):
    assert qsub.values(["-l", resources]) == values
    assert qsub.values(script=f"#PBS -l {resources}\ntrue\n") == values


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        ("select=1:ncpu=4", "Corrected:  qsub -l select=1:ncpus=4"),
        ("select=1:ppn=4", "Corrected:  qsub -l select=1:ncpus=4"),
        ("select=1:mem=4000", "Corrected:  qsub -l select=1:mem=4000mb"),
        ("select=1:walltime=1:00:00", "Corrected:  qsub -l select=1,walltime=1:00:00"),
        ("select=2,place=scater", "Corrected:  qsub -l select=2,place=scatter"),
        ("select=0", "number of chunks"),
        ("select=2:", "missing"),
        ("select=1:ngpus=1+1", "same number of GPUs"),
        ("select=host=a+host=b,place=pack", "different ones"),
        ("select=2000:mpiprocs=2000", "at most"),
    ],
)
def test_a_wrong_chunk_is_refused_with_the_fix(qsub, resources, words):
    assert words in qsub.refusal(["-l", resources])


@pytest.mark.parametrize(
    ("resources", "cores", "lines", "threads"),
    [
        ("select=2:ncpus=4", {"n1": 4, "n2": 4}, {"n1": 1, "n2": 1}, "4"),
        ("select=3:ncpus=4:mpiprocs=2:ompthreads=2", {"n2": 8, "n1": 4}, {"n2": 4, "n1": 2}, "2"),
        ("select=2:ncpus=2:mpiprocs=2,place=scatter:excl", {"a": 8, "b": 8}, {"a": 2, "b": 2}, "2"),
        ("select=1:ncpus=4:mpiprocs=3+1:ncpus=1", {"a": 4, "b": 1}, {"a": 3, "b": 1}, "4"),
        ("select=1:mpiprocs=2+2:host=n1.lab", {"n2": 1, "n1": 2}, {"n2": 2, "n1": 2}, "1"),
    ],
)
def test_the_node_file_has_a_line_for_each_mpi_process(qsub, resources, cores, lines, threads):
    order = launch(qsub.read(["-l", resources]), **cores)
    assert list(ranks(order).items()) == list(lines.items())
    assert order.variables["NCPUS"] == order.variables["OMP_NUM_THREADS"] == threads


def test_chunks_no_longer_count_once_the_cores_are_altered(qsub):
    submission = qsub.read("-l select=2:ncpus=4")
    submission.settings.append(Setting(Key.CORES, "3", "command line"))
    assert ranks(launch(submission, n1=3)) == {"n1": 3}


@given(
    st.lists(st.sampled_from([*"012:+,=. ", ":ncpus=2", ":mem=", "1gb", ":ngpus=1"])).map("".join)
)
def test_any_selection_is_read_or_refused(qsub, text):
    try:
        submission = qsub.read(["-l", f"select={text}"])
        assert read_request(submission.settings, SITE, [], 0, "job").request.demand.cores > 0
    except Refusal as refusal:
        assert "As written" in refusal.text


def test_j_names_its_files_as_pbs_pro_does(qsub):
    order = launch(qsub.read("-J 0-3"), 2, n1=1)
    assert (order.output, order.variables["PBS_ARRAY_ID"]) == ("/work/sim.o7.2", "7[].srv")
    assert launch(qsub.read("-J 0-3 -o 'a.^array_index^.log'"), 2, n1=1).output == "/work/a.2.log"


def test_gpus_are_listed_in_a_file(qsub):
    assert launch(qsub.read(), gpus=(0, 2), n1=1).files["PBS_GPUFILE"] == "n1-gpu0\nn1-gpu2\n"
    assert "PBS_GPUFILE" not in launch(qsub.read(), n1=1).files


def test_the_project_stands_for_the_account(qsub):
    assert qsub.values("-P lab") == {"account": "lab"}
    assert qsub.values("-A grant -P lab") == {"account": "grant"}


def test_a_command_after_two_dashes_needs_no_script(qsub):
    submission = qsub.read(["--", "./tool", "-N", "a b", "$X"])
    assert submission.script == b"#!/bin/sh\nexec /work/tool -N 'a b' '$X'\n"
    assert not any(wanted.script for wanted in qsub.asked)
    assert qsub.values("-- /bin/date", "\x7fELF\0\0") == {"name": "date"}
    assert qsub.values("-- ./job.sh", "#PBS -N mine\ntrue\n") == {"name": "mine"}


def test_an_interactive_job_takes_only_the_directives_of_a_script(qsub):
    assert qsub.read("-I", folder="/etc").script == INTERACTIVE_SCRIPT
    assert not any(wanted.script for wanted in qsub.asked)
    script = "#PBS -l ncpus=2\nrm x\n"
    assert qsub.values("-I job.sh", script) == {"cores": "2", "rerun": "no"}
    order = launch(qsub.read("-I job.sh", script), n1=2)
    assert order.script == INTERACTIVE_SCRIPT
    assert order.variables["PBS_ENVIRONMENT"] == "PBS_INTERACTIVE"


def test_the_console_reads_a_script_in_its_own_flavour(qsub):
    assert qsub.read(script="#$ -N a\ntrue\n", flavour=None).flavour == "gridengine"
    assert qsub.read("-cwd job.sh", "#$ -N a\ntrue\n", flavour=None).flavour == "gridengine"
    assert qsub.read(script="#PBS -N a\n#$ -N a\ntrue\n", flavour=None).flavour == "pbs"
    assert qsub.read(script="cat <<E\n#$ -N a\nE\n", flavour=None).flavour == "pbs"
    assert "qdeck env gridengine" in qsub.refusal(script="#$ -N a\ntrue\n")


@pytest.mark.parametrize(
    ("directives", "values"),
    [
        ("-J sim -p long --account=lab # -N 9", {"name": "sim", "queue": "long", "account": "lab"}),
        ("--time=90", {"walltime": "1:30:00"}),
        ("-t 2:30", {"walltime": "0:02:30"}),
        ("--time 1-12", {"walltime": "36:00:00"}),
        ("--time=1-02:03:04", {"walltime": "26:03:04"}),
        ("--mem=4000 -c 4", {"mem": "4000mb", "nodes": "1:ppn=4"}),
        ("--mem=4G -N 2 --ntasks-per-node=3", {"mem": "8gb", "nodes": "2:ppn=3"}),
        ("-n8 --mem-per-cpu=2G", {"procs": "8", "pmem": "2gb"}),
        ("-n 2 -c 4", {"procs": "8/4"}),
        ("--gres=gpu:a100:2 --exclusive", {"gpus": "2", "exclusive": "yes"}),
        (
            "--array=1-9%2 -o %x.%j",
            {"array": "1-9%2", "output": "/work/${PBS_JOBNAME}.${PBS_JOBID}"},
        ),
        ("--mail-type=END,FAIL -d afterok:3", {"mail_when": "ae", "depend": "afterok:3"}),
    ],
)
def test_a_slurm_script_is_refused_with_lines_that_work(qsub, directives, values):
    refusal = qsub.refusal(script=f"#SBATCH {directives}\n#SBATCH --qos=high\ntrue\n")
    offered = [line.strip() for line in refusal.splitlines() if line.startswith("    #PBS")]
    usual = {"join": "oe", "folder": "/work"}
    assert qsub.values(script="\n".join([*offered, "true\n"])) == values | usual
    assert "Not translated: --qos" in refusal


def test_slurm_is_left_to_read_its_own_directives():
    script = b"#SBATCH --qos=high\ntrue\n"
    handed = Handed(script, environment={"A": "1"}, paths={"/work": Found("folder", True)})
    read = read_submission([], Submitter("login", "/work"), handed, sbatch=True).submission
    assert (read.script, read.variables, read.extras) == (script, {"A": "1"}, {"sbatch": "yes"})


def test_no_note_denies_what_slurm_does_with_an_output_name():
    paths = {"/work": Found("folder", True), "/work/o-%j": Found("missing", False)}
    handed = Handed(b"#SBATCH --qos=high\ntrue\n", environment={}, paths=paths)
    given = ["-o", "o-%j", "-j", "eo"], Submitter("login", "/work"), handed
    assert read_submission(*given, sbatch=True).submission.notes == []


def test_keeping_output_files_despite_dash_r_is_noted(qsub):
    assert "-R oe is accepted, but has no effect" in qsub.read(["-R", "oe"]).notes[0]
