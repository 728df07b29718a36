"""Why it works here and not there: how two jobs differ, the likely causes first."""

from collections.abc import Iterator, Mapping
from difflib import unified_diff
from itertools import islice
from shlex import join

from qdeck_daemon.explain.diff_environment import NOT_SET, environment_differences
from qdeck_daemon.explain.ending_causes import LIMIT_KEYS, brief_ending
from qdeck_daemon.reading.meaning import shape_words
from qdeck_daemon.reading.precedence import SHAPE
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import Comparison, Difference, JobDetail
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Submission
from qdeck_protocol.runs import Machine, Setup
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import count, listed, printable

_MOST_DIFF_LINES = 400
_MOST_COMPARED_LINES = 2000  # Matching lines up takes time that grows with the square of this.
_LONGEST_VALUE = 400

# Why a difference may matter. Those that have a remark are the likely causes.
_REMARKS = {
    "script": "The jobs did not run the same commands.",
    "arguments": "The script was given different input.",
    "parameter": "The tasks were given different input.",
    "task index": "An array's script picks its work by the index.",
    "cores": "Programs that start a thread or a process for each core act differently.",
    "system": "Installed programs and libraries differ between systems.",
    "CPU": "A program built for one CPU can crash on another.",
    "interpreter": "The same lines can mean different things to different interpreters.",
    "login shell": "The login profile sets PATH and defines commands such as module.",
    "folder": "Relative paths lead to different files.",
    "user": "Users have different files, permissions and profiles.",
}
_LIMIT_REMARK = "A program that reaches this limit fails."
_NOT_COMPARED = (*SHAPE, Key.HOLD)
# These follow the machine's memory, so they differ a little even between twin nodes.
_SCALED_LIMITS = ("processes", "pending signals")


def compare(left: JobDetail, right: JobDetail) -> Comparison:
    submissions = _submission(left), _submission(right)
    labels = f"job {left.row.id}", f"job {right.row.id}"
    script_diff = _script_diff(submissions[0].script, submissions[1].script, labels)
    found = list(_request_differences(left, right))
    if submissions[0].script != submissions[1].script:
        sizes = (count(len(each.script.splitlines()), "line") for each in submissions)
        found.append(
            Difference("script", "script", next(sizes), next(sizes), _REMARKS["script"], True)
        )
    found += _differing("script", _inputs(left), _inputs(right))
    if left.runs and right.runs:
        found += _run_differences(left, right, labels)
    else:
        found += environment_differences(submissions[0].variables, submissions[1].variables, labels)
    found.sort(key=lambda difference: not difference.likely)
    summary = _summary(left, right, found)
    found += _differing("result", {"result": _result(left)}, {"result": _result(right)})
    return Comparison(left.row.id, right.row.id, summary, found, script_diff)


def _submission(detail: JobDetail) -> Submission:
    if detail.submission is None:
        raise Refusal(
            Fault.NOT_ALLOWED,
            f"Job {detail.row.id} belongs to {printable(detail.row.owner)}. Only they and "
            "administrators may see its script and environment; ask one of them to compare.",
        )
    return detail.submission


def _differing(topic: str, left: Mapping[str, str], right: Mapping[str, str]) -> list[Difference]:
    differences = []
    for name in {**left, **right}:
        if left.get(name) != right.get(name):
            one, other = (
                shortened(side.get(name) or NOT_SET, _LONGEST_VALUE) for side in (left, right)
            )
            remark = _REMARKS.get(name, "")
            differences.append(Difference(topic, printable(name), one, other, remark, bool(remark)))
    return differences


def _request_differences(left: JobDetail, right: JobDetail) -> Iterator[Difference]:
    """A limit that stopped one of the jobs comes first: no cause is likelier."""
    both_ran = bool(left.runs and right.runs)
    words = _request_words(left, both_ran), _request_words(right, both_ran)
    differences = _differing("request", *words)
    stopped = {
        key.value: f"Job {detail.row.id} was stopped for going {brief_ending(detail.ending)}."
        for detail in (left, right)
        if detail.ending
        for key in LIMIT_KEYS.get(detail.ending.cause, ())
    }
    for difference in sorted(differences, key=lambda each: each.name not in stopped):
        if difference.name in stopped:
            difference.remark, difference.likely = stopped[difference.name], True
        elif difference.name == Key.NODES and left.row.cores != right.row.cores:
            difference.remark, difference.likely = _REMARKS["cores"], True
        yield difference


