"""Whether a node is among those that a job has chosen, by `Demand.hosts`."""

import re
from fnmatch import translate
from functools import lru_cache


def is_chosen(node: str, hosts: str) -> bool:
    return bool(_test(hosts).match(node))


def only_node(hosts: str) -> str:
    """The name, if the choice is nothing more."""
    return hosts if re.fullmatch(r"[\w.-]+", hosts) else ""


def spelled_hosts(hosts: str) -> str:
    """As it may be typed."""
    terms = hosts.split("&")
    return "&".join(f"({term})" if "|" in term and len(terms) > 1 else term for term in terms)


@lru_cache(maxsize=4096)  # More than the lines that a pass looks at.
def _test(hosts: str) -> re.Pattern[str]:
    tests = ""
    for term in filter(None, hosts.split("&")):
        patterns = "|".join(map(translate, term.removeprefix("!").split("|")))
        tests += f"(?!{patterns})" if term.startswith("!") else f"(?={patterns})"
    return re.compile(tests, re.IGNORECASE)
