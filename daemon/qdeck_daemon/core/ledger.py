"""What each user, group, account and queue has running, and how much it has had lately."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from qdeck_daemon.core.nodes import WHOLE_GPU
from qdeck_daemon.core.site import Site
from qdeck_protocol.policy import Amounts, Party
from qdeck_protocol.runs import RunKey


class Payer(NamedTuple):
    """Whom a job is counted against."""

    owner: str
    account: str
    queue: str


class Charge(NamedTuple):
    jobs: int
    cores: int
    memory: int
    gpus: int  # In thousandths.


@dataclass(slots=True, eq=False)
class Tab:
    party: Party
    name: str
    limits: tuple[float, ...] = ()  # As a `Charge`, infinite where there is none; or empty.
    share: float = 1
    running: tuple[int, int, int, int] = (0, 0, 0, 0)  # As a `Charge`.
    recent: float = 0  # Its cores, averaged over the past with the half-life, as of `at`.
    at: float = 0

    def recent_at(self, now: float, half_life: int) -> float:
        if now <= self.at:
            return self.recent
        left: float = 0.5 ** ((now - self.at) / half_life)
        return self.recent * left + self.running[1] * (1 - left)


class Claim(NamedTuple):
    """Room under a limit that is kept for a waiting job."""

    job: int
    charge: Charge


class Excess(NamedTuple):
    """A limit that a job would pass."""

    tab: Tab
    what: int  # The place in a `Charge`.
    asked: int
    claim: Claim | None  # Without which it would pass.

    @property
    def is_for_good(self) -> bool:
        return self.asked > self.tab.limits[self.what]


class Tabs(NamedTuple):
    """One payer's."""

    every: tuple[Tab, ...]
    limited: tuple[Tab, ...]
    sharing: tuple[Tab, ...]  # Its user's and account's, while fair share is on.

    def excess(self, charge: Charge, claims: Mapping[Tab, Claim] = {}) -> Excess | None:
        """The longest-lasting one."""
        found = [
            Excess(tab, what, asked, None if used + asked > most else claim)
            for tab in self.limited
            for claim in [claims.get(tab)]
            for what, (asked, used, most) in enumerate(
                zip(charge, tab.running, tab.limits, strict=True)
            )
            if asked and used + asked + (claim.charge[what] if claim else 0) > most
        ]
        return max(found, key=lambda each: (each.is_for_good, not each.claim), default=None)


class Ledger:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.groups: dict[str, frozenset[str]] = {}  # By user, as of their last submission.
        self.tabs: dict[tuple[Party, str], Tab] = {}
        self.charges: dict[RunKey, tuple[Payer, Charge]] = {}
        self.changed: set[Tab] = set()  # Those whose recent use is yet to be stored.
        self.total = self.tab(Party.USER, "")
        self._by_payer: dict[Payer, Tabs] = {}

    def tab(self, party: Party, name: str) -> Tab:
        if not (tab := self.tabs.get((party, name))):
            tab = self.tabs[party, name] = Tab(party, name)
            self._set_terms(tab)
        return tab

    def of(self, payer: Payer) -> Tabs:
        if not (tabs := self._by_payer.get(payer)):
            own = [self.tab(Party.USER, payer.owner)]
            own += [self.tab(Party.ACCOUNT, payer.account)] if payer.account else []
            groups = (self.tab(Party.GROUP, g) for g in sorted(self.groups.get(payer.owner, ())))
            others = [*(tab for tab in groups if tab.limits), self.tab(Party.QUEUE, payer.queue)]
            tabs = self._by_payer[payer] = Tabs(
                (*own, *others, self.total),
                tuple(tab for tab in (*own, *others) if tab.limits),
                tuple(own) if self.site.shares_fairly else (),
            )
        return tabs

    def charge(self, key: RunKey, payer: Payer, charge: Charge, now: float | None) -> None:
        """With no time, the run has been counted all along."""
        self.charges[key] = payer, charge
        self._add(payer, charge, 1, now)

    def discharge(self, key: RunKey, now: float | None) -> None:
        self._add(*self.charges.pop(key), -1, now)

    def recount(self, site: Site) -> None:
        """After a change to the settings, or to somebody's groups."""
        self.site = site
        self._by_payer.clear()
        for tab in self.tabs.values():
            tab.running = 0, 0, 0, 0
            self._set_terms(tab)
        for payer, charge in self.charges.values():
            self._add(payer, charge, 1, None)

    def scratch_copy(self) -> Ledger:
        twin = Ledger(self.site)
        twin.groups, twin.charges = self.groups, dict(self.charges)
        twin.tabs = {key: replace(tab) for key, tab in self.tabs.items()}
        twin.total = twin.tab(Party.USER, "")
        return twin

    def _add(self, payer: Payer, charge: Charge, sign: int, now: float | None) -> None:
        tabs = self.of(payer)
        if tabs.sharing and now is not None:
            for tab in (*tabs.sharing, self.total):
                tab.recent, tab.at = tab.recent_at(now, self.site.half_life), now
                self.changed.add(tab)
        cores, memory, gpus = sign * charge.cores, sign * charge.memory, sign * charge.gpus
        for tab in tabs.every:
            had = tab.running
            tab.running = had[0] + sign, had[1] + cores, had[2] + memory, had[3] + gpus

    def _set_terms(self, tab: Tab) -> None:
        terms = self.site.terms_for(tab.party, tab.name)
        most = terms.limit
        limits = most.jobs, most.cores, most.memory, round(most.gpus * WHOLE_GPU)
        tab.limits = tuple(each or inf for each in limits) if any(limits) else ()
        tab.share = terms.share


def amounts_of(tab: Tab) -> Amounts:
    jobs, cores, memory, gpus = tab.running
    return Amounts(jobs, cores, memory, gpus / WHOLE_GPU)
