import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from qdeck_daemon.explain.ending import brief_ending, explain_ending
from qdeck_daemon.explain.ending_symptoms import Symptom, symptoms_in
from qdeck_protocol.jobs import Event, FailureGroup, Tally
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Share, Usage
from qdeck_protocol.units import GIB, HOUR, MIB
from tests.support.details import BASH, NOW, PLAIN, detail_of, ended
from tests.support.needs import need


def explain(*arguments, **options):
    return explain_ending(detail_of(*arguments, **options), NOW)


def failing(*lines, cause=End.EXIT_CODE, **options):
    return explain(ended(cause, exit_code=1, error_lines=lines), **options)


def codes(explanation):
    return [reason.code for reason in explanation.reasons]


def test_a_memory_kill_gives_the_limit_its_source_the_use_and_a_retry():
    ending = ended(End.MEMORY_LIMIT, signal=9, limit=GIB, used=1200 * MIB)
    why = explain(ending, "cores=2", "pmem=512mb", "mem=100mb", job="41[3]")
    assert why.summary == "Task 41[3] (align) was stopped for going over its memory limit."
    assert why.reasons[0].text == (
        "Its limit was 1 GiB (pmem=512mb, script line 3), and it was using 1.1 GiB on n1. "
        "The script was then ended by signal 9 (SIGKILL)."
    )
    [remedy] = why.remedies
    assert remedy.command == "qdeck retry 41-3 --memory 2gb"
    assert [(each.key, each.value) for each in remedy.settings] == [("mem", "2gb")]
    assert "attempt 1, and will not run again" in why.outlook
    assert "Its errors are in /data/align.e41" in why.remarks


def test_a_limit_on_one_node_is_scaled_to_the_whole_job():
    why = explain(ended(End.MEMORY_LIMIT, limit=GIB, used=GIB + MIB), "nodes=4", "mem=4gb")
    assert "leaves 1,024 MiB on n1. It was using 1,025 MiB there." in why.reasons[0].text
    assert why.remedies[0].command.endswith("--memory 8gb")


def test_a_timed_out_script_that_exits_0_is_no_success():
    why = explain(ended(End.WALLTIME, exit_code=0, limit=HOUR, used=HOUR + 1), "walltime=1h")
    assert (codes(why), why.reasons[0].offered) == (["walltime"], HOUR)
    assert why.reasons[0].text.endswith("The script then ended with exit code 0.")
    assert why.remedies[0].command == "qdeck retry 41 --walltime 02:00:00"


@pytest.mark.parametrize(
    ("cause", "limit", "words"),
    [
        (End.WALLTIME, HOUR, "Its walltime was 1 hour, and"),
        (End.CPU_TIME, HOUR, "Its CPU time limit was 1 hour, and"),
        (End.MEMORY_LIMIT, GIB, "Its limit was 1 GiB, and"),
    ],
)
def test_a_task_is_explained_by_the_limits_it_had_before_its_array_was_altered(cause, limit, words):
    altered = "walltime=10m", "cput=10m", "mem=4gb"
    detail = detail_of(ended(cause, limit=limit, used=limit), *altered, job="41[3]")
    detail.runs[0].walltime, detail.runs[0].shares = HOUR, (Share("n1", (0,), GIB),)
    why = explain_ending(detail, NOW)
    assert why.reasons[0].text.startswith(words)
    assert "(walltime 1 hour)" in why.remarks[0]
    assert why.remedies[0].settings[0].value in ("02:00:00", "2gb")


def test_an_altered_value_is_not_blamed_for_an_arrays_failures():
    detail = detail_of(ended(End.TASKS_FAILED), "array=1-2", "mem=4gb", job="41[]")
    detail.row.tasks = Tally(done=1, failed=1)
    detail.failures = [FailureGroup(End.MEMORY_LIMIT, "over its memory limit", "", "1", 1)]
    assert "mem=4gb" in explain_ending(detail, NOW).reasons[1].text
    detail.events = [Event(NOW - 1, "altered", "Altered by ann: mem=4gb")]
    assert "mem=4gb" not in explain_ending(detail, NOW).reasons[1].text


