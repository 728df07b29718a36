"""Scripts as editors and web pages leave them."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.dialects.scripts import MAX_SCRIPT

CLEAN = b"#!/bin/bash\n#PBS -q short\n#PBS -o run.out\necho hi\n"
VALUES = {"queue": "short", "output": "/work/run.out"}


@pytest.mark.parametrize(
    ("script", "note"),
    [
        (CLEAN.replace(b"\n", b"\r\n"), "line endings"),
        (CLEAN.replace(b"\n", b"\r\r\n"), "line endings"),
        (CLEAN.replace(b"\n", b"\r"), "line endings"),
        (CLEAN.replace(b"\n", b"\r\n").replace(b"\r\n", b"\n", 1), "line endings"),
        (codecs.BOM_UTF8 + CLEAN, "byte order mark"),
        (codecs.BOM_UTF8 + CLEAN.replace(b"\n", b"\r\n"), "line endings"),
        (b"  " + CLEAN, "#! line"),
    ],
)
def test_the_stored_copy_is_the_clean_script(qsub, script, note):
    assert qsub.read(script=script).script == CLEAN
    assert qsub.values(script=script) == VALUES
    assert note in qsub.notes(script=script)


def test_a_clean_script_is_stored_as_it_is_without_notes(qsub):
    submission = qsub.read(script=CLEAN)
    assert (submission.script, submission.notes) == (CLEAN, [])


def test_pasted_characters_are_corrected_in_the_first_line_and_noted_in_commands(qsub):
    assert qsub.read(script="#!/usr/bin/env\xa0bash\n").script == b"#!/usr/bin/env bash\n"
    assert "line 2: This command holds a non-breaking" in qsub.notes(script="#\xa0x\nls\xa0-l\n")
    assert "line 1: This command holds a typographic" in qsub.notes(script="ls –l\n")


def test_the_interpreter_moves_above_blank_lines_and_the_rest_keeps_its_numbers(qsub):
    submission = qsub.read(script=b"\n\n" + CLEAN)
    assert submission.script == CLEAN.replace(b"\n", b"\n\n\n", 1)
    assert submission.settings[0].source == "script line 4"


@given(st.binary(), st.sampled_from([b"exit\n", b"\x00", b"\x1f\x8b", b"cat <<END\n"]))
def test_data_in_a_script_with_unix_lines_is_never_changed(qsub, payload, marker):
    script = CLEAN + marker + b"\r\n" + payload
    assert qsub.read(script=script).script == script


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (b"", "is empty"),
        (b" \r\n\n", "is empty"),
        (b"\x7fELF\x02\x01\x01\x00\x00\n", "qdeck run -- ./PROGRAM"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN.decode().encode("utf-16-le"), "UTF-16"),
        (CLEAN.decode().encode("utf-16-be"), "UTF-16"),
        (rb"{\rtf1\ansi echo hi}", "plain text"),
        (b"#" * (MAX_SCRIPT + 1), "limit of 4 MiB"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_what_is_no_script_is_refused(qsub, script, words):
    assert words in qsub.refusal("job.sh", script)
