"""The scripts made from command lines, run by the real shell."""

import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from qdeck_console.cli.sweeps import MAX_FILE, MAX_LINE, read_parameters
from qdeck_console.commands import command_submission, job_name
from qdeck_protocol.refusal import Refusal

AWKWARD = "a  b'c\"d $(echo no) `echo no` * \\n {} ; \udcff"
words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)


def output_of(command, parameter=None):
    submission = command_submission(command, [], parameter and [parameter])
    env = os.environ | ({"QDECK_PARAMETER": parameter} if parameter else {})
    done = subprocess.run(["bash", "-c", submission.script], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)


@settings(max_examples=40)
@given(st.lists(words, min_size=1, max_size=4))
@example([AWKWARD, "", "{}"])
def test_words_reach_the_command_unchanged(arguments):
    assert output_of(["printf", "%s\\0", *arguments]).split("\0")[:-1] == arguments


@settings(max_examples=40)
@given(words, words.filter(bool), words)
@example("'", AWKWARD, '"')
def test_a_parameter_is_text_inside_a_word(before, parameter, after):
    word = before + "{}" + after
    assert output_of(["printf", "[%s]", word], parameter) == f"[{word.replace('{}', parameter)}]"


@pytest.mark.parametrize("shell", [["sh", "-c"], ["env", "A=1", "bash", "-eo", "pipefail", "-c"]])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("printf [%s] {}", "[@]"),
        ("printf [%s] x{}y.txt", "[x@y.txt]"),
        ('printf [%s] "it\'s {}"', "[it's @]"),
        ("printf [%s] 'a \"{}\" b'", '[a "@" b]'),
        ('printf [%s] "$(printf %s {})" {}', "[@][@]"),
        ('printf [%s] "$(printf %s "$(printf %s \'{}\')") {}"', "[@ @]"),
        ('printf [%s] "`printf %s {}`"', "[@]"),
        ('printf [%s] \\" {} "\\" ({})"', '["][@][" (@)]'),
        ("(printf [%s] $((1 + (2))) {})", "[3][@]"),
        ("printf [%s] \\{} {}", "[{}][@]"),
        ("# it's a comment\nprintf [%s] {} a#b {}", "[@][a#b][@]"),
        ("printf [%s]", "[@]"),
    ],
)
def test_a_parameter_is_text_inside_shell_code(shell, code, expected):
    assert output_of([*shell, code], AWKWARD) == expected.replace("@", AWKWARD)


def test_a_parameter_can_be_a_number_in_shell_arithmetic():
    assert output_of(["sh", "-c", "echo $(( ({} + 1) * {} ))"], "6") == "42\n"


def test_a_parameter_is_the_last_argument_when_it_has_no_place():
    assert output_of(["echo", "first"], "a b") == "first a b\n"


def test_a_lone_word_with_shell_syntax_is_a_shell_line():
    assert output_of(["echo one | tr o O && echo two"]) == "One\ntwo\n"


def test_a_lone_word_that_names_a_file_is_run(tmp_path):
    program = tmp_path / "my program"
    program.write_text("#!/bin/sh\necho ran\n")
    program.chmod(0o700)
    assert output_of([str(program)]) == "ran\n"


def test_leading_assignments_set_variables():
    assert output_of(["SEED=a b", "printenv", "SEED"]) == "a b\n"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["python3", "-u", "src/train.py", "--fast"], "train.py"),
        (["python", "-m", "pytest"], "pytest"),
        (["python", "-c", "pass"], "python"),
        (["sh", "-c", "gzip -k {}"], "gzip"),
        (["env", "A=1", "./run.sh"], "run.sh"),
        (["env"], "env"),
        (["{}"], "command"),
    ],
)
def test_names(command, name):
    assert job_name(command) == name


@pytest.mark.parametrize(
    "data",
    [b"a\nb c\n", b"a\r\nb c", b"\xef\xbb\xbfa\r\n\r\n  b c \r\n", b"a\rb c\r", b"\na\n \nb c"],
)
def test_lists_read_the_same_however_they_were_saved(tmp_path, data):
    (tmp_path / "list").write_bytes(data)
    assert read_parameters(str(tmp_path / "list")) == ["a", "b c"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n \n", "is empty"),
        ("a\nb\n".encode("utf-16"), "UTF-16"),
        (b"a\n" + b"b" * (MAX_LINE + 1), "number 2"),
        (b"a\n" * (MAX_FILE // 2 + 1), "limit of 16 MiB"),
    ],
    ids=["empty", "utf-16", "long line", "huge"],
)
def test_unusable_lists_are_refused(tmp_path, data, cause):
    (tmp_path / "list").write_bytes(data)
    with pytest.raises(Refusal, match=cause):
        read_parameters(str(tmp_path / "list"))
