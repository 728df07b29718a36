import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_protocol.calls import Submit
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.pages import Page, change_between, with_change
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Submitter
from qdeck_protocol.text import printable
from qdeck_protocol.units import size_pair
from qdeck_protocol.wire import Ask

ranges = st.lists(
    st.builds(range, st.integers(0, 40), st.integers(0, 60), st.integers(1, 5)), max_size=4
)
os_text = st.binary(max_size=20).map(lambda data: data.decode(errors="surrogateescape"))
plain = st.recursive(
    st.none() | st.integers(-5, 2**40) | st.sampled_from(["Submit", "call", "type", "token"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=8,
)


@given(ranges, ranges)
def test_indexes_behave_as_sets(left_ranges, right_ranges):
    left, right = Indexes.of_ranges(left_ranges), Indexes.of_ranges(right_ranges)
    a, b = set().union(*left_ranges), set().union(*right_ranges)
    assert (list(left), len(left)) == (sorted(a), len(a))
    assert list(left.without(right)) == sorted(a - b)
    assert list(left.plus(right)) == sorted(a | b)
    assert {index for index in range(70) if index in left} == a


@pytest.mark.parametrize("text", ["12", "12.srv", "12[]", "12[].srv", " 12.a.b@c "])
def test_spellings_of_a_whole_job(text):
    assert JobId.parse(text) == JobId(12)


@pytest.mark.parametrize("text", ["12[0]", "12-0", "12[0].srv", "12-0.srv"])
def test_spellings_of_a_task(text):
    assert JobId.parse(text) == JobId(12, 0)


@given(os_text)
def test_any_bytes_survive_the_codec_and_print_safely(text):
    value = Submitter(text, text, {text: text})
    assert decode(encode(value), Submitter) == value
    assert printable(text).isprintable()


@given(st.binary(max_size=40) | plain.map(msgpack.packb), st.sampled_from([Ask, Submit]))
def test_any_frame_is_read_or_clearly_refused(data, kind):
    try:
        assert isinstance(decode(data, kind), kind)
    except Refusal as refusal:
        assert refusal.text.startswith("The message is")


@given(st.integers(0, 2**45), st.integers(0, 2**45))
def test_different_sizes_never_look_equal(asked, offered):
    assert (len(set(size_pair(asked, offered))) == 1) == (asked == offered)


@given(*[st.dictionaries(st.sampled_from("abcde"), st.integers(0, 2))] * 2)
def test_a_page_and_its_change_give_the_next_page(before, after):
    def page(used):
        return Page([NodeRow(n, NodeState.UP, 2, u, 1, 0) for n, u in used.items()], len(used))

    change = change_between(page(before), page(after))
    assert with_change(page(before), change) == page(after)
    assert all(before.get(row.name) != row.cores_used for row in change.rows)
