import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.tui.form.completion import complete
from qdeck_console.tui.form.fields import changes, filled_from, qsub_options, settings_for
from qdeck_console.tui.form.target import Command, Script, target_of
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key, Setting


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my data").mkdir()
    (tmp_path / "job.pbs").write_text("#PBS -N x\ntrue\n")
    (tmp_path / "job.sh").write_text("#!/bin/sh\ntrue\n")
    (tmp_path / "job.sh").chmod(0o755)
    (tmp_path / ".hidden").touch()


@pytest.mark.parametrize(
    ("line", "completed", "names"),
    [
        ("j", "job.", ["job.pbs", "job.sh"]),
        ("cat my", "cat my\\ data/", ["my data/"]),
        ("my\\ d", "my\\ data/", ["my data/"]),
        ("./", "./", ["job.pbs", "job.sh", "my data/"]),
        ("nowhere/x", "nowhere/x", []),
    ],
)
def test_paths_are_completed_as_a_shell_would(line, completed, names):
    assert complete(line)[:2] == (completed, names)


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("job.pbs", ["job.pbs"]),
        ("./job.sh", ["./job.sh"]),
        ("job.pbs a 'b c'", ["-F", "a 'b c'", "job.pbs"]),
        ("qsub -j oe job.pbs", ["-j", "oe", "job.pbs"]),
    ],
)
def test_scripts(line, arguments):
    assert target_of(line).arguments == arguments


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sleep 5", ["sleep", "5"]),
        ("/bin/true", ["/bin/true"]),
        ("./job.sh --fast", ["./job.sh", "--fast"]),
        ("ls *.sh | wc", ["ls *.sh | wc"]),
        ("exit 3", ["exit 3"]),
    ],
)
def test_commands(line, words):
    assert target_of(line) == Command(words)


@pytest.mark.parametrize(
    ("text", "is_script"),
    [("#PBS -N x", True), ("#$ -N x", True), ("#SBATCH -J x", True), ("#$MPIRUN -n 2", False)],
)
def test_any_systems_directives_make_a_program_with_arguments_a_script(tmp_path, text, is_script):
    (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{text}\ntrue\n")
    assert isinstance(target_of("./job.sh --fast"), Script) == is_script


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("jbo.pbs", "no script or command called jbo.pbs"),
        ("./jbo.sh 1", "no script or command"),
        ("'my data'", "is a folder"),
        ("echo 'a", "inside a quotation"),
        ("qsub -N x", "name a script"),
    ],
)
def test_a_slip_is_refused_rather_than_queued(line, words):
    with pytest.raises(Refusal, match=words):
        target_of(line)


def test_changing_the_cores_keeps_the_scripts_nodes():
    filled = filled_from([Setting(Key.NODES, "2:ppn=4", ""), Setting(Key.MEM, "1gb", "")])
    assert filled == {"nodes": "2", "cores": "4", "memory": "1gb", "gpus": ""}
    settings = settings_for(changes(filled, filled | {"cores": "8", "after": "12"}))
    assert shlex.join(qsub_options(settings, "pbs")[0]) == "-l nodes=2:ppn=8 -W depend=afterok:12"


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ({"gpus": "0.5"}, "-l gpus=0.5"),
        ({"gpus": ""}, "-l gpus=0"),
        ({"cores": "8"}, "-l nodes=1:ppn=8 -l gpus=2"),
        ({"cores": "8", "gpus": ""}, "-l nodes=1:ppn=8 -l gpus=0"),
    ],
)
def test_gpus_named_among_the_nodes_fill_their_own_field(typed, options):
    filled = filled_from([Setting(Key.NODES, "1:ppn=4:gpus=2", "")])
    assert filled == {"nodes": "1", "cores": "4", "gpus": "2"}
    words, _ = qsub_options(settings_for(changes(filled, filled | typed)), "pbs")
    assert shlex.join(words) == options


def test_gpus_asked_for_apart_beat_those_among_the_nodes_as_they_do_in_the_server():
    settings = [Setting(Key.GPUS, "1", ""), Setting(Key.NODES, "2:gpus=4", "")]
    assert filled_from(settings) == {"nodes": "2", "cores": "", "gpus": "1"}


@given(st.lists(st.builds(Setting, st.sampled_from(Key), st.text(max_size=8), st.just(""))))
def test_an_untouched_form_changes_nothing(settings):
    filled = filled_from(settings)
    assert changes(filled, filled) == {}
