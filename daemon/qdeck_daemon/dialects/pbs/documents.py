"""Lists of attributes as Torque's XML and as PBS Pro's JSON."""

import json
import time
from collections.abc import Mapping
from html import escape
from typing import Any

from qdeck_daemon.dialects.options import Option
from qdeck_daemon.dialects.pbs.naming import TORQUE_VERSION
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.refusal import Fault
from qdeck_protocol.text import printable


def nested(attributes: Mapping[str, object]) -> dict[str, Any]:
    """Dotted names become groups. What is not set is left out."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if value is not None and value != "":
            group, dot, member = name.partition(".")
            if dot:
                tree.setdefault(group, {})[member] = value
            else:
                tree[name] = value
    return tree


def element(tag: str, value: object) -> str:
    if isinstance(value, dict):
        return f"<{tag}>{''.join(element(*member) for member in value.items())}</{tag}>"
    return f"<{tag}>{escape(printable(str(value)), quote=False)}</{tag}>"


def wants_json(options: list[Option]) -> bool:
    formats = [option for option in options if option.letter == "F"]
    for option in formats:
        if option.value.lower() != "json":
            raise option.origin.refusal(Fault.USAGE, "-F takes only json.")
    return bool(formats)


class JsonDocument:
    """Written a member at a time. Without members, the whole group is left out."""

    def __init__(self, session: Session, server: str, group: str) -> None:
        self._session = session
        self._about = {
            "timestamp": int(time.time()),
            "pbs_version": TORQUE_VERSION,
            "pbs_server": server,
        }
        self._group = group
        self._names: set[str] = set()

    async def add(self, members: Mapping[str, Mapping[str, object]]) -> None:
        pieces: list[str] = []
        for name, attributes in members.items():
            if name not in self._names:
                opening = f'{json.dumps(self._about)[:-1]}, "{self._group}": {{'
                text = f"    {json.dumps(name)}: {json.dumps(nested(attributes))}"
                pieces += ",\n" if self._names else opening + "\n", text
                self._names.add(name)
        await self._session.write("".join(pieces))

    async def close(self) -> None:
        await self._session.print(["\n}}" if self._names else json.dumps(self._about)])