def _request_words(detail: JobDetail, both_ran: bool) -> dict[str, str]:
    """By meaning, so that 2gb and 2048mb do not differ."""
    request = detail.reading.request
    words = {Key.NODES.value: shape_words(request.demand), "user": detail.row.owner}
    told_by_run = (Key.FOLDER, Key.SHELL, Key.LOGIN_SHELL) if both_ran else ()
    for choice in detail.reading.choices:
        key = choice.winner.key
        if choice.winner.value.strip() and key not in (*_NOT_COMPARED, *told_by_run):
            words[key.replace("_", " ")] = choice.meaning
    return words


def _inputs(detail: JobDetail) -> dict[str, str]:
    task, parameter = JobId.parse(detail.row.id).task, detail.row.parameter
    index = "" if task is None or parameter else str(task)
    return {
        "arguments": join(_submission(detail).arguments),
        "parameter": parameter,
        "task index": index,
    }


def _run_differences(
    left: JobDetail, right: JobDetail, labels: tuple[str, str]
) -> Iterator[Difference]:
    one, other = left.runs[-1].setup, right.runs[-1].setup
    if one and other:
        yield from _differing("interpreter", _setup_words(one), _setup_words(other))
    if left.environment and right.environment:
        yield from environment_differences(left.environment, right.environment, labels)
    yield from _differing("node", _node_words(left), _node_words(right))
    if one and other and one.limits and other.limits:
        for difference in _differing("limits", one.limits, other.limits):
            if not any(name in difference.name for name in _SCALED_LIMITS):
                difference.remark, difference.likely = _LIMIT_REMARK, True
            yield difference


def _setup_words(setup: Setup) -> dict[str, str]:
    return {
        "interpreter": setup.interpreter,
        "chosen by": setup.interpreter_reason,
        "login shell": setup.login_shell or "none: the profile was skipped",
        "folder": setup.folder,
    }


def _node_words(detail: JobDetail) -> dict[str, str]:
    run = detail.runs[-1]
    machine = run.machine or Machine()
    return {
        "node": listed([share.node for share in run.shares], most=12),
        "system": machine.system,
        "kernel": machine.kernel,
        "CPU": machine.cpu,
    }


def _result(detail: JobDetail) -> str:
    return brief_ending(detail.ending) if detail.ending else detail.row.state.value


def _script_diff(left: bytes, right: bytes, labels: tuple[str, str]) -> list[str]:
    one, other = (script.decode(errors="surrogateescape").splitlines() for script in (left, right))
    if one == other:
        return []
    same = 0
    if max(len(one), len(other)) > _MOST_COMPARED_LINES:
        pairs = enumerate(zip(one, other, strict=False))
        same = next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
        where = f", {_MOST_COMPARED_LINES:,} lines from line {same + 1:,}"
        labels = labels[0] + where, labels[1] + where
    window = slice(same, same + _MOST_COMPARED_LINES)
    lines = unified_diff(one[window], other[window], *labels, lineterm="")
    shown = [
        shortened(line.expandtabs(4), _LONGEST_VALUE) for line in islice(lines, _MOST_DIFF_LINES)
    ]
    if left_out := sum(1 for _ in lines):
        shown.append(f"... and {count(left_out, 'more line')}")
    return shown


def _summary(left: JobDetail, right: JobDetail, found: list[Difference]) -> str:
    jobs = f"Jobs {left.row.id} and {right.row.id}"
    if likely := [difference.name for difference in found if difference.likely]:
        text = (
            f"{jobs} differ in {count(len(found), 'way')}. Most likely to matter: {listed(likely)}."
        )
    elif found:
        text = f"{jobs} differ only in {listed([each.name for each in found])}."
    else:
        text = f"{jobs} were set up in the same way."
    for detail in (left, right):
        if not detail.runs:
            why = "is a whole array" if detail.row.tasks else "has not run"
            return f"{text} Job {detail.row.id} {why}, so only what was submitted is compared."
    if not likely and left.ending and right.ending and _result(left) != _result(right):
        text += " That hardly explains their results: look at the files they read, and when."
    return text
