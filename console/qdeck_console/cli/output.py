"""What the subcommands print. Nothing here reads its text as markup."""

import json
import os
import sys
from typing import TYPE_CHECKING, Any

import msgspec

from qdeck_protocol.text import printable

if TYPE_CHECKING:
    pass


def say(*lines: str) -> None:
    for line in lines:
        print(_safe(line))


def warn(*lines: str) -> None:
    sys.stdout.flush()
    for line in lines:
        print(_safe(line), file=sys.stderr)


def _safe(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def print_json(value: object) -> None:
    """Every field is written, defaults too, so that a reader need not know them."""
    print(json.dumps(plain(value), indent=2))


def plain(value: object) -> Any:
    """A value as JSON holds it. Bytes that are not UTF-8 become U+FFFD, which any reader takes."""
    match value:
        case msgspec.Struct():
            return plain(msgspec.structs.asdict(value))
        case dict():
            return {plain(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case str() | bytes():
            return os.fsencode(value).decode(errors="replace")
    return value
