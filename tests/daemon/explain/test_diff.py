import pytest
from msgspec.structs import replace

from qdeck_daemon.explain.diff import compare
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import GIB
from tests.support.details import BASH, DEBIAN, detail_of, ended


def between(left, right):
    return compare(detail_of(ended(), **left), detail_of(ended(), job="42", **right))


def names(comparison):
    return [(each.name, each.likely) for each in comparison.differences]


def test_noise_and_spelling_are_no_difference():
    def noise(job):
        return dict.fromkeys(("PBS_JOBID", "PBS_NODEFILE", "TMPDIR", "_", "SHLVL"), job)

    left = detail_of(ended(), "mem=2gb", "nodes=1", environment=noise("41"))
    right = detail_of(ended(), "mem=2048MB", job="42", environment=noise("42"))
    comparison = compare(left, right)
    assert comparison.differences == []
    assert comparison.summary == "Jobs 41 and 42 were set up in the same way."


def test_likely_causes_come_first_each_with_a_remark():
    comparison = between(
        {"environment": {"A": "1", "PATH": "/v/bin:/bin", "VIRTUAL_ENV": "/v"}},
        {
            "environment": {"PATH": "/bin"},
            "setup": replace(BASH, interpreter="/bin/sh"),
            "machine": replace(DEBIAN, kernel="5.4", cpu="EPYC"),
        },
    )
    assert names(comparison) == [
        ("interpreter", True), ("VIRTUAL_ENV", True), ("PATH", True), ("CPU", True),
        ("A", False), ("kernel", False),
    ]  # fmt: skip
    assert comparison.differences[2].remark.startswith("Only job 41 has /v/bin.")
    assert all(each.remark for each in comparison.differences if each.likely)


def test_lists_are_compared_by_entry():
    def paths(left, right):
        return between({"environment": {"PATH": left}}, {"environment": {"PATH": right}})

    assert paths("/a:/b", "/a/:/b:/a").differences == []
    assert "another order" in paths("/a:/b", "/b:/a").differences[0].remark


def test_process_limits_are_compared():
    few, many = (replace(BASH, limits={"open files": most}) for most in ("64", "1024"))
    assert names(between({"setup": few}, {"setup": many})) == [("open files", True)]


def test_the_limit_that_stopped_one_job_leads():
    stopped = detail_of(ended(End.MEMORY_LIMIT, limit=GIB), "cores=2", "mem=1gb", "priority=1")
    comparison = compare(stopped, detail_of(ended(), "mem=4gb", job="42"))
    assert names(comparison) == [
        ("mem", True), ("nodes", True), ("priority", False), ("result", False),
    ]  # fmt: skip


def test_scripts_are_compared_by_line_and_stay_text():
    comparison = between({"script": "a\nb\n"}, {"script": "a\n\x1b[2J\n"})
    assert comparison.script_diff[-2:] == ["-b", "+\\x1b[2J"]


def test_a_late_change_in_a_huge_script_is_found():
    body = "echo\n" * 200_000
    assert "+new" in between({"script": body}, {"script": f"{body}new\n"}).script_diff


def test_a_job_that_has_not_run_is_compared_by_its_submission():
    comparison = compare(detail_of(ended()), detail_of(None, "mem=1gb", job="42", ran=False))
    assert names(comparison) == [("mem", False), ("result", False)]
    assert "Job 42 has not run" in comparison.summary


def test_a_hidden_submission_is_not_compared():
    own = detail_of(ended())
    for pair in (own, replace(own, submission=None)), (replace(own, submission=None), own):
        with pytest.raises(Refusal) as refused:
            compare(*pair)
        assert refused.value.fault is Fault.NOT_ALLOWED
