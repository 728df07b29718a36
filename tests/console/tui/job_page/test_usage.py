from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.tui.job_page.usage import columns


def test_a_value_holds_since_the_sample_before():
    assert columns([1, 4], [5, 7], 4) == [5, 7, 7, 7]


@given(
    st.lists(st.tuples(st.integers(1, 100), st.integers(0, 100)), min_size=1), st.integers(1, 200)
)
def test_no_peak_is_lost_however_narrow_the_chart(samples, width):
    gaps, values = zip(*samples, strict=True)
    drawn = columns(list(accumulate(gaps)), values, width)
    assert (len(drawn), max(drawn)) == (width, max(values))
