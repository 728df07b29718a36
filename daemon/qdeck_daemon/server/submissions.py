"""What holds for a submission, whichever scheduler gets it."""

import posixpath

from msgspec.structs import replace

from qdeck_protocol.calls import Retry
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submission

_FIRST_TIME_ONLY = Key.DEPEND, Key.HOLD, Key.START_AFTER


def script_name(submission: Submission) -> str:
    return posixpath.basename(submission.script_path) or "STDIN"


def check_texts(submission: Submission) -> None:
    texts = [*submission.arguments, *submission.parameters, *submission.variables.values()]
    if any("\0" in text for text in texts) or any(
        not name or "=" in name or "\0" in name for name in submission.variables
    ):
        raise Refusal(
            Fault.BAD_VALUE,
            "An argument or variable holds a NUL byte, or a variable's name is empty or holds "
            "'='. No program can be given that; remove it.",
        )


def for_retry(stored: Submission, call: Retry, tasks: Indexes | None, throttle: int) -> Submission:
    """With `tasks`, only those of the array run again."""
    settings = [each for each in stored.settings if each.key not in _FIRST_TIME_ONLY]
    if tasks is not None:
        # A lone number would get a note that it is not a count of tasks.
        value = f"{tasks}" + f"-{tasks}" * (len(tasks) == 1) + f"%{throttle}" * bool(throttle)
        settings.append(Setting(Key.ARRAY, value, f"retry of job {JobId.parse(call.job).number}"))
    script = stored.script if call.script is None else call.script
    if script == INTERACTIVE_SCRIPT:
        raise Refusal(
            Fault.WRONG_STATE,
            f"Job {call.job} is interactive, and a copy would have no terminal. For a shell with "
            f"the same request: qdeck shell {call.job}",
        )
    return replace(stored, settings=settings + call.settings, script=script, notes=[])
