"""What there is to say of a job that has started and not ended."""

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.explain.ending import brief_ending
from qdeck_daemon.explain.phrases import by_words, progress_words, roughly, unavailable_words
from qdeck_protocol.reasons import Explanation, Fit, NodeVerdict, Progress, Reason, Remedy
from qdeck_protocol.runs import Run
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import clock_words, duration_words, size_words


def brief_progress(core: Scheduler, runs: list[Run]) -> tuple[Progress, str]:
    hosts = list(dict.fromkeys(share.node for run in runs for share in run.shares))
    if away := [name for name in hosts if not core.pool.nodes[name].connected]:
        return Progress.OUT_OF_CONTACT, f"out of contact on {listed(away, 3)}"
    if all(run.stopping for run in runs):
        return Progress.STOPPING, "being stopped"
    if all(run.suspended_by for run in runs):
        return Progress.SUSPENDED, f"suspended by {runs[0].suspended_by}"
    return Progress.RUNNING, f"on {listed(hosts, 3)}"


def explain_progress(
    core: Scheduler, job: Job, runs: list[Run], whole: bool, now: float
) -> Explanation:
    """Of one run, or with `whole` of an array whose last tasks are running."""
    code, words = brief_progress(core, runs)
    state = words if code is not Progress.RUNNING else f"running {words}"
    run = max(runs, key=lambda each: each.started)
    label = job.label if whole else str(run.key.job)
    summary = f"Job {label} ({job.request.name}) is {state}."
    remarks = []
    if whole and job.is_array:
        tally = job.tally
        rest = "are running" if code is Progress.RUNNING else "have started"
        text = f"It has {progress_words(tally)}; the rest {rest}."
    else:
        text = f"It started at {clock_words(run.started, now)}"
        text += f" in attempt {run.key.attempt}" * (run.key.attempt > 1)
        ran = roughly(now - run.started) if now - run.started >= 1 else "under a second"
        text += f" and has run for {ran}"
        text += (
            f" of its {duration_words(run.walltime)}." if run.walltime else ", with no time limit."
        )
        if code is not Progress.OUT_OF_CONTACT:
            remarks = _usage_remarks(run, job.request.demand.memory > 0)
    reasons = [Reason(Progress.RUNNING, text, since=run.started)]
    if code is Progress.STOPPING and run.stopping:
        text = f"It is ending, and its processes are being removed: {brief_ending(run.stopping)}."
        reasons.insert(0, Reason(code, text, since=run.stopping.at))
    if code is Progress.SUSPENDED:
        text = "Its cores stay booked and its walltime goes on until it is resumed: "
        text += f"qsig -s resume {job.number if whole else run.key.job.shell_word}"
        reasons.insert(0, Reason(code, text, cleared_by="you"))
    nodes = {s.node: core.pool.nodes[s.node] for each in runs for s in each.shares}
    remedies = []
    for node in [node for node in nodes.values() if not node.connected][:3]:
        text = f"If {node.name} is off for good, an administrator can write its jobs off."
        remedies.append(Remedy(text, f"qdeck node dead {node.name}"))
        text = (
            f"{node.name} {unavailable_words(node, now)}. The job may well be running; its cores "
            "stay booked until the node reports back."
        )
        since = node.facts.since or None
        reasons.insert(0, Reason(code, text, since=since, cleared_by="an administrator"))
    end = f"It ends {by_words(run.started + run.walltime, now)}." if run.walltime else ""
    verdicts = [NodeVerdict(name, Fit.RUNS_HERE, "runs here") for name in nodes]
    return Explanation(
        label, summary, reasons, remedies, outlook=end, remarks=remarks, nodes=verdicts
    )


def _usage_remarks(run: Run, capped: bool) -> list[str]:
    usage, share = run.usage, run.shares[0]
    if not usage.seconds:
        return []
    memory = size_words(usage.memory) + f" of its {size_words(share.memory)}" * capped
    busy = usage.cpu_seconds / usage.seconds
    cores = count(len(share.slots), "core")
    subject = f"On {share.node} it" if len(run.shares) > 1 else "It"
    remarks = [f"{subject} uses {memory}, and on average {busy:.1f} of its {cores}."]
    if share.gpus:
        which = f"GPU{'s' * (len(share.gpus) > 1)} {listed([str(gpu) for gpu in share.gpus], 8)}"
        which = f"{share.gpu_share:g} of {which}" if share.gpu_share < 1 else which
        measured = f", {usage.gpu_busy / len(share.gpus):.0%} busy, and has used up to "
        measured += f"{size_words(usage.gpu_memory_peak)} of GPU memory"
        remarks.append(f"It has {which}{measured * bool(usage.gpu_memory_peak)}.")
    return remarks
