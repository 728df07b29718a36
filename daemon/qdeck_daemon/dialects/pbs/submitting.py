"""qsub and qalter."""

from functools import partial

from msgspec.structs import replace

from qdeck_daemon.dialects.following import first_failure, follow
from qdeck_daemon.dialects.options import Option, Syntax, read_arguments
from qdeck_daemon.dialects.paths import check_working_folder
from qdeck_daemon.dialects.pbs.attributes import exit_status
from qdeck_daemon.dialects.pbs.control import report_outcomes, require_jobs
from qdeck_daemon.dialects.pbs.draft import PbsDraft
from qdeck_daemon.dialects.pbs.places import add_places
from qdeck_daemon.dialects.pbs.settings import add_settings
from qdeck_daemon.dialects.pbs.submission import (
    path_texts,
    read_submission,
    variable_values,
)
from qdeck_daemon.dialects.pbs.syntax import syntax_of
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.dialects.words import COMMAND_LINE
from qdeck_protocol.calls import Act, Alter, GetStatus, Outcome, Submit, Verb
from qdeck_protocol.commands import Handed
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submitter

_SUBMIT = syntax_of("qsub")
_QALTER = replace(
    _SUBMIT,
    command="qalter",
    flags=_SUBMIT.flags.replace("h", ""),
    valued={**_SUBMIT.valued, "h": "u"},
)
_FIXED_AT_SUBMISSION = "vVFCIwz"


async def qsub(session: Session) -> int:
    invocation = session.invocation
    if invocation.following:
        return await _block(session, invocation.following)
    sbatch = (await session.service.call(GetStatus())).backend == "slurm"
    read = await session.read(
        partial(read_submission, invocation.arguments, invocation.submitter, sbatch=sbatch)
    )
    submitted = await session.service.call(Submit(read.submission, invocation.token))
    for note in submitted.notes:
        session.note(note)
    if read.submission.script == INTERACTIVE_SCRIPT:
        session.attend(submitted.job)
        return 0
    if not read.quiet:
        await session.print([f"{submitted.job}.{submitted.server}"])
    return await _block(session, submitted.job) if read.blocking else 0


async def _block(session: Session, job: str) -> int:
    """The script's own exit code; if it had none to give, 1 and the reason."""
    failure = await first_failure(session, await follow(session, job))
    if failure is None:
        return 0
    if 0 < (status := exit_status(failure) or 0) < 256:
        return status
    session.complain(f"qsub: {failure.comment}")
    return 1


async def qalter(session: Session) -> int:
    options, jobs = read_arguments(_QALTER, session.invocation.arguments)
    holds = [option for option in options if option.letter == "h"]
    for hold in holds:
        if hold.value not in ("u", "n"):
            raise hold.origin.refusal(Fault.USAGE, "-h takes u to hold a job, or n to release it.")
    require_jobs(session, jobs)
    if not options:
        raise Refusal(Fault.USAGE, "Say what to change, as in: qalter -l walltime=2:00:00 12")
    changes = [option for option in options if option.letter != "h"]
    draft = await session.read(partial(_read_changes, changes, session.invocation.submitter))
    for note in draft.notes:
        session.note(note)
    outcomes = await _alter(session, jobs, draft.settings) if draft.settings else []
    if holds and not any(outcome.fault for outcome in outcomes):
        verb = Verb.HOLD if holds[-1].value == "u" else Verb.RELEASE
        outcomes += await session.service.call(Act(verb, jobs))
    return report_outcomes(session, outcomes)


async def qmove(session: Session) -> int:
    operands = read_arguments(Syntax("qmove", "", {}), session.invocation.arguments)[1]
    if len(operands) < 2 or not operands[0].strip():
        raise Refusal(Fault.USAGE, "Name the queue first, then the jobs, as in: qmove long 12")
    queue, *jobs = operands
    setting = Setting(Key.QUEUE, queue, COMMAND_LINE, f"qmove {queue} {jobs[0]}")
    return report_outcomes(session, await _alter(session, jobs, [setting]))


async def _alter(session: Session, jobs: list[str], settings: list[Setting]) -> list[Outcome]:
    outcomes = []
    for job in jobs:
        try:
            outcomes.append(await session.service.call(Alter(job, settings)))
        except Refusal as refusal:
            outcomes.append(Outcome(job, refusal.text, refusal.fault))
        await session.pace()
    return outcomes


def _read_changes(options: list[Option], submitter: Submitter, handed: Handed) -> PbsDraft:
    for option in options:
        if option.letter in _FIXED_AT_SUBMISSION:
            raise option.origin.refusal(
                Fault.USAGE,
                f"-{option.letter} cannot be changed after submission. Submit the job again.",
            )
    draft = PbsDraft(altering=True, utc_offset=submitter.utc_offset)
    add_settings(options, draft)
    if any(option.letter in "oedk" for option in options):
        check_working_folder(submitter)
        add_places(options, submitter, variable_values(path_texts(options), handed), handed, draft)
    return draft
