from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qdeck_daemon.reading.request import applied_settings, choices_for, read_demand, read_request
from qdeck_daemon.reading.site_file import read_site
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.ids import JobId
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import After, Condition, Demand, Key, Part, Reading, Setting
from qdeck_protocol.units import DAY, GIB, HOUR, MIB

SITE = read_site(
    b"""
[queues.short]
max = { walltime = "1h", mem = "8gb", cores = 8, nodes = 2 }
[queues.Fat]
login_shell = false
default = { mem = "16gb", walltime = "2h", nodes = "1:ppn=2" }
[nodes.n1]
features = ["fast", "big"]
""",
    "qdeck.toml",
    "srv",
)
NODES = ["n1", "n2", "n3"]
NOW = datetime(2030, 1, 31, 12, 0, 30).timestamp()


def typed(*pairs, source="command line"):
    split = (pair.partition("=") for pair in pairs)
    return [Setting(Key(key), value, source, f"-l {key}={value}") for key, _, value in split]


def read(*pairs, before=(), now=NOW, name="job.sh"):
    return read_request([*before, *typed(*pairs)], SITE, NODES, now, name)


def altered(reading, *pairs, now=NOW):
    return read(*pairs, before=applied_settings(reading), now=now)


def refusal(*pairs, before=()):
    with pytest.raises(Refusal) as refused:
        read(*pairs, before=before)
    return refused.value


def choice(reading, key):
    return next(each for each in reading.choices if each.winner.key == key)


def test_no_request_means_one_core_and_no_limits():
    reading = read()
    assert (reading.request.name, reading.request.queue) == ("job.sh", "batch")
    assert (reading.request.demand, reading.notes) == (Demand(), [])


@pytest.mark.parametrize(
    ("pairs", "part", "megabytes", "walltime"),
    [
        (["nodes=2:ppn=3", "mem=3MB", "mem=2MB", "walltime=2:00"], Part(2, 3), 2, 120),
        (["nodes=2:ppn=3", "mem=4MB", "nodes=3:ppn=1", "mem=5MB"], Part(3, 1), 5, 60),
        (["nodes=1:ppn=6"], Part(1, 6), 6, 60),
    ],
)
def test_values_merge_by_resource(pairs, part, megabytes, walltime):
    script = typed("nodes=4:ppn=4", "mem=6MB", "walltime=1:00", source="script line 2")
    reading = read(*pairs, before=script)
    assert reading.request.demand == Demand((part,), False, megabytes * MIB, walltime)
    assert choice(reading, "nodes").beaten[-1] == script[0]


def test_nodes_procs_and_cores_replace_each_other():
    assert read("nodes=2", "procs=6").request.demand == Demand((Part(1, 6),), loose=True)
    reading = read("procs=6", "cores=3")
    assert reading.request.demand == Demand((Part(1, 3),))
    assert reading.notes == ["Command line: procs=6 is replaced by cores=3 (command line)."]


def test_the_larger_of_mem_and_pmem_is_booked():
    reading = read("cores=4", "pmem=1gb", "mem=2gb")
    assert reading.request.demand.memory == 4 * GIB
    assert "the job gets 4 GiB" in reading.notes[0]
    assert altered(reading, "name=x").request.demand.memory == 4 * GIB


@pytest.mark.parametrize(
    ("first", "then", "memory"),
    [("pmem=4gb", "mem=1gb", GIB), ("mem=32gb", "pmem=1gb", 2 * GIB)],
)
def test_altering_one_kind_of_memory_takes_back_the_other(first, then, memory):
    reading = altered(read("cores=2", first), then)
    assert reading.request.demand.memory == memory
    assert altered(reading, "name=x").request.demand.memory == memory


def test_queue_defaults_lie_beneath_and_follow_the_queue():
    fat = read("queue=fat@old.server", "walltime=5m")
    assert (fat.request.queue, fat.request.login_shell) == ("Fat", False)
    assert fat.request.demand == Demand((Part(1, 2),), False, 16 * GIB, 300)
    assert [each.source for each in choice(fat, "walltime").beaten] == ["queue default"]
    assert altered(fat, "queue=batch").request.demand == Demand(walltime=300)
    assert altered(fat, "walltime=").request.demand.walltime == 2 * HOUR
    assert read("queue=fat", "pmem=1gb").request.demand.memory == 2 * GIB


