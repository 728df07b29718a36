import pytest

from qdeck_protocol.policy import Amounts, Party
from qdeck_protocol.refusal import Refusal
from tests.support.core import site_of


def test_a_named_table_takes_the_rest_from_the_star():
    site = site_of(
        '[users.Ann]\nlimit = { cores = 0 }\n[users."*"]\nlimit = { cores = 8, jobs = 2 }'
    )
    assert site.terms_for(Party.USER, "Ann").limit == Amounts(jobs=2)
    assert site.terms_for(Party.USER, "bob").limit == Amounts(jobs=2, cores=8)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[users.ann]\ncores = 4", "Write limit = { cores = ... }"),
        ("[users]\nlimit = { cores = 4 }", "Say whose it is"),
        ("[users.ann]\nshare = 0", "from 0.01 to 1000"),
        ("[groups.lab]\nlimit = { core = 4 }", "Did you mean cores?"),
        ('[nodes.n1]\nqueues = ["gpu"]', "There is no queue 'gpu'"),
        ("[queues.a]\nusers = []", "must be a list"),
        ("\npromise_after = 0", "cannot be zero"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, words):
    with pytest.raises(Refusal, match="line 2") as refused:
        site_of(text)
    assert words in refused.value.text
