"""The policy's reasons for a wait: stops, limits, reservations, and the place in line."""

from itertools import islice

from qdeck_daemon.core.backlog import Line
from qdeck_daemon.core.decrees import CLUSTER
from qdeck_daemon.core.forecast import ahead_of, is_countable
from qdeck_daemon.core.governing import switch_words
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.ledger import Excess
from qdeck_daemon.core.nodes import gpu_words
from qdeck_daemon.core.planner import Planner
from qdeck_daemon.core.ranking import SECONDS_PER_POINT, ahead_words
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import FIFO
from qdeck_daemon.explain.phrases import jobs_words, roughly, titled
from qdeck_protocol.policy import Party, Reserved
from qdeck_protocol.reasons import Reason, Wait
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import MINUTE, clock_words, duration_words, size_words

_ADMINISTRATOR = "an administrator"
_MOST_JOBS_NAMED = 50


def stop_reason(core: Scheduler, job: Job, code: Wait, now: float) -> Reason:
    name = CLUSTER if code is Wait.PAUSED else job.request.queue
    order = core.decrees.stopped[name]
    what = f"Queue {name} was stopped" if name else "The cluster was paused"
    text = f"{what} {switch_words(order, now)}. No job starts there until that is undone."
    return Reason(code, text, since=order.at, cleared_by=_ADMINISTRATOR)


def charge_words(what: int, amount: float) -> str:
    """An amount at this place in a `Charge`."""
    amount = int(amount)
    return (count(amount, "job"), count(amount, "core"), size_words(amount), gpu_words(amount))[
        what
    ]


def limit_reason(core: Scheduler, job: Job, excess: Excess) -> Reason:
    tab, what, asked, claim = excess
    most, used, ledger = tab.limits[what], tab.running[what], core.ledger
    text = f"{tab.party.capitalize()} {tab.name} may have {charge_words(what, most)} "
    text += "in use at once" if what else "running at once"
    since, left = job.eligible_since, max(0, int(most) - used)
    if excess.is_for_good:
        text += f", and this job alone needs {charge_words(what, asked)}."
        return Reason(Wait.LIMIT, text, asked, int(most), since, "you")
    holders = (
        str(key.job)
        for key, (payer, charge) in ledger.charges.items()
        if charge[what] and tab in ledger.of(payer).every
    )
    jobs = list(islice(holders, _MOST_JOBS_NAMED))
    text += f", and has {charge_words(what, used)}"
    text += f" ({jobs_words(jobs)})." if 0 < len(jobs) < _MOST_JOBS_NAMED else "."
    if claim:
        left = max(0, left - claim.charge[what])
        text += f" Room for {charge_words(what, claim.charge[what])} is kept for job {claim.job}."
    text += f" This job needs {charge_words(what, asked)}." * bool(what)
    return Reason(Wait.LIMIT, text, asked, left, since, jobs=jobs)


def reservation_reason(
    first: Reserved, names: set[str], line: Line, job: Job, now: float
) -> Reason:
    """The named nodes would suit the job, and `first` takes them before it would end."""
    where = f" on {listed([name for name in first.nodes if name in names])}" * bool(first.nodes)
    what = f"the reservation for {listed(first.users)}" if first.users else "maintenance"
    label = f"{what}{where}" + f" ({first.note})" * bool(first.note)
    walltime, gap = line.shape.walltime, max(0, int(first.start - now))
    if first.start <= now:
        text = f"It is kept out by {label}, which {_lasts(first, now)}."
    else:
        start = f"{label} starts, in {roughly(gap)} ({clock_words(first.start, now)})"
        text = (
            f"With its walltime of {duration_words(walltime)} it would still be running when"
            if walltime
            else "It has no walltime, so it might still be running when"
        )
        text += f" {start}. That {_lasts(first, now)}."
    by = _ADMINISTRATOR * (first.end is None)
    return Reason(Wait.SET_APART, text, walltime, gap, job.eligible_since, by)


def _lasts(reserved: Reserved, now: float) -> str:
    return f"lasts until {clock_words(reserved.end, now) if reserved.end else 'further notice'}"


def place_in_line(survey: Planner, line: Line, job: Job) -> list[Reason]:
    rank, promised = survey.rank(line, job), survey.promised
    first, walk = [promised.number] if promised and promised is not job else [], survey.walk()
    for other_rank, _, other in walk:
        if other_rank >= rank or len(first) == 3:
            break
        if other is not promised and other.number != job.number:
            first.append(other.number)
        walk.go_on()
    if not first:
        return []
    ahead = len(first)
    if ahead == 3:
        ahead = max(3, round(sum(jobs * times for _, jobs, times in ahead_of(survey, rank))))
        if promised and (other_line := survey.backlog.line_of(promised)):
            ahead += other_line.rank(promised, survey.share(other_line.lane)) > rank and ahead > 3
    numbers = [str(number) for number in first]
    if is_countable(survey) or ahead < 3:
        names = listed(numbers + [f"{ahead - 3:,} more"] * (ahead > 3))
        text = (
            f"{count(ahead, 'job')} {'is' if ahead == 1 else 'are'} ahead of it in line: {names}."
        )
    else:
        text = f"About {count(ahead, 'job')} are ahead of it in line, led by {listed(numbers)}."
    return [Reason(Wait.BEHIND, text, since=job.eligible_since, jobs=numbers)]


def rank_remark(survey: Planner, line: Line, job: Job, now: float) -> str:
    """Each part of its place in line; nothing if it is only its age."""
    site, parts, words = survey.backlog.site, survey.parts(line, job), []
    if survey.promised is job:
        return ""
    if any(queue.priority != parts.queue for queue in site.queues.values()):
        words.append(f"queue {job.request.queue} has priority {parts.queue}")
    if parts.priority and line.tier[1]:
        words.append(f"it has priority {parts.priority}")
    elif parts.priority:
        way = "ahead" if parts.priority > 0 else "back"
        shift = duration_words(abs(parts.priority) * SECONDS_PER_POINT)
        words.append(f"its priority of {parts.priority} sets it {shift} {way}")
    if parts.length >= MINUTE:
        seconds, basis = line.expected
        words.append(
            f"its length (about {duration_words(seconds)}, going by {basis}) sets it "
            f"{roughly(parts.length)} back"
        )
    if parts.share >= MINUTE:
        sharing = survey.sharing
        tab = max(survey.ledger.of(line.lane.payer).sharing, key=lambda t: sharing.delay((t,)))
        whose = tab.name if tab.party is Party.USER else f"account {tab.name}"
        words.append(
            f"fair share sets it {roughly(parts.share)} back ({whose} has "
            f"{sharing.present(tab):.0%} of the cores now, and {sharing.recent(tab):.0%} of "
            "recent use)"
        )
    if not words:
        return ""
    text = f"Its place in line: it has waited {roughly(max(0, now - job.submitted))}; "
    text += f"{'; '.join(words)}."
    promisable = site.policy != FIFO and not site.queues[job.request.queue].preemptible
    if promisable and line.jobs[:1] == [job] and (due := line.front[0] + site.promise_after) > now:
        text += f" From {clock_words(due, now)} it is due a promised start."
    return text


def overtaken_by(survey: Planner, line: Line, job: Job, other: Job) -> str:
    why = ahead_words(other.parts, survey.parts(line, job))
    if other.passage_words and not (why and other.passage.yields):
        why = other.passage_words
    why = why or "what this job needs was not available"
    return f"The later {titled(other)} started first, because {why}."
