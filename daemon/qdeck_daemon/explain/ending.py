"""Why a job, a task or a whole array ended, and what to do about it."""

from math import inf

from msgspec.structs import replace

from qdeck_daemon.explain.ending_amounts import leaner_request, retry_remedy, usage_remark
from qdeck_daemon.explain.ending_causes import (
    BY_ITSELF,
    HEADLINES,
    LIMIT_KEYS,
    brief_ending,
    cause_reason,
    demand_as_run,
    where_set,
)
from qdeck_daemon.explain.ending_surroundings import findings
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import FailureGroup, JobDetail, Tally
from qdeck_protocol.reasons import End, Explanation, Reason, Remedy
from qdeck_protocol.runs import Ending
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import count, listed, printable
from qdeck_protocol.units import clock_words

__all__ = ["brief_ending", "explain_ending"]

_MOST_GROUPS = 5


def explain_ending(detail: JobDetail, now: float) -> Explanation:
    ending = detail.ending or Ending(End.NOT_KNOWN, detail.row.ended or now)
    if detail.row.tasks:
        return _of_array(detail, detail.row.tasks, ending, now)
    headline = HEADLINES[ending.cause].format(brief=brief_ending(ending))
    explanation = Explanation(
        detail.row.id,
        f"{_subject(detail)} {headline}.",
        [cause_reason(detail, ending, now)],
        outlook=_outlook(detail, ending, now),
    )
    if ending.cause is not End.SUCCESS and detail.submission:
        explanation.error_lines = [printable(line) for line in ending.error_lines]
    if ending.cause in BY_ITSELF:
        for reason, remedies in findings(detail, ending):
            explanation.reasons.append(reason)
            explanation.remedies += [each for each in remedies if each not in explanation.remedies]
    if ending.warning:
        explanation.remarks.append(printable(ending.warning))
    remedy = retry_remedy(detail, ending)
    if detail.runs and ending.cause is not End.LAUNCH_FAILED:
        demand, usage = demand_as_run(detail), detail.runs[-1].usage
        if ending.cause is End.MEMORY_LIMIT:  # The cause has given the amount.
            usage = replace(usage, memory_peak=0)
        if usage.seconds and ending.cause is not End.NODE_LOST:  # Its last report may be old.
            explanation.remarks.append(usage_remark(demand, usage))
        explanation.remarks += _output_remarks(detail, "Its")
        if ending.cause is End.SUCCESS:
            remedy = leaner_request(demand, usage)
    # Only those who may see a job's script may run it again.
    if remedy and detail.submission:
        explanation.remedies.append(remedy)
    return explanation


def _subject(detail: JobDetail) -> str:
    noun = "Array" if detail.row.tasks else "Job" if detail.row.id.isdigit() else "Task"
    return f"{noun} {detail.row.id} ({shortened(detail.row.name)})"


def _outlook(detail: JobDetail, ending: Ending, now: float) -> str:
    if not detail.runs:
        return "It never ran, and will not unless it is submitted again."
    run = detail.runs[-1]
    nodes = listed([share.node for share in run.shares])
    text = f"It ended at {clock_words(ending.at, now)} on {nodes}, in attempt {run.key.attempt}"
    return (
        f"{text}." if ending.cause is End.SUCCESS else f"{text}, and will not run again by itself."
    )


def _output_remarks(detail: JobDetail, whose: str) -> list[str]:
    output, error = printable(detail.output), printable(detail.error)
    if not output or detail.is_interactive:
        return []
    if output == error:
        return [f"{whose} output and errors are in {output}"]
    return [f"{whose} output is in {output}", f"{whose} errors are in {error}"]


def _of_array(detail: JobDetail, tasks: Tally, ending: Ending, now: float) -> Explanation:
    subject = _subject(detail)
    outcomes = {"succeeded": tasks.done, "failed": tasks.failed, "cancelled": tasks.cancelled}
    counts = listed([f"{number:,} {word}" for word, number in outcomes.items() if number])
    tally = f"Of its {count(tasks.total, 'task')}, {counts}."
    summary = f"{subject} {HEADLINES[ending.cause].format(brief=brief_ending(ending))}."
    if ending.cause is End.TASKS_FAILED:
        summary = f"{subject} has ended: {tasks.failed:,} of {count(tasks.total, 'task')} failed."
    if ending.cause in (End.CANCELLED, End.DEPENDENCY_FAILED):
        reason = cause_reason(detail, ending, now)
        reason.text += f" {tally}"
    else:
        reason = Reason(ending.cause, tally, since=ending.at)
    groups = sorted(detail.failures, key=lambda group: -group.count)
    explanation = Explanation(
        detail.row.id,
        summary,
        [reason, *(_group_reason(detail, group) for group in groups[:_MOST_GROUPS])],
        outlook=f"It ended at {clock_words(ending.at, now)}; no task will run again by itself.",
    )
    if others := sum(group.count for group in groups[_MOST_GROUPS:]):
        explanation.remarks.append(f"Another {count(others, 'task')} failed in other ways.")
    if detail.row.started is not None:
        explanation.remarks += _output_remarks(detail, "The first task's")
    if detail.submission and tasks.done < tasks.total:
        explanation.remedies = _array_remedies(detail, groups, ending)
    return explanation


def _group_reason(detail: JobDetail, group: FailureGroup) -> Reason:
    started = detail.row.started or inf
    altered = any(event.kind == "altered" and event.at > started for event in detail.events)
    source = "" if altered else where_set(detail, group.cause)  # They may have had another value.
    text = f"{count(group.count, 'task')} ({shortened(group.tasks, 40)}): {group.text}{source}."
    if group.last_line and detail.submission:
        label = "The cause" if group.cause is End.LAUNCH_FAILED else "Last error line"
        text += f" {label}: {shortened(group.last_line, 200)}"
    return Reason(group.cause, printable(text))


def _array_remedies(detail: JobDetail, groups: list[FailureGroup], ending: Ending) -> list[Remedy]:
    remedies = []
    if groups:
        first = groups[0].tasks.partition(",")[0].partition("-")[0]
        task = f"{JobId.parse(detail.row.id).number}-{first}"
        remedies.append(Remedy("See one of those tasks in full.", f"qdeck why {task}"))
    limits = dict.fromkeys(group.cause for group in groups if group.cause in LIMIT_KEYS)
    retries = (retry_remedy(detail, Ending(cause, ending.at)) for cause in limits or [ending.cause])
    return [*remedies, *filter(None, retries)]
