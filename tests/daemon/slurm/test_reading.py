"""Slurm's spellings, including those of releases and settings that the test cluster lacks."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.slurm import fields
from qdeck_daemon.slurm.entries import FORGOTTEN, Entry, output_path, with_accounts, with_past
from qdeck_daemon.slurm.jobs import Job, ending_of, shares_of
from qdeck_daemon.slurm.limits import limit_named
from qdeck_daemon.slurm.reasons import meaning_of
from qdeck_daemon.slurm.wrapper import _quoted
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import End, Wait
from qdeck_protocol.runs import Share


def entry(tasks=None, state=State.WAITING, slurm_state="PENDING", **more):
    tasks = tasks and Indexes.of_numbers(tasks)
    return Entry(9, 7, tasks, state, slurm_state, "nm", "ann", "batch", 1, 1, 2**30, 60, 1, **more)


def test_host_lists():
    assert fields.hosts("n[08-10,3],gpu1,r[1-2]x[5]") == (
        "n08", "n09", "n10", "n3", "gpu1", "r1x5", "r2x5",
    )  # fmt: skip
    assert fields.hosts("a[1-99999]b[1-99999]") == fields.hosts("(null)") == ()
    names = ["login", "n08", "n09", "n10", "n12", "n9", "r1x5"]
    assert fields.host_list(names) == "login,n[08-10,12],n9,r1x5"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("gres:gpu:2", (2, "")),
        ("gres/gpu:2", (2, "")),
        ("gres/gpu=2", (2, "")),
        ("gres/gpu", (1, "")),
        ("gpu:a100:4(S:0-1),gpu:2080ti:2(IDX:0,3),shard:16", (6, "a100, 2080ti")),
        ("gpumem:80,nic:2", (0, "")),
    ],
)
def test_gpus(text, found):
    assert fields.gpus(text) == found


@pytest.mark.parametrize(
    ("reason", "field"),
    [
        ("QOSMaxJobsPerUserLimit", "MaxJobsPU"),
        ("QOSMaxGRESPerUser", "MaxTRESPU"),
        ("QOSMaxWallDurationPerJobLimit", "MaxWallPJ"),
        ("QOSMinCpuNotSatisfied", "MinTRESPJ"),
        ("QOSGrpMemLimit", "GrpTRES"),
        ("MaxCpuPerAccount", "MaxTRESPA"),
        ("AssocGrpCPURunMinutesLimit", "GrpTRESRunMins"),
        ("AssocGrpBillingMinutes", "GrpTRESMins"),
        ("AssocMaxJobsLimit", "MaxJobs"),
    ],
)
def test_each_limit_is_looked_for_under_its_own_name(reason, field):
    assert meaning_of(reason).code == Wait.LIMIT and limit_named(reason).field == field


def test_reasons_with_details_and_reasons_that_are_new():
    assert meaning_of("ReqNodeNotAvail, UnavailableNodes:n[1-2]").code == Wait.NODES_UNAVAILABLE
    assert meaning_of("ReqNodeNotAvail, Reserved for maintenance").code == Wait.SET_APART
    assert meaning_of("launch_failed_requeued_held").code == Wait.HELD
    assert meaning_of("Quantum\x1b").sentence == 'Slurm gives the reason as "Quantum\\x1b".'


@pytest.mark.parametrize(
    ("slurm_state", "cause", "limit"),
    [
        ("TIMEOUT", End.WALLTIME, 60),
        ("OUT_OF_MEMORY", End.MEMORY_LIMIT, 2**30),
        ("NODE_FAIL", End.NODE_LOST, 0),
    ],
)
def test_ends(slurm_state, cause, limit):
    ending = ending_of(entry(None, State.FAILED, slurm_state, start=5, end=70, hosts="n1"))
    assert (ending.cause, ending.limit) == (cause, limit)


def test_file_name_patterns():
    task = entry([3], folder="/w", hosts="n[2-3]")
    assert output_path(task, "%x-%A_%3a-%j-%u-%N-100%%", 3) == "/w/nm-7_003-9-ann-n2-100%"
    assert output_path(task, "", 3) == "/w/slurm-7_3.out"


def test_a_task_known_only_from_accounting_does_not_get_the_node_of_another():
    first = entry([1], State.DONE, "COMPLETED", start=5, hosts="n1", shares=(Share("n1", (3,), 1),))
    second = entry([2], State.DONE, "COMPLETED", start=9, hosts="n2")
    tasks = Job.of(with_accounts([first], [second])).entries
    assert [shares_of(each)[0].node for each in tasks] == ["n1", "n2"]


@given(st.sets(st.integers(0, 40), min_size=1), st.data(), st.booleans())
def test_no_task_is_lost_or_counted_twice_as_slurm_forgets(tasks, data, watched):
    kept = data.draw(st.sets(st.sampled_from(sorted(tasks))))
    live = [entry([task], State.RUNNING, "RUNNING") for task in kept]
    entries = with_past(live, [entry(tasks)], 100, watched)
    tally = Job.of(entries).row.tasks
    assert (tally.total, tally.running, tally.waiting) == (len(tasks), len(kept), 0)
    gone = {each.slurm_state for each in entries if each.state.ended}
    assert gone <= {"CANCELLED" if watched else FORGOTTEN}


@given(st.lists(st.text("'\"\\$`\r\n %!é\x1b", max_size=12), min_size=1, max_size=20))
def test_any_text_passes_through_the_batch_script(texts):
    script = "qdeck_cr=$(printf '\\r'); printf '%s\\0' " + " ".join(map(_quoted, texts))
    assert "\r" not in script
    printed = subprocess.run(["sh"], input=script.encode(), capture_output=True).stdout
    assert printed.decode().split("\0")[:-1] == texts
