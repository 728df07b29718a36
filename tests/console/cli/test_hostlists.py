from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.cli.hostlists import expand_hosts
from qdeck_protocol.refusal import Refusal


@pytest.mark.parametrize(
    ("typed", "hosts"),
    [
        ("root@n[08-10]", "root@n08 root@n09 root@n10"),
        ("n[1-2, 9],gpu1 n1", "n1 n2 n9 gpu1"),
        ("ann@a,b,bob@c", "ann@a ann@b bob@c"),
        ("r[1-2]n[1-2].lab:2222", "r1n1.lab:2222 r1n2.lab:2222 r2n1.lab:2222 r2n2.lab:2222"),
        ("[fd00::1]:22", "[fd00::1]:22"),
    ],
)
def test_lists_are_spelled_out(typed, hosts):
    assert expand_hosts([typed]) == hosts.split()


@pytest.mark.parametrize(
    "typed", ["n[3-1]", "n[1-", "n[a]", "n[]", " ", "n[1-999999999]", "[1-999]" * 9]
)
def test_mistakes_and_excess_are_refused(typed):
    with pytest.raises(Refusal):
        expand_hosts([typed])


@given(st.text("n@[],-019: "))
def test_any_text_is_read_or_refused(typed):
    with suppress(Refusal):
        hosts = expand_hosts([typed])
        assert len(hosts) == len(set(hosts)) > 0
