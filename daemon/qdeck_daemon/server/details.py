"""One job in full, and the answer to "why?"."""

import time

from msgspec.structs import replace

from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.dependencies import is_met
from qdeck_daemon.core.fitting import obstacle, shape_of
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.dialects.launching import output_paths
from qdeck_daemon.explain.ending import brief_ending, explain_ending
from qdeck_daemon.explain.phrases import titled
from qdeck_daemon.explain.running import explain_progress
from qdeck_daemon.explain.waiting import explain_wait, wait_comment
from qdeck_daemon.reading.request import choices_for
from qdeck_daemon.server import lookup
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.launches import launch_order
from qdeck_daemon.server.lookup import Subject
from qdeck_daemon.server.rows import live_runs, row_of
from qdeck_protocol.explaining import as_comment
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Event, FailureGroup, JobDetail, Link, State
from qdeck_protocol.reasons import End, Explanation, Fit, NodeVerdict, Reason, Remedy, Wait
from qdeck_protocol.request import Choice, Condition, Key, Reading, Submission
from qdeck_protocol.runs import Ending, Run
from qdeck_protocol.spelling import parse_size
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import size_words

_MOST_LINKS = 60  # In each direction.
_DEEPEST_LINK = 8
_MOST_OVERTAKERS = 3
_LONGEST_CHAIN = 200


def job_detail(
    engine: Engine, actor: Actor, subject: Subject, brief: bool, tasks: bool = False
) -> JobDetail:
    (job, task), now = subject, time.time()
    submission, runs = engine.store.submission(job.number), lookup.runs_of(engine, subject)
    reading = Reading(job.request, choices_for(submission.settings, job.request), submission.notes)
    detail = JobDetail(row_of(engine, actor, subject, runs), reading, submission)
    detail.holds = list(job.holds_on(task)) if job.waits(task) else []
    detail.runs, detail.ending = runs, lookup.ending_of(subject, runs)
    detail.output, detail.error = output_paths(
        engine.site, subject.id, job.owner, job.request, submission
    )
    if submission.parameters:  # A sweep may have a great many; each task's row shows its own.
        detail.submission = replace(submission, parameters=[])
    if subject.is_whole_array and not job.ending:
        detail.ready_tasks, detail.awaiting_tasks = job.ready, job.awaiting
        detail.held_tasks = job.set_aside
        detail.running_tasks = [
            row_of(engine, actor, Subject(job, run.key.task), [run], explain=False)
            for run in (live_runs(engine, subject) if tasks else ())
        ]
    if not brief:
        detail.environment = _environment(engine, job, submission, runs)
        detail.events = _timeline(engine, subject, runs, detail.ending)
        detail.parents = _parents(engine, job, [_MOST_LINKS], _DEEPEST_LINK)
        detail.children = _children(engine, job, [_MOST_LINKS], _DEEPEST_LINK)
        detail.failures = _failures(engine, job) if subject.is_whole_array and job.failed else []
    if not actor.may_see(job):
        _conceal(detail)
    if job.waits(task):
        detail.comment = wait_comment(engine.core, job, task, now)
    else:
        said = _explain_started(engine, subject, detail, now)
        detail.comment = as_comment(said)
    return detail


def why(engine: Engine, actor: Actor, subject: Subject, with_nodes: bool) -> Explanation:
    (job, task), now = subject, time.time()
    if job.waits(task):
        settings = engine.store.submission(job.number).settings
        overtakers = engine.store.overtakers(job, _MOST_OVERTAKERS)
        said = explain_wait(engine.core, job, task, settings, overtakers, now, with_nodes)
        if job.attempts.get(task or 0) and (past := lookup.runs_of(engine, subject)):
            last = past[-1].ending
            assert last
            words = _with_note(last)
            said.remarks.insert(0, f"Attempt {len(past)} on {past[-1].shares[0].node}: {words}")
        here = {share.node for run in live_runs(engine, subject) for share in run.shares}
        said.nodes = [
            NodeVerdict(each.node, Fit.RUNS_HERE, f"runs here; for more: {each.text}")
            if each.node in here
            else each
            for each in said.nodes
        ]
    else:
        said = _explain_started(engine, subject, job_detail(engine, actor, subject, False), now)
        if job.ending and job.ending.cause is End.DEPENDENCY_FAILED:
            _name_the_root(engine, job, said)
        said.remedies = [_within_reach(engine, job, remedy) for remedy in said.remedies]
    if not actor.may_see(job):
        said.remedies = []
    if not with_nodes:
        said.nodes = []
    return said


def _name_the_root(engine: Engine, job: Job, said: Explanation) -> None:
    """Follow jobs that were cancelled for their dependencies back to the one that went wrong."""
    root, steps = job, 0
    while root.ending and root.ending.cause is End.DEPENDENCY_FAILED and steps < _LONGEST_CHAIN:
        conditions = (root.request.conditions + root.imposed)[:_MOST_LINKS]
        parents = filter(None, (lookup.find_job(engine, c.parent.number) for c in conditions))
        if not (bad := next((p for p in parents if p.ending and p.state is not State.DONE), None)):
            break
        root, steps = bad, steps + 1
    if root.ending and steps:
        if steps > 1:
            text = (
                f"The chain goes back {steps} steps to {titled(root)}: {brief_ending(root.ending)}."
            )
            said.reasons.append(Reason(End.DEPENDENCY_FAILED, text, jobs=[str(root.number)]))
        said.remedies.insert(0, Remedy("See what went wrong first.", f"qdeck why {root.number}"))


