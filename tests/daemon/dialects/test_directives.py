"""#PBS lines as people really write and paste them."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.dialects.scripts import MAX_SCRIPT
from qdeck_protocol.refusal import Refusal


@pytest.mark.parametrize(
    "header",
    [
        "#PBS -l mem=1gb,walltime=5",
        "#PBS -l mem=1gb -l walltime=5",
        "#PBS -l mem=1gb\n\n# why\n: ignored\n#PBS\n  #PBS-lwalltime=5",
        "#PBS -l mem=1gb walltime=5",
        "#PBS -l mem=1gb, walltime=5",
        "#PBS -l mem = 1gb , walltime = 5",
        "#PBS -l mem= 1gb walltime =5",
        "#PBS -l mem=1 gb,walltime=5,",
        "#PBS -l 'mem=1gb walltime=5'",
        "#PBS -l mem=1gb;walltime=5",
        "#PBS -l MEM=1gb,WallTime=5",
        "#PBS\t-l\tmem=1gb,walltime=5   ",
        "#PBS\xa0-l\xa0mem=1gb,\u200bwalltime=5",
        "#PBS\udca0-l mem=1gb,walltime=5",
        "#pbs -l mem=1gb,walltime=5",
        "#PBS -l mem=1gb,walltime=5  # don't use -q long – it’s slow",
        "#PBS -l mem=1gb # c:\\\n#PBS -l walltime=5",
        "#PBS -l mem=1gb,\\\nwalltime=5",
        "#PBS -l mem=1gb \\\n     -l walltime=5",
        "#PBS -l mem=1gb,\\ \n#PBS walltime=5",
        "#PBS -l mem=1gb,walltime=5\n##PBS -q off\n#PBS_O_WORKDIR is where we start",
    ],
)
def test_every_spelling_gives_the_same_request(qsub, header):
    assert qsub.values(script=f"#!/bin/sh\n{header}\ntrue\n") == {"mem": "1gb", "walltime": "5"}


def test_continuation_lines_are_not_run_as_commands(qsub):
    submission = qsub.read(script="#PBS -N a \\\n  -q b\n#PBS -p 1\ntrue\n")
    assert submission.script == b"#PBS -N a \\\n#  -q b\n#PBS -p 1\ntrue\n"
    assert [each.source[-1] for each in submission.settings] == ["1", "1", "3"]


@pytest.mark.parametrize(
    ("line", "cause", "corrected"),
    [
        ("#PBS –l nodes=1:ppn=4", "U+2013", "#PBS -l nodes=1:ppn=4"),
        ("#PBS \udc96l nodes=1", "typographic dash", "#PBS -l nodes=1"),
        ("#PBS -t 1—5", "U+2014", "#PBS -t 1-5"),
        ("#PBS -N “align”", "typographic quote", '#PBS -N "align"'),
        ("#PBS -l nodes=2,ppn=4", "colon", "#PBS -l nodes=2:ppn=4"),
        ("#PBS -l nodes=2 ppn=4", "colon", "#PBS -l nodes=2:ppn=4"),
        ("#PBS -l ppn=2", "colon", "#PBS -l nodes=1:ppn=2"),
        ("#PBS -l waltime=5", "Did you mean walltime?", "#PBS -l walltime=5"),
        ("#PBS -l h_vmem=4G", "Did you mean pmem?", "#PBS -l pmem=4G"),
        ("#PBS -l walltime 5:00", "name=value", "#PBS -l walltime=5:00"),
        ("#PBS -l walltime:5:00", "name=value", "#PBS -l walltime=5:00"),
        ("#PBS -l depend=afterok:1", "-W depend=", "#PBS -W depend=afterok:1"),
        ("#PBS -W afterok:1", "depend=TYPE", "#PBS -W depend=afterok:1"),
        ("#PBS -W depends=afterok:1", "Did you mean depend?", "#PBS -W depend=afterok:1"),
        ("#PBS walltime=5", "dash", "#PBS -l walltime=5"),
        ("#PBS l mem=1gb", "dash", "#PBS -l mem=1gb"),
        ("#PBS - l mem=1gb", "dash", "#PBS -l mem=1gb"),
        ("#PBS -1 mem=1gb", "Did you mean -l?", "#PBS -l mem=1gb"),
        ("#PBS -I mem=1gb", "lower-case L", "#PBS -l mem=1gb"),
        ("#PBS -Q long", "Did you mean -q?", "#PBS -q long"),
        ("#PBS --mem=4gb", "-l mem=", "#PBS -l mem=4gb"),
        ("#PBS -mem 4gb", "-l mem=", "#PBS -l mem=4gb"),
        ("#PBS --job-nam x", "-N", "#PBS -N x"),
        ("#PBS -q long the slow one", "comment", "#PBS -q long # the slow one"),
        ("#PBS -o my log", "quotes", '#PBS -o "my log"'),
        ("#PBS -cwd", "Grid Engine", "#PBS -d ."),
        ("#PBS -pe smp 4", "Grid Engine", "#PBS -l nodes=1:ppn=4"),
        ("#PBS -hold_jid 7,8", "Grid Engine", "#PBS -W depend=afterany:7:8"),
        ("#PBS -v IDS=a,b", "quotes", "#PBS -v IDS='a,b'"),
        ("#PBS -o logs/$PBS_JOBID/out", "cannot exist", "#PBS -o logs/$PBS_JOBID.out"),
    ],
)
def test_a_refusal_quotes_the_line_and_its_correction_is_accepted(qsub, line, cause, corrected):
    first, written, fixed = qsub.refusal(script=f"#!/bin/sh\n{line}\ntrue\n").splitlines()[:3]
    assert first.startswith("Script line 2: ") and cause in first
    assert written == "  As written: " + line.replace("\udc96", "\\x96")
    assert fixed == f"  Corrected:  {corrected}"
    submission = qsub.read(script=f"{corrected}\ntrue\n")
    assert submission.settings or submission.variables


def test_directives_below_a_command_stay_ignored_with_a_warning(qsub):
    submission = qsub.read(script="#!/bin/bash\nset -eu\n#PBS -l walltime=6:00:00\n")
    assert submission.settings == []
    assert "line 3 is ignored because line 2 (set -eu) is a command" in submission.notes[0]


def test_a_script_that_writes_other_scripts_gets_no_warning(qsub):
    assert qsub.notes(script="qsub <<'END'\n#PBS -N inner\n#SBATCH -n 2\nEND\n") == ""


@pytest.mark.parametrize("start", ["# PBS", "#PSB", "#!PBS"])
def test_a_line_that_is_nearly_a_directive_stays_a_comment_with_a_note(qsub, start):
    submission = qsub.read(script=f"{start} -q long\ntrue\n")
    assert submission.settings == []
    assert submission.notes[0].endswith("write: #PBS -q long")


@pytest.mark.parametrize(
    ("header", "system"),
    [("#$ -cwd", "Grid Engine"), ("#SBATCH --mem=4G", "Slurm"), ("date\n#$ -V", "Grid Engine")],
)
def test_another_system_s_script_never_runs_with_defaults(qsub, header, system):
    script = f"{header}\ntrue\n"
    assert system in qsub.refusal(script=script)
    assert qsub.values("-C ''", script) == {}
    assert qsub.values(script=f"#PBS -N both\n{script}") == {"name": "both"}


def test_a_commented_out_variable_is_no_grid_engine_directive(qsub):
    assert qsub.notes(script="#$MPIRUN -np 4 a.out\ntrue\n") == ""


def test_the_prefix_can_be_changed(qsub):
    assert qsub.values("-C '#$'", "#PBS -N a\n#$ -q b\ntrue\n") == {"queue": "b"}


def test_variables_are_filled_in_from_the_environment_and_from_the_command_line(qsub):
    script = "#PBS -l nodes=$N:ppn=${P}\n#PBS -A '$N'\ntrue\n"
    assert qsub.values("-v P=4", script, {"N": "2"}) == {"nodes": "2:ppn=4", "account": "$N"}
    assert "$N was filled in at submission, as '2'" in qsub.notes("-v P=4", script, {"N": "2"})


@pytest.mark.parametrize("option", ["-l nodes=$N", "-t 1-$(nproc)", "-o $LOGS/x", "-o `date`"])
def test_a_variable_without_a_value_is_refused(qsub, option):
    assert "Script line 1" in qsub.refusal(script=f"#PBS {option}\ntrue\n")


def test_a_name_keeps_a_variable_without_a_value_as_in_torque(qsub):
    submission = qsub.read(script="#PBS -N run$PBS_ARRAYID\ntrue\n", env={"PBS_ARRAYID": "3"})
    assert submission.settings[0].value == "run$PBS_ARRAYID"
    assert "kept as typed" in submission.notes[0]


@pytest.mark.parametrize(
    "script",
    ["#PBS -N a\n" * 1001, "#PBS -N " + "a" * 300_000, "#PBS -l " + "mem=1gb," * 1001],
    ids=["lines", "text", "resources"],
)
def test_limits_are_stated(qsub, script):
    assert "1,000" in qsub.refusal(script=script)


@pytest.mark.parametrize("unit", ["#\n", " ", "a<<b\n", "#PBS \\\n", "# PBS -\n", "x\n#PBS -h\n"])
def test_the_largest_script_is_read_or_refused_whatever_it_repeats(qsub, unit):
    script = "#!/bin/sh\n" + unit * ((MAX_SCRIPT - 10) // len(unit))
    try:
        assert qsub.read(script=script).script == script.encode()
    except Refusal as refusal:
        assert "256 KiB" in refusal.text


PIECES = [
    *("-l", "-v", "-W", "-o", "-e", "-d", "-w", "-N", "-F", "-k", "-j", "-S", "-q", "-pe", "--"),
    *(
        "mem",
        "ppn",
        "nodes",
        "depend",
        "A",
        "1",
        "oe",
        "logs",
        "~",
        "$A",
        "$PBS_JOBID",
        "$PBS_QUEUE",
    ),
    *" =,:/'\"\\#-@\0\x1b\xa0–\udcff",
    *[" "] * 12,
    "\n#PBS ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_anything_is_read_or_refused_in_printable_words(qsub, text):
    for arguments, script in (([], f"#PBS {text}\ntrue\n"), (text.split(" "), "true\n")):
        try:
            said = qsub.read(arguments, script).notes
        except Refusal as refusal:
            said = refusal.text.split("\n")
        assert all(line.isprintable() for line in said)


@given(st.text(st.sampled_from("ab1,=:/ \t'\"\\#–é"), min_size=1).filter(str.strip))
def test_a_quoted_value_arrives_unchanged(qsub, value):
    assert qsub.values(script=f"#PBS -A {shlex.quote(value)}\ntrue\n") == {"account": value}