def test_exit_137_is_not_taken_for_a_kill():
    why = explain(ended(End.EXIT_CODE, exit_code=137))
    assert why.summary == "Job 41 (align) failed with exit code 137."
    assert "qdeck did not stop it" in why.reasons[0].text
    assert "a command in it died of signal 9 (SIGKILL)" in why.reasons[0].text


def test_a_cancellation_says_who_when_and_why():
    why = explain(ended(End.CANCELLED, by="root", note="disk full"), ran=False)
    assert why.summary == "Job 41 (align) was cancelled by root."
    assert why.reasons[0].text.endswith('before it started. Their note: "disk full"')
    assert why.remarks == []


def test_a_success_suggests_a_closer_request():
    usage = Usage(600, 590, memory_peak=700 * MIB)
    why = explain(ended(exit_code=0), "cores=8", "mem=16gb", "walltime=10h", usage=usage)
    assert why.remarks[0] == (
        "It ran for 10 minutes (walltime 10 hours), used up to 700 MiB of memory "
        "(asked for 16 GiB) and kept 1.0 of its 8 cores busy."
    )
    assert "-l mem=900mb,nodes=1:ppn=1,walltime=00:15:00 " in why.remedies[0].text
    on_gpu = explain(ended(exit_code=0), "nodes=1:ppn=8:gpus=1", usage=usage)
    assert "nodes=1:ppn=1:gpus=1," in on_gpu.remedies[0].text
    assert not explain(ended(exit_code=0), "mem=1gb", "walltime=20m", usage=usage).remedies


def test_an_array_groups_its_failures():
    detail = detail_of(ended(End.TASKS_FAILED), "array=1-10", "mem=1gb", job="41[]", ran=False)
    detail.row.tasks = Tally(done=6, failed=4)
    detail.failures = [
        FailureGroup(End.EXIT_CODE, "exit code 1", "no input", "2", 1),
        FailureGroup(End.MEMORY_LIMIT, "over its memory limit of 1 GiB", "", "7-9", 3),
    ]
    why = explain_ending(detail, NOW)
    assert why.summary == "Array 41[] (align) has ended: 4 of 10 tasks failed."
    assert codes(why) == ["tasks_failed", "memory_limit", "exit_code"]
    assert [remedy.command for remedy in why.remedies] == [
        "qdeck why 41-7",
        "qdeck retry 41 --failed --memory 2gb",
    ]
    assert "no input" in why.reasons[2].text
    assert "no input" not in repr(explain_ending(replace(detail, submission=None), NOW))


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh"])
@pytest.mark.parametrize(
    ("line", "symptom", "name"),
    [
        ("nosuch -x", Symptom.NO_COMMAND, "nosuch"),
        ("exec nosuch", Symptom.NO_COMMAND, "nosuch"),
        ("env nosuch", Symptom.NO_COMMAND, "nosuch"),
        ("./missing", Symptom.NO_FILE, "./missing"),
        ("cat in.txt", Symptom.NO_FILE, "in.txt"),
        ("ls in.txt", Symptom.NO_FILE, "in.txt"),
        ("head in.txt", Symptom.NO_FILE, "in.txt"),
        ("wc < in.txt", Symptom.NO_FILE, "in.txt"),
        ("echo > logs/a", Symptom.NO_FILE, "logs/a"),
        ("cd sub", Symptom.NO_FILE, "sub"),
        ("./script", Symptom.NOT_PERMITTED, "./script"),
    ],
)
def test_the_real_words_of_each_shell_are_known(tmp_path, shell, line, symptom, name):
    program = need(shutil.which(shell), shell)
    (tmp_path / "script").write_text(f"{line}\n")
    done = subprocess.run(
        [program, "-f", tmp_path / "script"],
        cwd=tmp_path,
        env={"LANG": "C.UTF-8", **PLAIN},
        capture_output=True,
        encoding="utf-8",
    )
    assert symptoms_in(done.stderr.splitlines()) == [(symptom, name)]


