"""Refusals as Torque reports them: its exit codes, and the phrases that tools look for."""

from qdeck_daemon.dialects.session import Session
from qdeck_protocol.refusal import Fault

_EXIT_CODES = {
    Fault.USAGE: 2,
    Fault.UNKNOWN_JOB: 153,
    Fault.NOT_ALLOWED: 159,
    Fault.BAD_VALUE: 168,
    Fault.FIXED_WHILE_RUNNING: 169,
    Fault.WRONG_STATE: 170,
    Fault.UNKNOWN_QUEUE: 172,
    Fault.UNKNOWN_RESOURCE: 189,
    Fault.TOO_BIG: 190,
    Fault.UNKNOWN_NODE: 190,
    Fault.BAD_DEPENDENCY: 208,
    Fault.BAD_ARRAY: 235,
}
_PHRASES = {
    Fault.UNKNOWN_JOB: "Unknown Job Id Error",
    Fault.NOT_ALLOWED: "Unauthorized Request",
    Fault.WRONG_STATE: "Request invalid for state of job",
    Fault.BAD_JOB_ID: "illegally formed job identifier:",
}


def report(session: Session, fault: Fault, text: str, job: str = "") -> int:
    """Write the refusal to stderr, and return the exit code."""
    command = session.invocation.command
    if job and fault in _PHRASES:
        qdel_s_own = (command, fault) == ("qdel", Fault.UNKNOWN_JOB)
        text = f"{'nonexistent job id:' if qdel_s_own else _PHRASES[fault]} {job} - {text}"
    session.complain(f"{command}: {text}")
    return _EXIT_CODES.get(fault, 1)
