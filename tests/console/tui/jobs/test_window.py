from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.tui.jobs.window import Window
from qdeck_protocol.calls import ListJobs
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.pages import Page

HEIGHT = 5


def answer(window, jobs):
    """Answer as `ListJobs` is documented, until the window stops asking; count the questions."""
    for asked in range(1, 5):
        query = window.query
        start = query.offset
        if query.around in jobs:
            start = max(0, jobs.index(query.around) - query.limit // 2)
        rows = [
            JobRow(job, "x", "ann", "batch", State.WAITING, 1, 0, 1, 0, 0)
            for job in jobs[start : start + query.limit]
        ]
        window.take(Page(rows, len(jobs), start))
        if window.query == query:
            return asked
    raise AssertionError("the window keeps asking")


def opened(jobs):
    window = Window(ListJobs())
    window.resize(HEIGHT)
    answer(window, jobs)
    return window


steps = st.lists(st.tuples(st.sampled_from(["go", "shift", "drop"]), *[st.integers(0, 99)] * 2))


@given(steps)
def test_the_cursor_stays_on_its_job_and_the_view_shows_the_real_rows(steps):
    jobs = [str(number) for number in range(100)]
    window = opened(jobs)
    window.move_to(0)
    for kind, first, second in steps[:60]:
        job = window.selected.id
        if kind == "go":
            window.move_to(first)
            job = jobs[min(first, len(jobs) - 1)]
        else:
            moved = jobs.pop(window.cursor if second % 3 == 0 else first % len(jobs))
            if kind == "shift":
                jobs.insert(second, moved)
        answer(window, jobs)
        assert window.selected.id == job or job not in jobs
        assert window.cursor in window.in_view
        assert [window.row(place).id for place in window.in_view] == jobs[window.top :][:HEIGHT]


def test_a_step_needs_no_new_question_and_a_jump_holds_only_a_few_screens():
    jobs = [str(number) for number in range(100_000)]
    window = opened(jobs)
    query = window.query
    window.move_to(HEIGHT)
    assert window.query == query
    window.move_to(len(jobs))
    assert window.selected is None
    assert answer(window, jobs) == 1
    assert window.selected.id == "99999"
    assert len(window.page.rows) <= 5 * HEIGHT


def test_an_untouched_list_keeps_showing_its_top():
    jobs = [str(number) for number in range(100)]
    window = opened(jobs)
    jobs.append(jobs.pop(0))
    answer(window, jobs)
    assert (window.top, window.selected.id) == (0, "1")