def test_a_lost_path_entry_is_named_even_if_the_script_went_on():
    mine = {"PATH": "/opt/my tools/bin:/usr/bin/:/bin"}
    why = failing("s: line 2: blast: command not found", "done", submitted_with=mine)
    assert codes(why) == ["exit_code", "path_differs"]
    assert why.remedies[0].text.endswith("export PATH='/opt/my tools/bin':\"$PATH\"")
    assert why.remedies[1].command == "cd '/data/my work' && qsub -V a.sh"


def test_what_follows_a_failed_set_up_is_not_a_second_cause():
    lines = "s: line 2: module: command not found", "s: line 3: blast: command not found"
    why = failing(*lines, submitted_with={"PATH": "/opt/blast:/bin", "MODULESHOME": "/m"})
    assert codes(why) == ["exit_code", "module_not_set_up"]
    assert why.remedies[0].text.endswith("  . /m/init/sh")


def test_a_typo_is_not_blamed_on_the_path():
    why = failing("s: line 2: ehco: command not found", cause=End.NOT_FOUND)
    assert codes(why) == ["command_not_found", "command_missing"]


def test_the_fix_is_spelled_for_the_script_s_shell():
    why = failing(
        "ModuleNotFoundError: No module named 'numpy'",
        submitted_with={"VIRTUAL_ENV": "/v", **PLAIN},
        setup=replace(BASH, interpreter="/bin/tcsh"),
    )
    assert why.remedies[0].text.endswith("  set prompt = ''; source /v/bin/activate.csh")


def test_an_environment_that_the_job_had_is_not_blamed():
    error, mine = "No module named 'numpy'", {"VIRTUAL_ENV": "/v", **PLAIN}
    assert not failing(error, submitted_with=mine, environment=mine).remedies
    assert not failing(error, submitted_with=mine, script=". /v/bin/activate\n").remedies


@pytest.mark.parametrize(
    ("line", "script", "blamed"),
    [
        ("cat: in.txt: No such file or directory", "cat in.txt", True),
        ("python: can't open file '/home/ann/a.py': [Errno 2] No such file", "python a.py", True),
        ("cat: /home/ann/in.txt: No such file or directory", "cat ~/in.txt", False),
        ("cat: /etc/in.txt: No such file or directory", "cat /etc/in.txt", False),
        ("cat: in.txt: No such file or directory", "cd $PBS_O_WORKDIR\ncat in.txt", False),
        ("cat: in.txt: No such file or directory", "#cd $PBS_O_WORKDIR\ncat in.txt", True),
    ],
)
def test_only_a_relative_path_is_blamed_on_the_starting_folder(line, script, blamed):
    assert ("wrong_folder" in codes(failing(line, script=script))) is blamed


@given(
    st.sampled_from(End),
    st.none() | st.integers(0, 255),
    st.integers(1, 64),
    st.text(max_size=20),
    st.booleans(),
    st.booleans(),
)
def test_every_end_is_explained_in_printable_words(cause, code, signal, text, ran, own):
    lines = (f"secret{text}: command not found", f"cat: {text}: No such file or directory")
    ending = ended(cause, exit_code=code, signal=signal, by=text, note=text, error_lines=lines)
    detail = detail_of(ending, "mem=1gb", "walltime=1h", ran=ran)
    why = explain_ending(detail if own else replace(detail, submission=None), NOW)
    assert codes(why)[0] == cause
    texts = [why.summary, why.outlook, brief_ending(ending), *why.remarks, *why.error_lines]
    texts += [each.text for each in (*why.reasons, *why.remedies)]
    assert all(each and each.isprintable() for each in texts)
    assert own or "secret" not in repr(why)
