"""Whether a node is among those that a job has chosen, by `Demand.hosts`."""

import re
from fnmatch import translate
from functools import lru_cache


def is_chosen(node: str, hosts: str) -> bool:
    return bool(_test(hosts).match(node))


@lru_cache(maxsize=1024)
def _test(hosts: str) -> re.Pattern[str]:
    tests = ""
    for term in filter(None, hosts.split("&")):
        patterns = "|".join(map(translate, term.removeprefix("!").split("|")))
        tests += f"(?!{patterns})" if term.startswith("!") else f"(?={patterns})"
    return re.compile(tests, re.IGNORECASE)
