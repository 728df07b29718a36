import asyncio
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from qdeck_console.threads import off_thread
from qdeck_console.tui.job_page import output_file
from qdeck_console.tui.job_page.output_file import Place, opened, shown
from qdeck_console.tui.job_page.reader import Look, look

CONTENT = st.lists(
    st.sampled_from([b"\n", b"\r", b"a", b"B", b"\xff", b"\x1b", "界".encode(), b"x" * 20]),
    max_size=60,
).map(b"".join)


def texts(sight):
    return [row.text for row in sight.rows]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("output") / "log"


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (b" 10%\r 50%\r100%\n", "100%"),
        (b" 10%\r 50%\r", " 50%"),
        (b"windows\r\n", "windows"),
        (b"caf\xe9\n", "caf\\xe9"),
        (b"\x1b[31mred\x07", "\\x1b[31mred\\x07"),
        (b"a\tb", "a       b"),
    ],
)
def test_a_line_is_shown_as_harmless_text(line, text):
    assert shown(line) == text


@given(CONTENT, st.integers(2, 12))
def test_reading_backwards_gives_the_same_rows(log, content, width):
    log.write_bytes(content)
    with pytest.MonkeyPatch.context() as patch, opened(str(log), width) as file:
        patch.setattr(output_file, "BLOCK", 16)
        rows = list(file.rows_from(Place()))
        assert list(file.rows_before(Place(file.size))) == rows[::-1]
        for index, row in enumerate(rows):
            assert cell_len(row.text) <= width
            assert file.moved(row.place, -index) == Place()


@given(CONTENT, st.sampled_from(["a", "ab", "aB", "xxx"]), st.integers(0, 80))
def test_search_finds_matches_that_straddle_blocks(log, content, words, start):
    log.write_bytes(content)
    haystack = content.lower() if words.islower() else content
    with pytest.MonkeyPatch.context() as patch, opened(str(log), 80) as file:
        patch.setattr(output_file, "SEARCH_BLOCK", 5)
        places = [at for at in range(len(content)) if haystack.startswith(words.encode(), at)]
        assert file.find(words, start, False) == min(
            (p for p in places if p >= start), default=None
        )
        assert file.find(words, start, True) == max((p for p in places if p < start), default=None)


def test_the_end_of_a_terabyte_is_read_without_the_rest(tmp_path):
    with open(tmp_path / "huge", "wb") as huge:
        huge.seek(2**40)
        huge.write(b"\none\ntwo\n")
    assert texts(look(huge.name, Look(height=2))) == ["one", "two"]
    assert texts(look(huge.name, Look(width=8, height=1, top=Place()))) == ["\\x00\\x00"]


def test_a_truncated_file_shows_what_is_left(tmp_path):
    (tmp_path / "log").write_text("new\n")
    assert texts(look(str(tmp_path / "log"), Look(top=Place(9000, 3)))) == ["new"]


def test_search_goes_round_the_end(tmp_path):
    (tmp_path / "log").write_text("Error one\n" + "fine\n" * 50)
    sight = look(str(tmp_path / "log"), Look(height=5, search="error"))
    assert (sight.found, texts(sight)[0], sight.at_end) == (0, "Error one", False)


def test_a_pipe_is_refused_without_waiting_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert look(str(tmp_path / "pipe"), Look()).trouble.strerror == "It is not an ordinary file"


def test_a_call_that_never_returns_does_not_delay_the_exit():
    program = (
        "import asyncio, threading\n"
        "from qdeck_console.threads import off_thread\n"
        "async def main():\n"
        "    await asyncio.wait([asyncio.create_task(off_thread(threading.Event().wait))],"
        " timeout=0.01)\n"
        "asyncio.run(main())\n"
    )
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


def test_an_error_in_the_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        asyncio.run(off_thread(lambda: 1 / 0))