def test_a_job_without_walltime_takes_the_queue_maximum():
    for reading in read("queue=short"), read("queue=short", "walltime=0"):
        assert reading.request.demand.walltime == HOUR
        assert choice(reading, "walltime").winner.source == "queue maximum"
        assert altered(reading, "queue=batch").request.demand.walltime == 0
    assert "its maximum, 1 hour" in reading.notes[0]


@pytest.mark.parametrize(
    ("pairs", "amounts", "fits"),
    [
        (["walltime=2h"], ("2 hours", "1 hour"), "walltime=01:00:00"),
        (["mem=9gb"], ("9 GiB", "8 GiB"), "mem=8gb"),
        (["cores=3", "pmem=3gb"], ("9 GiB", "8 GiB"), "pmem=2730mb"),
        (["nodes=3:ppn=4"], ("12 cores", "8"), "nodes=2:ppn=4"),
        (["nodes=n1+2"], ("3 nodes", "2"), "nodes=n1:ppn=1+1:ppn=1"),
        (["procs=9"], ("9 cores", "8"), "procs=8"),
    ],
)
def test_over_a_maximum_names_a_value_that_fits(pairs, amounts, fits):
    refused = refusal("queue=short", *pairs)
    assert refused.fault is Fault.TOO_BIG
    assert amounts[0] in refused.text and f"at most {amounts[1]}." in refused.text
    assert "use queue batch or Fat" in refused.text
    assert refused.text.endswith(f"Corrected:  -l {fits}")
    assert read("queue=short", *pairs, fits).request.queue == "short"


@pytest.mark.parametrize(
    ("pairs", "throttle"),
    [
        (["array=1-9%2"], 2),
        (["array=1-9%2", "throttle=5"], 5),
        (["throttle=5", "array=1-9%2"], 2),
        (["throttle=5", "array=1-9"], 5),
        (["array=1-3%2", "array=1-9"], 0),
        (["array=1-9%2", "array=%3"], 3),
        (["array=1-9%2", "throttle="], 0),
    ],
)
def test_the_throttle_follows_the_order(pairs, throttle):
    reading = read(*pairs)
    assert (str(reading.request.array), reading.request.throttle) == ("1-9", throttle)
    assert altered(reading).request == reading.request


@pytest.mark.parametrize(
    ("text", "parts"),
    {
        "5:ppn=1": [Part(5, 1)],
        "2:PPN=4:fast+n3": [Part(2, 4, ("fast",)), Part(1, 1, (), "n3")],
        "FAST:ppn=2:big": [Part(1, 2, ("big", "fast"))],
        "n2:ppn=2+1+N2.example.org": [Part(1, 3, (), "n2"), Part()],
        "1:n2:gpus=0": [Part(1, 1, (), "n2")],
    }.items(),
)
def test_nodes(text, parts):
    assert list(read(f"nodes={text}").request.demand.parts) == parts


def test_a_feature_is_needed_on_every_node():
    parts = read("nodes=1:big+2", "feature=fast").request.demand.parts
    assert [part.features for part in parts] == [("big", "fast"), ("fast",)]


@pytest.mark.parametrize(
    ("text", "conditions"),
    {
        "afterok:1:2.srv": [(After.OK, JobId(1)), (After.OK, JobId(2))],
        "afterok:1,2,1": [(After.OK, JobId(1)), (After.OK, JobId(2))],
        "after:1[].srv,AfterAny:2-3": [(After.START, JobId(1)), (After.ANY, JobId(2, 3))],
        "afternotok:7[2].srv@srv": [(After.NOT_OK, JobId(7, 2))],
        "afternotokarray:7[]": [(After.NOT_OK, JobId(7), 0, True)],
        "afternotokarray:7[][2]": [(After.NOT_OK, JobId(7), 2)],
        "afterokarray:7[][2].srv": [(After.OK, JobId(7), 2)],
        "afterstartarray:7[].srv[2]": [(After.START, JobId(7), 2)],
    }.items(),
)
def test_dependencies(text, conditions):
    assert read(f"depend={text}").request.conditions == tuple(Condition(*c) for c in conditions)


