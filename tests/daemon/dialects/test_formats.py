"""Tools read these by column, so they are compared character for character."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from qdeck_daemon.dialects.pbs import queues, tables
from qdeck_daemon.dialects.pbs.attributes import block, exit_status
from qdeck_daemon.dialects.pbs.maui import duration
from qdeck_protocol.cluster import QueueRow
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Reading, Request
from qdeck_protocol.runs import Ending
from qdeck_protocol.units import GIB

ROW = JobRow(
    "8", "a_rather_long_job_name_here", "alice", "batch", State.RUNNING, 4, 2 * GIB, 1, 600, 0, 10
)


def test_the_plain_table():
    assert tables.plain_row(replace(ROW, cpu_seconds=3), "head").rstrip() == (
        "8.head                     ...job_name_here alice           00:00:03 R batch"
    )
    task = replace(ROW, id="10[2]", name="arr", state=State.WAITING, started=None)
    assert tables.plain_row(task, "head").rstrip() == (
        "10[2].head                 arr-2            alice                  0 Q batch"
    )


def test_the_wide_table():
    assert [*tables.wide_header("head")[1:], tables.wide_row(ROW, "head", 14)] == [
        "head: ",
        " " * 82 + "Req'd       Req'd       Elap",
        "Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   "
        "Memory      Time    S   Time",
        "----------------------- ----------- -------- ---------------- ------ ----- ------ "
        "--------- --------- - ---------",
        "8.head                  alice       batch    a_rather_long_jo    --      1      4 "
        "      2gb  00:10:00 R  00:00:04",
    ]


def test_the_table_of_queues():
    queue = QueueRow("batch", running=2, waiting=2, dependent=1, held=2, ended=8)
    assert queues.queue_row(queue) == (
        "batch                0     14   yes   yes     1     2     3     0     0     0 E     8"
    )


@pytest.mark.parametrize(
    ("state", "reason", "letter"),
    [
        (State.WAITING, "cores", "Q"),
        (State.WAITING, "dependency", "H"),
        (State.WAITING, "start_time", "W"),
        (State.HELD, "held", "H"),
        (State.RUNNING, "stopping", "E"),
        (State.CANCELLED, "cancelled", "C"),
    ],
)
def test_state_letters(state, reason, letter):
    assert tables.state_letter(replace(ROW, state=state, reason_code=reason)) == letter


@pytest.mark.parametrize(
    ("ending", "started", "status"),
    [
        (Ending(End.SUCCESS, 0, 0), 1, 0),
        (Ending(End.EXIT_CODE, 0, 137), 1, 137),
        (Ending(End.SIGNAL, 0, signal=11), 1, 139),
        (Ending(End.WALLTIME, 0, 0), 1, -11),
        (Ending(End.MEMORY_LIMIT, 0, signal=9), 1, -10),
        (Ending(End.CANCELLED, 0, 0), 1, 271),
        (Ending(End.CANCELLED, 0), None, None),
        (Ending(End.DEPENDENCY_FAILED, 0), None, 271),
        (Ending(End.NOT_KNOWN, 0), 1, -4),
        (Ending(End.TASKS_FAILED, 0), 1, 1),
    ],
)
def test_exit_statuses(ending, started, status):
    reading = Reading(Request("sim", "batch"), [])
    assert (
        exit_status(JobDetail(replace(ROW, started=started), reading, None, ending=ending))
        == status
    )


def test_long_values_wrap_where_torque_wraps_them():
    counts = "Transit:0 Queued:1 Held:3 Waiting:0 Running:2 Exiting:0 Complete:8"
    attributes = {"state_count": counts, "unset": "", "list": f"{'a' * 40},{'b' * 30},c"}
    assert "\n".join(block("Queue: batch", attributes, wrap=True)) == (
        "Queue: batch\n"
        "    state_count = Transit:0 Queued:1 Held:3 Waiting:0 Running:2 Exiting:0 Comp\n\tlete:8\n"
        f"    list = {'a' * 40},\n\t{'b' * 30},c\n"
    )


@given(st.lists(st.sampled_from(["a", ",", "\n", "\t", "\x1b", "long" * 12])).map("".join))
def test_deleting_each_break_undoes_the_wrapping(value):
    wrapped, plain = (block("Job Id: 1", {"name": value}, wrap=wrap) for wrap in (True, False))
    assert [line.replace("\n\t", "") for line in wrapped] == plain
    assert all(line.isprintable() for line in plain)


def test_maui_s_durations():
    assert [duration(seconds) for seconds in (589, 3600, 97200, -5)] == [
        "00:09:49", "1:00:00", "1:03:00:00", "-00:00:05",
    ]  # fmt: skip