def _within_reach(engine: Engine, job: Job, remedy: Remedy) -> Remedy:
    """More memory is no remedy if no node has it."""
    pool, demand = engine.core.pool, job.request.demand
    for size in (parse_size(each.value) for each in remedy.settings if each.key is Key.MEM):
        if (
            obstacle(pool, shape_of(replace(demand, memory=size), job.request.queue))
            is Wait.NEVER_FITS
        ):
            most = size_words(max(node.facts.memory for node in pool.nodes.values()))
            text = f"It may need {size_words(size)}, and the largest node offers {most}. "
            return Remedy(f"{text}Ask for all of that, or give it less to do at once.", None)
    return remedy


def _explain_started(
    engine: Engine, subject: Subject, detail: JobDetail, now: float
) -> Explanation:
    if detail.ending:
        return explain_ending(detail, now)
    runs = live_runs(engine, subject)
    return explain_progress(engine.core, subject.job, runs, subject.task is None, now)


def _environment(
    engine: Engine, job: Job, submission: Submission, runs: list[Run]
) -> dict[str, str]:
    if not runs or not (setup := runs[-1].setup):
        return {}
    given = launch_order(engine.site, engine.home, job, submission, runs[-1]).variables
    seen = given | setup.variables_set
    return {name: seen[name] for name in sorted(seen) if name not in setup.variables_unset}


def _timeline(
    engine: Engine, subject: Subject, runs: list[Run], ending: Ending | None
) -> list[Event]:
    job = subject.job
    held = " on hold" * job.request.hold
    events = [Event(job.submitted, "submitted", f"Submitted{held} by {job.owner}.")]
    events += engine.store.events(job.number)
    if subject.is_whole_array and job.started:
        events.append(Event(job.started, "started", "Its first task started."))
    for run in runs:
        cores = count(sum(len(share.slots) for share in run.shares), "core")
        nodes = listed([share.node for share in run.shares])
        events.append(Event(run.started, "started", f"Started on {nodes} with {cores}."))
        if run.again and run.ending:
            words = _with_note(run.ending)
            text = f"Attempt {run.key.attempt} ended, and it went back to wait: {words}"
            events.append(Event(run.ending.at, "requeued", text))
    events.sort(key=lambda event: event.at)
    if ending:
        at = max(ending.at, events[-1].at) if subject.task is None else ending.at
        events = [event for event in events if event.at <= at]
        events.append(Event(at, "ended", f"Ended: {brief_ending(ending)}."))
    return events


def _link(engine: Engine, other: Subject, condition: Condition) -> Link:
    parent = lookup.find(engine, condition.parent)
    met = bool(is_met(condition, lookup.standing_of(engine, parent)))
    state = lookup.state_of(other, [] if other.task is None else lookup.runs_of(engine, other))
    label = other.job.label if other.task is None else str(other.id)
    return Link(label, other.job.request.name, state, condition.kind, met)


def _parents(engine: Engine, job: Job, budget: list[int], depth: int) -> list[Link]:
    conditions = (job.request.conditions + job.imposed)[: budget[0]] if depth else ()
    budget[0] -= len(conditions)
    links = []
    for condition in conditions:
        parent = lookup.find(engine, condition.parent)
        links.append(_link(engine, parent, condition))
        links[-1].links = _parents(engine, parent.job, budget, depth - 1)
    return links


def _children(engine: Engine, job: Job, budget: list[int], depth: int) -> list[Link]:
    numbers = engine.store.children(job.number, budget[0]) if depth else []
    budget[0] -= len(numbers)
    links = []
    for child in filter(None, (lookup.find_job(engine, number) for number in numbers)):
        # An alteration may have taken the dependency away again.
        conditions = child.request.conditions + child.imposed
        for condition in [c for c in conditions if c.parent.number == job.number][:1]:
            links.append(_link(engine, Subject(child, None), condition))
            links[-1].links = _children(engine, child, budget, depth - 1)
    return links


def _failures(engine: Engine, job: Job) -> list[FailureGroup]:
    groups = []
    for failure, line, numbers in engine.store.failures(job.number):
        cause, _, words = failure.partition(" ")
        tasks = Indexes.of_numbers(map(int, numbers.split(",")))
        groups.append(FailureGroup(End(cause), words, line, str(tasks), len(tasks)))
    return groups


def _conceal(detail: JobDetail) -> None:
    """Leave what anybody may know: the request, the times and the cause of the end."""

    def bare(ending: Ending | None) -> Ending | None:
        return replace(ending, error_lines=()) if ending else None

    detail.submission, detail.environment, detail.ending = None, {}, bare(detail.ending)
    detail.reading = Reading(detail.reading.request, [_unquoted(c) for c in detail.reading.choices])
    detail.runs = [replace(run, setup=None, ending=bare(run.ending)) for run in detail.runs]
    detail.failures = [replace(group, last_line="") for group in detail.failures]


def _unquoted(choice: Choice) -> Choice:
    return Choice(replace(choice.winner, line=""), choice.meaning)


def _with_note(ending: Ending) -> str:
    return ": ".join(filter(None, [brief_ending(ending), ending.note]))
