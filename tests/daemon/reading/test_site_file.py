import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.core.site import Queue, Site
from qdeck_daemon.reading.site_file import read_site
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key
from qdeck_protocol.units import GIB

FULL = """\
name = "head"
default_queue = "short"
kill_delay = 0.5
keep_completed = "10m"
cgroups = false
policy = "fifo"

[queues.short]
priority = 10
login_shell = false
default = { walltime = "00:10:00", pmem = "1gb", nodes = "1:ppn=2:fast" }
max = { walltime = "01:00:00", mem = "8gb", cores = 8, nodes = 2 }

[nodes.n1]
features = ["fast", "big"]
"""
SHORT = Queue(
    "short",
    10,
    False,
    {Key.WALLTIME: "00:10:00", Key.PMEM: "1gb", Key.NODES: "1:ppn=2:fast"},
    {"walltime": 3600, "mem": 8 * GIB, "cores": 8, "nodes": 2},
)
SITE = Site("head", {"short": SHORT}, "short", {"n1": ("big", "fast")}, 0.5, 600, False, "fifo")


def read(text):
    return read_site(text.encode(), "/etc/qdeck.toml", "login1.example.org")


def test_no_file_gives_one_queue_and_the_short_host_name():
    assert read("") == Site("login1", {"batch": Queue("batch")})


@pytest.mark.parametrize(("typed", "seconds"), [("0", 0), ("86400", 86400), ("'6min'", 360)])
def test_a_history_whose_length_is_beyond_doubt(typed, seconds):
    assert read(f"keep_history = {typed}").keep_history == seconds


def test_a_queues_nodes_may_be_ranges():
    site = read('[queues.a]\nnodes = ["n[09-10],g1", "FAST"]\n[nodes.n1]\nfeatures = ["fast"]')
    assert site.queues["a"].nodes == ("n09", "n10", "g1", "fast")


def test_batch_exists_beside_other_queues():
    assert list(read("[queues.long]").queues) == ["batch", "long"]
    assert list(read("[queues.Batch]").queues) == ["Batch"]


@pytest.mark.parametrize(
    "text",
    [
        FULL,
        "\ufeff" + FULL,
        FULL.replace("= 10\n", "= 10  # It's for walltime = 10:00\n"),
        FULL.replace("\n", "\r\n"),
        FULL.replace("\n", "\r"),
        re.sub(r"\w+(?= =)|queues|nodes(?=\.)", lambda key: key[0].upper(), FULL),
        re.sub(r'"(\d\d:\d\d:\d\d)"', r"\1", FULL),
        FULL.replace("= false", '= "No"').replace("= 10", '= " 10 "'),
        FULL.replace('= "short"', '= "SHORT"').replace('"fifo"', '"FIFO"'),
    ],
)
def test_the_ways_people_save_and_type_it(text):
    assert read(text) == SITE


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("\nkil_delay = 3", 2, "Did you mean kill_delay?"),
        ("[queue.long]", 1, "Did you mean queues?"),
        ("login_shell = false", 1, "below a line [queues.NAME]"),
        ("[queues.a]\ncgroups = false", 2, "Move it to the top"),
        ("[queues.a]\nwalltime = '1h'", 2, "default = { walltime = ... }"),
        ("[queues.a]\nmax.mem = '1g'\n[queues.b]\n\nmax.mem = 4000", 5, "Did you mean 4000mb?"),
        ("[queues.a.max]\ncores = 2\nmemory = '1g'", 3, "Did you mean mem?"),
        ("[queues.a]\nmax = { walltime = 48:00:00 }", 2, 'max = { walltime = "48:00:00" }'),
        ("[queues.a]\nmax = { mem = 4gb, cores = 2 }", 2, '{ mem = "4gb", cores = 2 }'),
        ("name = “head”", 1, 'Corrected:  name = "head"'),
        ("cgroups = False", 1, "Corrected:  cgroups = false"),
        ("[queues.a]\n[queues.a]", 2, "only once"),
        ("[queues.a]\n[queues.A]", 2, "'A' repeats 'a'"),
        ("[queues.a]\ndefault.mem = '9g'\nmax.mem = '8g'", 3, "over its maximum mem"),
        ("[queues.a]\ndefault = { nodes = 1, procs = 2 }", 2, "replace each other"),
        ("[queues.a]\ndefault = { nodes = '1:fast' }", 2, "feature 'fast'"),
        ("default_queue = 'lnog'\n[queues.long]", 1, "Did you mean long?"),
        ("[queues.'a b']", 1, "cannot be a name"),
        ("[[queues]]", 1, "must be a table"),
        ("[nodes.n1]\nfeatures = 'fast'", 2, "a list of words"),
        ("policy = 'fair'", 1, "Use short-first or fifo."),
        ("keep_history = 365", 1, 'Write "365d" for days'),
        ("keep_history = '3650'", 1, 'Write "3650d" for days'),
        ("keep_history = '6M'", 1, 'Write "180d" for months, or "6min"'),
        ("half_life = 7", 1, "means 7 seconds"),
        ("promise_after = 1.5", 1, 'Write "1.5d" for days'),
        ("[queues.a]\nmax = { walltime = 10:00 }", 2, '"10:00:00" for hours, or "00:10:00"'),
        ("[queues.a]\nmax = {\n cores = 2,\n mem = 4,\n}", 4, "Did you mean 4gb?"),
        ("[queues.a]\nmax = {\n cores = 2,\n}\npriority = 'x'", 5, "priority"),
        ("administrators = [ann, @wheel]", 1, 'Corrected:  administrators = ["ann", "@wheel"]'),
        ("name = 'a'\n\ufeff[queues.a]", 2, "Corrected:  [queues.a]"),
        ("cgroups = FALSE", 1, "take small letters"),
        ("[users.ann.lee]\nshare = 2", 1, '[users."ann.lee"]'),
        ("[queues.a]\nnodes = ['n[4-1]']", 2, "from low to high"),
        ("kill_delay = -1", 1, "0 to 3600 seconds"),
        ("kill_delay = nan", 1, "0 to 3600 seconds"),
        ("name = 'a'\n[queues", 2, "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_with_line_cause_and_fix(text, line, words):
    with pytest.raises(Refusal) as refused:
        read(text)
    assert refused.value.fault is Fault.BAD_SETTINGS
    assert refused.value.text.startswith(f"/etc/qdeck.toml, line {line}: ")
    assert words in refused.value.text


@pytest.mark.parametrize(
    ("data", "words"),
    {
        FULL.encode("utf-16"): "Save it as UTF-8",
        b"a = " + b"[" * 5000: "nested too deeply",
        b"#" * 5_000_000: "limit of 4 MiB",
    }.items(),
    ids=["utf-16", "deep", "huge"],
)
def test_what_is_no_settings_file(data, words):
    with pytest.raises(Refusal, match=words):
        read_site(data, "qdeck.toml", "host")


@given(st.integers(0, len(FULL)), st.integers(0, 9), st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused(place, length, junk):
    data = FULL.encode()
    try:
        site = read_site(data[:place] + junk + data[place + length :], "qdeck.toml", "host")
    except Refusal as refusal:
        assert refusal.text.startswith("qdeck.toml")
    else:
        assert site.default_queue in site.queues


def test_the_manual_s_example_is_valid():
    manual = (Path(__file__).parents[3] / "docs/settings.md").read_text()
    example = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]
    assert list(read(example).queues) == ["batch", "short", "long"]