@pytest.mark.parametrize(
    ("text", "moment"),
    {
        "1830": "2030-01-31 18:30", "0900": "2030-02-01 09:00", "1200": "2030-01-31 12:00",
        "1200.10": "2030-02-01 12:00:10", "18:30": "2030-01-31 18:30",
        "300900": "2030-03-30 09:00", "02290900": "2032-02-29 09:00",
        "3105010900": "2031-05-01 09:00", "202001010000": "2020-01-01 00:00",
        "2030-12-24T18:30": "2030-12-24 18:30", "2030-12-24 18:30z": "2030-12-24 18:30+00:00",
    }.items(),
)  # fmt: skip
def test_start_times_stay_put_when_read_again(text, moment):
    reading = read(f"start_after={text}")
    later = altered(reading, "name=x", now=NOW + 3 * DAY)
    expected = datetime.fromisoformat(moment).timestamp()
    assert reading.request.start_after == later.request.start_after == expected
    assert later.notes == []


@pytest.mark.parametrize(
    ("pair", "field", "value"),
    [
        ("priority=-1024", "priority", -1024), ("rerun=N", "rerun", False),
        ("hold=yes", "hold", True), ("join=OE", "join", "oe"), ("umask=022", "umask", 0o22),
        ("umask=18", "umask", 0o22), ("mail_when=a,b,e", "mail_when", "abe"),
        ("cput=1h", "cpu_time", HOUR), ("name=1/a,b", "name", "1/a,b"),
        ("queue=@srv", "queue", "batch"), ("output=/a b/\udcff", "output", "/a b/\udcff"),
    ],
)  # fmt: skip
def test_plain_values(pair, field, value):
    assert getattr(read(pair).request, field) == value


@pytest.mark.parametrize(
    ("pair", "note"),
    {
        "walltime=2:00": "means 2 minutes. For 2 hours write 2:00:00.",
        "walltime=45": "means 45 seconds.",
        "walltime=1.5:00:00": "means 1 hour 30 minutes.",
        "walltime=1-12:00:00": "means 1 day 12 hours.",
        "walltime=0": "means no limit.",
        "name=my job": "is named my_job.",
        "array=5": "For 5 tasks write 1-5.",
        "umask=22": "it means 0026.",
        "throttle=2": "not an array",
        "start_after=202001010000": "has already passed",
    }.items(),
)
def test_surprises_get_a_note(pair, note):
    [only] = read(pair).notes
    assert note in only


def test_a_placeholder_that_is_overridden_refuses_nothing():
    reading = read("walltime=01:00:00", "queue=batch", before=typed("walltime=HH:MM", "queue=x"))
    assert reading.request.demand.walltime == HOUR
    assert "'HH:MM' is overridden" in reading.notes[0]


@pytest.mark.parametrize(
    ("pair", "corrected"),
    {
        "mem=4000": "mem=4000mb", "queue=shrot": "queue=short", "nodes=1:fats": "nodes=1:fast",
        "nodes=n22:ppn=2": "nodes=n2:ppn=2", "nodes=2:4": "nodes=2:ppn=4",
        "nodes=1:ncpus=4": "nodes=1:ppn=4", "nodes=1:pnn=4": "nodes=1:ppn=4",
        "nodes=1:ppn=4:mem=4gb": "nodes=1:ppn=4,mem=4gb", "feature=bigg": "feature=big",
        "depend=afterokk:1": "depend=afterok:1", "depend=12": "depend=afterok:12",
        "depend=afterok=12": "depend=afterok:12", "array=9-1%2": "array=1-9%2",
        "join=y": "join=oe", "umask=77": "umask=077",
    }.items(),
)  # fmt: skip
def test_a_refusal_shows_the_line_corrected(pair, corrected):
    assert refusal(pair).text.endswith(f"\n  As written: -l {pair}\n  Corrected:  -l {corrected}")


