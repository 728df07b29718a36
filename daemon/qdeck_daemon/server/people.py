"""Users and groups. The user database may be remote and slow, so it is asked off the loop."""

import asyncio
import grp
import os
import pwd
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import NamedTuple

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted
from qdeck_protocol.text import listed

_KEPT_SECONDS = 60
_PATIENCE_SECONDS = 20
_SILENT = "The head node's user database does not answer."


class Person(NamedTuple):
    name: str
    uid: int
    groups: frozenset[str] = frozenset()

    def is_among(self, names: Sequence[str]) -> bool:
        """`names` are users, and groups as @name."""
        return self.name in names or any(f"@{group}" in names for group in self.groups)


class People:
    def __init__(self) -> None:
        self._known: dict[int | str, asyncio.Future[Person | None]] = {}
        self._since = time.monotonic()

    def forget(self) -> None:
        self._known, self._since = {}, time.monotonic()

    async def by_number(self, uid: int) -> Person:
        return await self.find(uid) or Person(str(uid), uid)

    async def find(self, who: int | str) -> Person | None:
        if time.monotonic() - self._since > _KEPT_SECONDS:
            self.forget()
        if not (found := self._known.get(who)) or (found.done() and not found.result()):
            found = asyncio.get_running_loop().run_in_executor(None, look_up, who)
            self._known[who] = found
        if not found.done() and not (await asyncio.wait([found], timeout=_PATIENCE_SECONDS))[0]:
            raise Refusal(Fault.SERVER_TROUBLE, f"{_SILENT} Tell the cluster's administrator.")
        return found.result()


def look_up(who: int | str) -> Person | None:
    try:
        entry = pwd.getpwuid(who) if isinstance(who, int) else pwd.getpwnam(who)
    except KeyError, ValueError:  # Containers often run under a number with no account.
        return None
    groups = set()
    for gid in os.getgrouplist(entry.pw_name, entry.pw_gid):
        with suppress(KeyError):
            groups.add(grp.getgrgid(gid).gr_name)
    return Person(entry.pw_name, entry.pw_uid, frozenset(groups))


async def doubt_about(names: Iterable[str]) -> str:
    """A sentence on those that match nobody, if any do. `names` are users, and groups as @name."""
    asked = list(dict.fromkeys(names))
    if not asked:
        return ""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            unknown = await asyncio.to_thread(list, filterfalse(_exists, asked))
    except TimeoutError:
        return _SILENT
    words = [f"group {quoted(n[1:])}" if n[:1] == "@" else f"user {quoted(n)}" for n in unknown]
    return f"The head node has no {listed(words, 8, 'or')}." if words else ""


def _exists(name: str) -> bool:
    """Spelled as the database does: some find a name in any letter case, and qdeck does not."""
    try:
        if name.startswith("@"):
            return grp.getgrnam(name[1:]).gr_name == name[1:]
        return name.isdecimal() or pwd.getpwnam(name).pw_name == name
    except KeyError, ValueError:
        return False
