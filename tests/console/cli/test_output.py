import io
import json
import os
from contextlib import redirect_stdout
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from qdeck_console.cli.output import print_json
from qdeck_console.cli.tables import print_jobs
from qdeck_console.presenting import short_duration
from qdeck_protocol.jobs import JobRow, State, Tally

texts = st.text(max_size=100) | st.binary(max_size=40).map(os.fsdecode)
rows = st.builds(
    JobRow,
    id=st.sampled_from(["7", "123456[]"]),
    name=texts,
    owner=texts,
    queue=texts,
    state=st.sampled_from(State),
    cores=st.integers(1, 4096),
    memory=st.integers(0, 2**42),
    nodes=st.just(1),
    walltime=st.integers(0, 10**7),
    submitted=st.just(1e9),
    started=st.none() | st.just(1e9),
    ended=st.none() | st.just(1e9 + 4000),
    reason=texts,
    parameter=texts,
)


def printed(function, *arguments, **options):
    with redirect_stdout(io.StringIO()) as out, patch.dict(os.environ, COLUMNS="80"):
        function(*arguments, **options)
    return out.getvalue()


@given(st.lists(rows, min_size=1, max_size=4), st.booleans())
def test_a_job_is_one_harmless_line_of_80_columns(jobs, history):
    _, *lines = printed(print_jobs, jobs, history=history).removesuffix("\n").split("\n")
    assert [line.split()[0] for line in lines] == [job.id for job in jobs]
    assert all(line.isprintable() and cell_len(line) <= 80 for line in lines)


def test_a_suspended_array_is_not_listed_as_running_tasks():
    row = JobRow("7[]", "a", "ann", "batch", State.RUNNING, 1, 0, 1, 0, 1e9, 1e9)
    row.tasks, row.reason_code = Tally(running=2), "suspended"
    assert "0 of 2 done, 2 suspended" in printed(print_jobs, [row], history=False)


@given(rows)
def test_json_is_plain_ascii_and_has_every_field(job):
    text = printed(print_json, job)
    assert text.isascii()
    loaded = json.loads(text)
    assert list(loaded) == list(JobRow.__struct_fields__)
    assert loaded["name"] == os.fsencode(job.name).decode(errors="replace")


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(-1, "0s"), (59.9, "59s"), (60, "1m"), (185, "3m05s"), (7259, "2h"), (100800, "1d04h")],
)
def test_short_durations(seconds, words):
    assert short_duration(seconds) == words
