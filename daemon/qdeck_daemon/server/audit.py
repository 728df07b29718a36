"""The record of what administrators did: one line of JSON for each deed, never rotated."""

import json
import logging
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from qdeck_protocol.administration import Deed
from qdeck_protocol.calls import Call, Outcome
from qdeck_protocol.codec import typed
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.units import MIB

log = logging.getLogger(__name__)
_MOST_TEXT = 5000
_MOST_READ = 8 * MIB


class Audit:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "audit.log"

    def record(self, by: str, action: str, outcome: str) -> None:
        deed = Deed(time.time(), by, shortened(action, _MOST_TEXT), shortened(outcome, _MOST_TEXT))
        line = json.dumps(msgspec.to_builtins(deed))
        try:
            with self._path.open("a") as file:
                print(line, file=file, flush=True)
                os.fsync(file.fileno())
        except OSError as error:
            log.error("The audit log cannot be written (%s): %s", error.strerror, line)

    def latest(self, limit: int) -> list[Deed]:
        deeds = []
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _MOST_READ))
            for line in file.readlines()[-limit:]:
                with suppress(ValueError, Refusal):  # Cut by the seek, or torn by a crash.
                    deeds.append(typed(json.loads(line[line.rindex(b'{"at"') :]), Deed))
        return deeds


def action_words(call: Call[Any]) -> str:
    """`drain nodes=n1,n2 note=new disk`: whatever was given, so new calls need no wording."""
    fields = msgspec.to_builtins(call, builtin_types=(bytes,))
    kind = re.sub(r"\B(?=[A-Z])", " ", fields.pop("type")).lower()
    given = (f"{name}={_plain(value)}" for name, value in fields.items() if name != "token")
    words = [word for word in given if not word.startswith("verb=")]
    return " ".join([fields.get("verb", kind).replace("_", " "), *words])


def outcome_words(answer: object) -> str:
    if isinstance(answer, list) and answer:
        if isinstance(answer[0], Outcome):
            return " ".join(each.text for each in answer)
        return "; ".join(map(str, answer))
    if isinstance(answer, Outcome):
        return answer.text
    return answer if isinstance(answer, str) else "Done."


def _plain(value: object) -> str:
    match value:
        case None:
            return "all"
        case {"key": key, "value": text}:
            return f"{key}={text}"
        case list() | tuple():
            return ",".join(map(_plain, value))
    return str(value)
