"""Running a job again after its script has been edited."""

from codecs import BOM_UTF8
from contextlib import suppress

from qdeck_console.reading import MOST_READ, read_qsub
from qdeck_console.workplace import workplace
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key, Setting, Submission
from qdeck_protocol.service import Service


def script_on_disk(submission: Submission) -> bytes:
    """Empty if it came from no file, or that is gone. It can block."""
    with suppress(OSError), workplace().opened(submission.script_path) as file:
        return file.read(min(file.status().size, MOST_READ), 0)
    return b""


def has_changed(submission: Submission, script: bytes) -> bool:
    """The stored copy has had its line endings and byte order mark put right."""
    return (
        bool(script)
        and script.removeprefix(BOM_UTF8).splitlines() != submission.script.splitlines()
    )


async def read_changes(
    service: Service, submission: Submission, script: bytes, source: str
) -> tuple[bytes, list[Setting]]:
    """The script to run, and only the directives that changed: options given to qsub still hold."""
    new = await read_qsub(service, [], script=script)
    old: dict[Key, str] = {}
    with suppress(Refusal):
        before = await read_qsub(service, [], script=submission.script)
        old = {setting.key: setting.value for setting in before.settings}
    latest = {setting.key: setting for setting in new.settings}
    dropped = [Setting(key, "", source) for key in old if key not in latest]
    return new.script, dropped + [
        each for each in latest.values() if old.get(each.key) != each.value
    ]
