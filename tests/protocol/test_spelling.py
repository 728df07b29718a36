import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import Misspelling, parse_duration, parse_indexes, parse_size
from qdeck_protocol.units import GIB, HOUR, KIB, MIB, duration_setting, size_setting


@pytest.mark.parametrize(
    ("text", "size"),
    {
        "4g": 4 * GIB, "4GB": 4 * GIB, " 4 gb ": 4 * GIB, "1.5gb": 1536 * MIB, "2GiB": 2 * GIB,
        "2Gi": 2 * GIB, "500kB": 500 * KIB, "1234B": 1234, "6MB": 6 * MIB, "2mb": 2 * MIB,
        "010mb": 10 * MIB, "1mw": 4 * MIB, ".5g": 512 * MIB, "8589934592": 8 * GIB, "0": 0,
    }.items(),
)  # fmt: skip
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "meant"),
    {
        "4000": "4000mb", "4": "4gb", "1.5": "1.5gb", "2000000": "2000000kb", "4gig": "4gb",
        "1,5gb": "1.5gb", "1,500mb": None, "-1gb": None, "gb": None, "": None, "9999eb": None,
        "４gb": None,
    }.items(),
)  # fmt: skip
def test_refused_sizes(text, meant):
    with pytest.raises(Misspelling) as refused:
        parse_size(text)
    assert refused.value.meant == meant


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "2:00": 120, "45": 45, "1.5:00:00": 5400, "1-12:00:00": 36 * HOUR, "1-12": 36 * HOUR,
        "1-0:30": 24 * HOUR + 1800, "1:02:03:04": 26 * HOUR + 184, "90m": 5400, "2H30M": 9000,
        "1.5 hours": 5400, "2d": 48 * HOUR, "00:90:00": 5400, "0:00:01.5": 2, "0.1": 1, "0": 0,
        "unlimited": 0,
    }.items(),
)  # fmt: skip
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "meant"),
    {
        "12.00.00": "12:00:00", "1;30;00": "1:30:00", "2h30": "2h30m", "-5": None, "1::0": None,
        "1:2:3:4:5": None, "3 months": None, "HH:MM:SS": None, "9" * 20: None, "": None,
    }.items(),
)  # fmt: skip
def test_refused_durations(text, meant):
    with pytest.raises(Misspelling) as refused:
        parse_duration(text)
    assert refused.value.meant == meant


@pytest.mark.parametrize(
    ("text", "spelled"),
    {
        "1-10:2,20": "1-9:2,20", "5": "5", "3,1,2,2": "1-3", "1-5, 4-8": "1-8", "1-2:5": "1",
        "1-1000000,1-1000000,7": "1-1000000", "1-9:2,2-10:2": "1-10",
    }.items(),
)  # fmt: skip
def test_indexes(text, spelled):
    assert str(parse_indexes(text)) == spelled


@pytest.mark.parametrize(
    ("text", "meant"),
    {
        "10-1": "1-10", "1..5": "1-5", "[1-5]": "1-5", "1,2,": "1,2", "1-5:0": None, "a": None,
        "0-1000000": None, "1-999999999999999": None, "1-999999999999999:2,2": None,
    }.items(),
)  # fmt: skip
def test_refused_indexes(text, meant):
    with pytest.raises(Misspelling) as refused:
        parse_indexes(text)
    assert (refused.value.fault, refused.value.meant) == (Fault.BAD_ARRAY, meant)


@given(st.integers(0, 2**60), st.integers(0, 10**9))
def test_what_qdeck_writes_is_read_back(size, seconds):
    assert parse_size(size_setting(size)) == size
    assert parse_duration(duration_setting(seconds)) == seconds


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 30), st.integers(1, 7)), min_size=1))
def test_indexes_are_the_union_of_their_ranges(spans):
    text = ",".join(f"{first}-{first + length}:{step}" for first, length, step in spans)
    union = {n for first, length, step in spans for n in range(first, first + length + 1, step)}
    assert list(parse_indexes(text)) == sorted(union)


@given(st.text("0123456789.:-, gmbhi\x1b", max_size=10))
def test_a_suggestion_is_printable_and_nothing_crashes(text):
    for parse in parse_size, parse_duration, parse_indexes:
        try:
            parse(text)
        except Refusal as refusal:
            assert refusal.text.isprintable()
