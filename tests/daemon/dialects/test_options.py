"""qsub's command line: options, resources, paths and variables."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.core.site import Queue, Site
from qdeck_daemon.dialects.pbs.attributes import resources
from qdeck_daemon.reading.request import read_request

SITE = Site("srv", {"batch": Queue("batch")})


def test_every_option_becomes_its_setting_as_typed(qsub):
    assert qsub.values(
        "-N sim -q long -j oe -t 1-4%2 job.sh -h -a 1830 -p -5 -r n -S /bin/zsh -A lab -m ae "
        "-M a@b -W depend=afterok:1,afterany:2,umask=022 -lncpus=2,pmem=1g,cput=1:00,feature=fast"
    ) == {
        "name": "sim", "queue": "long", "join": "oe", "array": "1-4%2", "hold": "yes",
        "start_after": "1830", "priority": "-5", "rerun": "n", "shell": "/bin/zsh",
        "account": "lab", "mail_when": "ae", "mail_to": "a@b", "umask": "022", "cores": "2",
        "depend": "afterok:1,afterany:2", "pmem": "1g", "cput": "1:00", "feature": "fast",
    }  # fmt: skip


def test_a_plain_submission_needs_one_question_and_sets_nothing(qsub):
    submission = qsub.read("./job.sh")
    assert (submission.settings, submission.script_path) == ([], "/work/job.sh")
    (wanted,) = qsub.asked
    assert (wanted.script, wanted.environment, wanted.variables) == ("./job.sh", False, [])
    assert qsub.read("-").script_path == ""


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("-l nodes=2:ppn=3,mem=3MB -l mem=2MB,walltime=2:00", ("2:ppn=3", "2mb", "00:02:00")),
        ("-l nodes=2:ppn=3,mem=4MB,nodes=3:ppn=1,mem=5MB", ("3:ppn=1", "5mb", "00:01:00")),
        ("-l nodes=1:ppn=6", ("1:ppn=6", "6mb", "00:01:00")),
        ("-l mem=2G walltime=1:02:03:04 job.sh", ("4:ppn=4", "2gb", "26:03:04")),
        ("-l mem = 2048mb, walltime=90 job.sh", ("4:ppn=4", "2048mb", "00:01:30")),
        ("-l mem=1.5gb", ("4:ppn=4", "1536mb", "00:01:00")),
    ],
)
def test_resources_merge_by_name_and_are_shown_as_torque_shows_them(qsub, arguments, shown):
    submission = qsub.read(arguments, "#PBS -l nodes=4:ppn=4,mem=6MB,walltime=1:00\ntrue\n")
    listed = resources(read_request(submission.settings, SITE, [], 0, "job"))
    assert (listed["nodes"], listed["mem"], listed["walltime"]) == shown


def test_a_script_named_like_a_resource_list_is_still_the_script(qsub):
    assert qsub.read("-l mem=1gb rate=0.1.pbs").script_path == "/work/rate=0.1.pbs"


def test_nodes_and_ncpus_together(qsub):
    assert qsub.values("-l nodes=2:ppn=2,ncpus=4") == {"nodes": "2:ppn=2"}
    assert qsub.values("-l ncpus=4,nodes=1:fast") == {"nodes": "1:fast:ppn=4"}
    assert qsub.read("-l ncpus=4", "#PBS -l nodes=2:ppn=2\ntrue\n").settings[-1].key == "cores"


def test_slurm_s_placeholders_in_a_path_get_a_note(qsub):
    assert "$PBS_JOBID" in qsub.notes("-o out.%j")


def test_dependencies_add_up(qsub):
    script = "#PBS -W depend=afterok:1\ntrue\n"
    (setting,) = qsub.read("-W depend=afterany:2 -W depend=after:3", script).settings
    assert setting.value == "afterok:1,afterany:2,after:3"
    assert setting.source == "script line 1 and command line"


def test_virtual_memory_stands_in_for_real_memory(qsub):
    assert qsub.values("-l vmem=2gb") == {"mem": "2gb"}
    assert qsub.values("-l pvmem=2gb") == {"pmem": "2gb"}
    assert qsub.values("-l mem=1gb,vmem=2gb") == {"mem": "1gb"}
    assert "booked" in qsub.notes("-l vmem=2gb")
    assert "no effect" in qsub.notes("-l mem=1gb,vmem=2gb")


@pytest.mark.parametrize("hint", ["-l qos=high", "-c none", "-f", "-W x=QOS:a", "-X"])
def test_a_hint_is_accepted_with_a_note(qsub, hint):
    assert qsub.notes(hint) == f"Command line: {hint} is accepted, but has no effect in qdeck."


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-I -x date", "-x cannot be honoured"),
        ("-I -t 1-3", "no array"),
        ("-l gres=matlab", "cannot honour -l gres"),
        ("-l naccesspolicy=singleuser", "singlejob"),
        ("-W block=maybe", "block=true"),
        ("-cwd job.sh", 'eval "$(qdeck env gridengine)"'),
        ("-W stagein=a@b:c", "-W stagein cannot be honoured"),
        ("-b y hostname", "qsub -- COMMAND"),
        ("-terse job.sh", "Corrected:  qsub job.sh"),
        ("–l mem=1gb job.sh", "Corrected:  qsub -l mem=1gb job.sh"),
        ("-N", "-N needs a value"),
        ("-N -l mem=1gb", "-N needs a value"),
        ("-l walltime= job.sh", "-l walltime= has an empty value"),
        ("-W depend=", "empty value"),
        ("-o ''", "empty value"),
        ("job.sh in.txt 'a b'", "qsub -F 'in.txt '\"'\"'a b'\"'\"'' job.sh"),
        ("-v A=1 B=2 job.sh", "commas"),
        ('-F "it\'s"', "open quote"),
        ("-v 'A B'", "not a variable"),
        ("-o nowhere/run.out", "mkdir -p /work/nowhere"),
        ("-e 'no where/'", "mkdir -p '/work/no where'"),
        ("-o old.log/x", "is a file"),
        ("-o /etc/x", "may not write"),
        ("-o /etc/passwd", "may not write"),
        ("-o /root/x", "may not enter"),
        ("-o ~bob/x", "in full"),
        ("-d nowhere", "mkdir -p /work/nowhere"),
        ("-d /etc", "-o ~/ -e ~/"),
        ("-o job.sh ./job.sh", "overwrite its script"),
        ("-l nodes=2,ncpus=4", "nodes=COUNT:ppn=CORES"),
        ("-k y", "-k takes"),
    ],
)
def test_a_refusal_names_the_cause(qsub, arguments, words):
    assert words in qsub.refusal(arguments)


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        ("-o run.out", "/work/run.out"),
        ("-o ./logs//run.out", "/work/logs/run.out"),
        ("-o logs", "/work/logs/"),
        ("-o logs/", "/work/logs/"),
        ("-o .", "/work/"),
        ("-o ~/x", "/home/ann/x"),
        ("-o '$HOME/x'", "/home/ann/x"),
        ("-o '$PBS_O_WORKDIR/logs/$PBS_JOBID.log'", "/work/logs/$PBS_JOBID.log"),
        ("-o 'logs/${PBS_JOBNAME}/out'", "/work/logs/${PBS_JOBNAME}/out"),
        ("-o other:/work/x", "/work/x"),
        ("-o login:x", "/home/ann/x"),
        ("-o localhost:", "/work/"),
        ("-o run-12:30.log", "/work/run-12:30.log"),
        ("-o /dev/null", "/dev/null"),
        ("-d run -o x", "/work/run/x"),
        ("-w run -o x", "/work/run/x"),
        ("-k oe", "/home/ann/"),
        ("-k oe -o x", "/work/x"),
        ("-o nowhere/x -o x", "/work/x"),
        ("-o x -e nowhere/y -j oe", "/work/x"),
    ],
)
def test_output_paths_are_made_absolute(qsub, arguments, path):
    assert qsub.values(arguments)["output"] == path


def test_d_starts_the_job_in_the_folder_and_w_does_not(qsub):
    assert qsub.values("-d run/") == {"folder": "/work/run"}
    assert qsub.values("-w run") == {}
    assert (
        qsub.read("-d run").submitter.folder == qsub.read("-w run").submitter.folder == "/work/run"
    )


def test_a_read_only_folder_will_do_if_the_output_goes_elsewhere(qsub):
    assert qsub.values("-j oe -o ~/", folder="/etc")["output"] == "/home/ann/"
    assert "has been deleted" in qsub.refusal(folder="")


def test_script_arguments_are_split_as_by_a_shell(qsub):
    assert qsub.read(["-F", '-x "a b" c']).arguments == ["-x", "a b", "c"]


@pytest.mark.parametrize(
    ("listed", "variables"),
    [
        ("IDS", {"IDS": "a,b"}),
        ("IDS='a,b',N=2", {"IDS": "a,b", "N": "2"}),
        ('N=2,X="a,b"', {"N": "2", "X": "a,b"}),
        ("X=a\\,b", {"X": "a,b"}),
        ("X=1,2,3,N=2", {"X": "1,2,3", "N": "2"}),
        ("N=2,IDS,E=,Q=a=b", {"N": "2", "IDS": "a,b", "E": "", "Q": "a=b"}),
        ("UNSET", {}),
    ],
)
def test_variables_mean_the_same_on_the_command_line_and_in_a_directive(qsub, listed, variables):
    assert qsub.read(["-v", listed], env={"IDS": "a,b"}).variables == variables
    assert qsub.read([], f"#PBS -v {listed}\ntrue\n", {"IDS": "a,b"}).variables == variables


def test_a_directive_may_quote_the_whole_list_of_variables(qsub):
    script = "#PBS -v \"IDS='a,b',N=2\"\n#PBS -v A=1, B=2 C=3\ntrue\n"
    assert qsub.read(script=script).variables == {
        "IDS": "a,b",
        "N": "2",
        "A": "1",
        "B": "2",
        "C": "3",
    }


def test_only_the_named_variables_are_asked_for(qsub):
    qsub.read("-v A,B=1", "#PBS -v C\necho $SECRET\n", {"A": "1", "C": "2"})
    assert [name for wanted in qsub.asked for name in wanted.variables] == ["A", "C"]
    assert not any(wanted.environment for wanted in qsub.asked)


def test_the_whole_environment_comes_without_the_outer_job(qsub):
    inside = {"PBS_JOBID": "7[1].srv", "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_O_WORKDIR": "/old"}
    inside |= {"PBS_ARRAYID": "1", "PWD": "/old", "PBS_MINE": "kept", "A": "1", "B": "x\ny"}
    assert qsub.read("-v A=2 -V -v C=3", env=inside).variables == {
        "HOME": "/home/ann", "PBS_MINE": "kept", "A": "2", "B": "x\ny", "C": "3",
    }  # fmt: skip


@given(st.dictionaries(st.sampled_from("ABC"), st.text(st.sampled_from('ab,= "\n$é')), min_size=1))
def test_quoted_values_arrive_unchanged(qsub, variables):
    listed = ",".join(f"{name}='{value}'" for name, value in variables.items())
    assert qsub.read(["-v", listed]).variables == variables
