"""What really reaches terminals of each kind."""

import re

import pytest

from tests.support.cluster import Cluster
from tests.support.terminal import PtyConsole

# Each key, and something that is on screen once it has had its effect.
TOUR = [
    ("c", "Go back"),
    ("n", "PROGRESS OR REASON"),
    ("?", "arrows scroll"),
    ("q", "PROGRESS OR REASON"),
    (":", "Type part of an action"),
    ("\x1b", "PROGRESS OR REASON"),
    ("1", "Needs attention"),
    ("3", "Packing by job"),
    ("m", "Heatmap"),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("terminals")).up()
    script = cluster.work / "job.sh"
    script.write_text("printf '\\033]0;owned\\007 世界\\n' >&2; exit 1\n")
    cluster.wait_for(cluster.qsub("-N", "café", script))
    cluster.qsub("-N", "busy", script=cluster.gated())
    yield cluster
    cluster.down()


def toured(cluster, **environment):
    with PtyConsole(cluster.home, **environment) as console:
        console.sees("c cancel")
        console.press("G")
        console.sees("owned")
        console.press("g")
        console.sees("c cancel")
        for key, text in TOUR:
            console.press(key)
            console.sees(text)
        console.press("q")
        while console.process.poll() is None:
            console.read(0.05)
        assert console.process.returncode == 0
    assert b"\x1b]0;owned" not in console.sent
    return console.sent


def colour_codes(sent):
    codes = {code for codes in re.findall(rb"\x1b\[([\d;]+)m", sent) for code in codes.split(b";")}
    return {number for number in map(int, codes) if 30 <= number <= 49 or number >= 90}


@pytest.mark.parametrize("environment", [{"LANG": "C"}, {"LC_ALL": "POSIX"}, {"QDECK_ASCII": "1"}])
def test_ascii_mode_sends_only_ascii(cluster, environment):
    assert toured(cluster, **environment).isascii()


def test_no_color_sends_no_colour(cluster):
    sent = toured(cluster, NO_COLOR="1")
    assert not colour_codes(sent)
    assert "café".encode() in sent


def test_a_16_colour_terminal_gets_its_own_colours(cluster):
    codes = colour_codes(toured(cluster, TERM="xterm", COLORTERM=""))
    assert 32 in codes and not codes & {38, 48}


def test_a_bad_key_file_is_reported_before_the_screen_is_taken(cluster, tmp_path):
    (tmp_path / "qdeck").mkdir()
    (tmp_path / "qdeck" / "keys.toml").write_text('hodl = "H"\n')
    with PtyConsole(cluster.home, (300, 24), XDG_CONFIG_HOME=str(tmp_path)) as console:
        console.sees("Did you mean hold?")
        assert console.process.wait() == 2
    assert b"Traceback" not in console.sent


def test_keys_that_arrive_in_one_burst_mean_what_they_would_one_by_one(cluster):
    job = cluster.qsub("-h", "-N", "scratch")
    with PtyConsole(cluster.home) as console:
        console.sees("scratch")
        console.press("/scratch\r")
        console.sees("filter: scratch")
        console.sees("─ 1 job ─")
        console.press("secho char")
        console.sees("Run       echo char")
        assert cluster.attributes(job)["job_state"] == "H"
        console.press("\x1b")
        console.sees("c cancel")
        console.press("cy")
        console.sees("$ qdel 3")


def click_on(console, text):
    console.sees(text)
    y, line = next((y, line) for y, line in enumerate(console.screen.display, 1) if text in line)
    place = f"\x1b[<0;{line.index(text) + 1};{y}"
    return f"{place}M{place}m"


def test_clicks_in_a_burst_act_in_order_and_a_double_click_answers_once(cluster):
    job = cluster.qsub("-h", "-N", "target").partition(".")[0]
    with PtyConsole(cluster.home) as console:
        console.press(click_on(console, "target") + "c")
        console.sees(f"Cancel job {job}?")
        console.press(click_on(console, "n  Go back") * 2)
        console.press("/target\r")
        console.sees("filter: target")
        console.press(click_on(console, "c cancel") * 2)
        console.press(click_on(console, "y  Cancel") * 2)
        console.sees(f"Job {job} is cancelled.")
        console.press("L")
        console.sees("What was done here")
