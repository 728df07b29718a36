"""qdel, qhold, qrls, qsig, qrerun and qrun."""

from signal import Signals

from qdeck_daemon.dialects.options import Option, Syntax, read_arguments
from qdeck_daemon.dialects.pbs.errors import report
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import Act, Outcome, Verb
from qdeck_protocol.policy import StartNow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened

_QDEL = Syntax("qdel", "ap", {"t": "1-5", "m": "'wrong input'", "W": "10", "b": "60"})
_HOLD_OPTIONS = {"h": "u", "t": "1-5"}
MAX_NOTE = 1000
_MAX_SIGNAL = 64


async def qdel(session: Session) -> int:
    options, jobs = read_arguments(_QDEL, session.invocation.arguments)
    require_jobs(session, jobs)
    given = {option.letter: option for option in options}
    if "p" in given:
        raise given["p"].origin.refusal(
            Fault.USAGE,
            "-p cannot be honoured: a job keeps its cores until its node says that it has stopped. "
            "Leave -p out, and it is cancelled as soon as the node can be reached. If the node is "
            "gone for good, an administrator can write its jobs off: qdeck node dead NODE",
        )
    for letter in sorted(given.keys() & set("aWb")):
        session.note(f"-{letter} is accepted, but has no effect in qdeck.")
    note = given["m"].value if "m" in given else ""
    if len(note) > MAX_NOTE:
        raise Refusal(Fault.USAGE, f"The note given to -m may have {MAX_NOTE:,} characters.")
    act = Act(Verb.CANCEL, _chosen(jobs), _tasks(given), note)
    return report_outcomes(session, await session.service.call(act))


async def qhold(session: Session) -> int:
    return await _change_holds(session, Verb.HOLD)


async def qrls(session: Session) -> int:
    return await _change_holds(session, Verb.RELEASE)


async def _change_holds(session: Session, verb: Verb) -> int:
    syntax = Syntax(session.invocation.command, "", _HOLD_OPTIONS)
    options, jobs = read_arguments(syntax, session.invocation.arguments)
    given = {option.letter: option for option in options}
    kinds = set(given["h"].value.lower()) if "h" in given else {"u"}
    if not kinds or not kinds <= set("uos"):
        raise given["h"].origin.refusal(
            Fault.USAGE, "-h takes u for your own hold, or o or s for an administrator's."
        )
    require_jobs(session, jobs)
    code = 0
    for administrative in sorted({kind != "u" for kind in kinds}):
        act = Act(verb, _chosen(jobs), _tasks(given), administrative=administrative)
        outcomes = await session.service.call(act)
        code = report_outcomes(session, outcomes, insist=verb is Verb.HOLD) or code
    return code


async def qsig(session: Session) -> int:
    options, jobs = read_arguments(Syntax("qsig", "", {"s": "USR1"}), session.invocation.arguments)
    require_jobs(session, jobs)
    name = options[-1].value.strip().upper() if options else "TERM"
    if name in ("SUSPEND", "RESUME"):
        act = Act(Verb(name.lower()), jobs)
    elif known := Signals.__members__.get(f"SIG{name.removeprefix('SIG')}"):
        act = Act(Verb.SIGNAL, jobs, signal=known.value)
    elif name.isdecimal() and len(name) < 3 and int(name) <= _MAX_SIGNAL:
        act = Act(Verb.SIGNAL, jobs, signal=int(name))
    else:
        session.complain(
            f"qsig: Unknown/illegal signal name {shortened(options[-1].value)} - -s takes a name "
            f"such as TERM or USR1, a number up to {_MAX_SIGNAL}, suspend or resume."
        )
        return 167
    return report_outcomes(session, await session.service.call(act))


async def qrerun(session: Session) -> int:
    options, jobs = read_arguments(Syntax("qrerun", "f", {}), session.invocation.arguments)
    require_jobs(session, jobs)
    if options:
        session.note("-f is accepted, but has no effect in qdeck.")
    return report_outcomes(session, await session.service.call(Act(Verb.REQUEUE, jobs)))


async def qrun(session: Session) -> int:
    options, jobs = read_arguments(Syntax("qrun", "", {"H": "n1"}), session.invocation.arguments)
    require_jobs(session, jobs)
    if options:
        raise options[0].origin.refusal(
            Fault.USAGE, "-H cannot be honoured. Name the node first: qalter -l nodes=NODE ID"
        )
    return report_outcomes(session, await session.service.call(StartNow(jobs)))


def require_jobs(session: Session, jobs: list[str]) -> None:
    if not jobs:
        command = session.invocation.command
        raise Refusal(Fault.USAGE, f"Name at least one job by its id. For help: {command} --help")


def report_outcomes(session: Session, outcomes: list[Outcome], *, insist: bool = False) -> int:
    """Silent on success. With `insist`, a surprise is told even where no terminal watches."""
    code = 0
    for outcome in outcomes:
        if outcome.fault:
            code = report(session, outcome.fault, outcome.text, shortened(outcome.subject))
        elif outcome.notable and insist:
            session.complain(f"{session.invocation.command}: {outcome.text}")
        elif outcome.notable:
            session.note(outcome.text)
    return code


def _chosen(jobs: list[str]) -> list[str] | None:
    return None if any(job.lower() == "all" for job in jobs) else jobs


def _tasks(given: dict[str, Option]) -> str:
    if "t" not in given:
        return ""
    if not given["t"].value.strip():  # An unset shell variable must not mean the whole array.
        raise given["t"].origin.refusal(Fault.USAGE, "-t needs task numbers, as in -t 1-5")
    return given["t"].value