@pytest.mark.parametrize(
    ("pair", "fault", "words"),
    [
        ("queue=gpu", Fault.UNKNOWN_QUEUE, "The queues are batch, Fat and short."),
        ("nodes=zeus", Fault.UNKNOWN_RESOURCE, "n1, n2 and n3. The features are big and fast."),
        ("nodes=1:mics=2", Fault.UNKNOWN_RESOURCE, "no node offers any mics"),
        ("nodes=0", Fault.BAD_VALUE, "from 1 to"),
        ("nodes=2:n1", Fault.BAD_VALUE, "n1 is one node"),
        ("depend=afterok:", Fault.BAD_DEPENDENCY, "shell variable"),
        ("depend=afterok:1::2", Fault.BAD_DEPENDENCY, "shell variable"),
        ("depend=syncwith:1", Fault.BAD_DEPENDENCY, "not supported"),
        ("depend=afterokarray:7[2]", Fault.BAD_DEPENDENCY, "afterokarray:7[][2]"),
        ("array=1-9%", Fault.BAD_ARRAY, "limit on running tasks"),
        ("array=1-99999999999", Fault.BAD_ARRAY, "1,000,000 tasks"),
        ("priority=1024", Fault.BAD_VALUE, "-1,024 to 1,023"),
        ("start_after=2500", Fault.BAD_VALUE, "not a start time"),
        ("mail_when=an", Fault.BAD_VALUE, "n alone"),
        ("mail_to=a@b\nBcc: c", Fault.BAD_VALUE, "cannot be printed"),
        ("name=" + "x" * 257, Fault.BAD_VALUE, "the most is 256"),
    ],
)
def test_refusals(pair, fault, words):
    refused = refusal(pair)
    assert refused.fault is fault
    assert words in refused.text


def test_a_request_has_a_limit_of_size():
    assert "1,000,000 characters" in refusal("nodes=" + "1+" * 500_001).text
    assert "10,000 settings" in refusal(*["mem=1gb"] * 10_001).text
    assert "100,000 numbers and ranges" in refusal("array=" + "1," * 100_001).text


def test_the_right_one_of_two_equal_values_is_corrected():
    line = "#PBS -l mem=4,nodes=4"
    text = refusal(before=[Setting(Key.MEM, "4", "script line 3", line)]).text
    assert text.startswith("Script line 3: ")
    assert text.endswith("#PBS -l mem=4gb,nodes=4")


def test_a_variable_in_a_directive_is_explained():
    assert "before any shell runs" in refusal(before=typed("mem=$MEM", source="script line 2")).text


@given(st.text(st.characters(exclude_categories=()), max_size=300))
def test_a_default_name_is_never_refused(file_name):
    name = read(name=file_name).request.name
    assert name.isprintable() and " " not in name and 0 < len(name) <= 256


GOOD = [
    "queue=short", "queue=fat", "queue=", "mem=1gb", "mem=", "pmem=2gb", "pmem=", "cores=3",
    "procs=4", "nodes=2:fast", "nodes=", "walltime=0", "walltime=9:00", "walltime=", "array=1-4%2",
    "array=7", "array=%1", "throttle=3", "start_after=1300", "start_after=", "name=a", "name=",
]  # fmt: skip


@given(st.lists(st.lists(st.sampled_from(GOOD), max_size=5), min_size=1, max_size=3))
def test_stored_settings_mean_the_same_later(rounds):
    reading = read(*rounds[0])
    for pairs in rounds[1:]:
        reading = altered(reading, *pairs)
    stored, request = applied_settings(reading), reading.request
    assert altered(reading, now=NOW + DAY).request == request
    assert read_demand(stored, SITE, NODES) == (request.queue, request.demand)
    meanings = [each.meaning for each in choices_for(stored, request)]
    assert meanings == [each.meaning for each in reading.choices]


PIECES = [*"0129:+,.-%=[] \t\x1b\0\udcff²", "ppn", "n1", "fast", "afterok", "gb", "h", "9" * 12]


@settings(max_examples=1000)
@given(st.sampled_from(Key), st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_value_is_read_or_refused_in_printable_words(key, value):
    try:
        reading = read(f"{key}={value}")
    except Refusal as refused:
        texts = refused.text.split("\n")
    else:
        assert decode(encode(reading), Reading) == reading
        texts = reading.notes + [each.meaning for each in reading.choices]
    assert all(text.isprintable() for text in texts)


@pytest.mark.parametrize(
    ("pair", "fix"),
    [
        ("nodes=n2", "--nodes NODES for qdeck alter or retry, or qalter -l nodes=NODES"),
        ("queue=short", "--queue QUEUE for qdeck alter or retry, or qalter -q QUEUE"),
        ("feature=fast", "as in: qalter -l feature=FEATURE"),
    ],
)
def test_a_stored_value_that_no_longer_holds_is_not_blamed_on_the_new_command(pair, fix):
    settings = [*applied_settings(read(pair)), *typed("priority=5")]
    with pytest.raises(Refusal) as refused:
        read_request(settings, read_site(b"", "qdeck.toml", "srv"), ["m1"], NOW, "job.sh")
    assert refused.value.text.startswith("The job's own earlier request (from command line) ")
    assert fix in refused.value.text
