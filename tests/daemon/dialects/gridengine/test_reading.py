"""From Grid Engine's options to the request, with real files handed over by the relay's `Hand`."""

import os
import re
import shlex
import signal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.handing import Hand
from qdeck_daemon.core.choosing import is_chosen, spelled_hosts
from qdeck_daemon.core.fitting import shape_of
from qdeck_daemon.core.site import Queue, Site
from qdeck_daemon.dialects.asking import Lacking
from qdeck_daemon.dialects.gridengine.sources import QSUB
from qdeck_daemon.dialects.gridengine.submission import read_submission
from qdeck_daemon.dialects.launching import build_launch
from qdeck_daemon.reading.request import applied_settings, read_request
from qdeck_protocol.commands import Handed
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import After, Submitter
from qdeck_protocol.runs import Run, RunKey, Share
from qdeck_protocol.units import GIB

SITE = Site("srv", {"batch": Queue("batch"), "long": Queue("long")}, features={"n2": ("fast",)})
CLEAN = "#!/bin/sh\n#$ -N align\n#$ -l h_rt=1:30:00,h_vmem=2G\n#$ -pe smp 2 -cwd\necho hi\n"


class Reader:
    def __init__(self, folder):
        self.work, self.home = folder / "work", folder / "home"
        self.work.mkdir()
        self.home.mkdir()

    def submission(self, line="", script="true\n"):
        arguments = shlex.split(line) if isinstance(line, str) else line
        submitter = Submitter("login", str(self.work), {"HOME": str(self.home)})
        hand, handed = Hand(arguments, os.fsencode(script)), Handed()
        while True:
            try:
                return read_submission(arguments, submitter, handed).submission
            except Lacking as lacking:
                more = hand.over(*msgspec.structs.astuple(lacking.wanted))
                handed = handed.plus(msgspec.convert(more, Handed))

    def reading(self, submission):
        return read_request(submission.settings, SITE, ["n1", "n2"], 1.8e9, "STDIN")

    def request(self, line="", script="true\n"):
        return self.reading(self.submission(line, script)).request

    def refusal(self, line="", script="true\n"):
        with pytest.raises(Refusal) as caught:
            self.request(line, script)
        return caught.value.text

    def launch(self, line, task=None, **extras):
        submission = self.submission(line)
        submission.extras |= extras
        reading = self.reading(submission)
        submission.settings, demand = applied_settings(reading), reading.request.demand
        run = Run(RunKey(7, task), (Share("n1", tuple(range(demand.cores)), demand.memory),), 0)
        return build_launch(SITE, "ann", reading.request, submission, run)


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)


@pytest.mark.parametrize(
    "resources, each",
    [
        ("h_vmem=4G", 4 * GIB),
        ("h_vmem=4g", 4 * 10**9),
        ("h_vmem=1.5g", 15 * 10**8),
        ("h_vmem=500m", 500 * 10**6),
        ("h_vmem=4GB", 4 * GIB),
        ("mf=2048M", 2 * GIB),
        ("m_mem_free=4G,h_vmem=4G", 4 * GIB),
        ("h_vmem=1G,mem_free=3G", 3 * GIB),
        ("h_vmem=8G,h_vmem=1G", GIB),
        ("h_vmem=INFINITY", 0),
    ],
)
def test_memory_is_the_largest_amount_named_for_each_slot(read, resources, each):
    assert read.request(f"-pe smp 3 -l {resources}").demand.memory == 3 * each


def test_a_small_letter_is_pointed_out(read):
    assert "4,000,000,000 bytes" in read.submission("-l h_vmem=4g").notes[0]
    assert not read.submission("-l h_vmem=4G").notes


def test_only_hard_memory_is_a_limit(read):
    assert read.launch("-l mem_free=1G").memory == 0
    assert read.launch("-l mem_free=1G,h_rss=1G").memory == GIB


@pytest.mark.parametrize(
    "time, seconds",
    [("90", 90), ("1::1", 3601), ("::5", 5), ("100:00:00", 360000), ("INFINITY", 0)],
)
def test_times(read, time, seconds):
    assert read.request(f"-l h_rt={time}").demand.walltime == seconds


def test_cpu_time_is_for_each_slot(read):
    assert read.request("-l h_cpu=0:1:0 -pe smp 4").cpu_time == 240


@pytest.mark.parametrize("grace", ["99", "1000000000", "-1", "soon", ""])
def test_a_client_cannot_lengthen_the_time_before_a_kill(read, grace):
    assert read.launch("", soft_time_grace=grace).kill_delay == 60


def test_warnings_come_as_signals(read):
    soft, notified = read.launch("-l s_rt=100,h_rt=130"), read.launch("-notify")
    assert (soft.walltime, soft.stop_signal, soft.kill_delay) == (100, signal.SIGUSR1, 30)
    assert (notified.stop_signal, notified.kill_delay) == (signal.SIGUSR2, 60)


@pytest.mark.parametrize(
    "line, cores, loose, grain, host, features",
    [
        ("-pe smp 4", 4, False, 1, "", ()),
        ("-pe 'mpi*' 6", 6, True, 1, "", ()),
        ("-pe mpi-2 6", 6, True, 2, "", ()),
        ("-pe openmp 2-8", 2, False, 1, "", ()),
        ("-l slots=3", 3, False, 1, "", ()),
        ("-pe smp 2 -l h=n1", 2, False, 1, "n1", ()),
        ("-pe mpi 2 -q long@N1 -l h=n1", 2, True, 1, "n1", ()),
        ("-q long@n2", 1, False, 1, "n2", ()),
        ("-q long@@fast", 1, False, 1, "", ("fast",)),
        ("-l fast=true", 1, False, 1, "", ("fast",)),
        ("-soft -l h=n1 -hard -l fast", 1, False, 1, "", ("fast",)),
    ],
)
def test_shapes(read, line, cores, loose, grain, host, features):
    demand = read.request(line).demand
    assert (demand.cores, demand.loose, demand.grain) == (cores, loose, grain)
    assert (shape_of(demand).needs[0].host, demand.parts[0].features) == (host, features)


@pytest.mark.parametrize(
    "line, chosen",
    [
        ("-q long@n1,long@n2", "n1 n2"),
        ("-q long@n1,long", "n1 n2 n3 gpu1"),
        ("-q 'long@n*'", "n1 n2 n3"),
        ("-l 'hostname=N1.example.org|gpu?'", "n1 gpu1"),
        ("-l 'h=!n1'", "n2 n3 gpu1"),
        ("-l 'h=!(n1|n2)'", "n3 gpu1"),
        ("-l 'h=n*&!n2'", "n1 n3"),
        ("-l 'h=n[!2]'", "n1 n3"),
        ("-l 'h=(n1|gpu*)&!gpu[1-4]'", "n1"),
        ("-q long@n1,long@n2 -l 'h=!n1'", "n2"),
        ("-q long@n1 -l h=n2", ""),
        ("-l 'h=n1 | n2'", "n1 n2"),
    ],
)
def test_a_choice_of_hosts_leaves_all_of_them_open(read, line, chosen):
    demand = read.request(line).demand
    assert not demand.parts[0].host
    assert [n for n in ("n1", "n2", "n3", "gpu1") if is_chosen(n, demand.hosts)] == chosen.split()
    assert read.request(["-l", f"h={spelled_hosts(demand.hosts) or '*'}"]).demand == demand


def test_a_stored_choice_outlives_the_nodes_that_it_names(read):
    stored = applied_settings(read.reading(read.submission("-l 'h=!n1'")))
    assert read_request(stored, SITE, ["n2"], 1.8e9, "STDIN").request.demand.hosts == "!n1"


@pytest.mark.parametrize(
    "choice, words",
    [
        ("!nn1", "!n1"),
        ("n1|nn2", "n1|n2"),
        ("!n[01-12]", "not a range of numbers"),
        ("!n1|n2", "not a choice"),
        ("n1|n2&n*", "not a choice"),
    ],
)
def test_a_slip_in_a_choice_of_hosts_is_refused(read, choice, words):
    with pytest.raises(Refusal, match=re.escape(words)):
        read.request(f"-l 'h={choice}'")


def test_later_sources_win_and_clear_forgets(read):
    (read.home / ".sge_request").write_text("# mine\n-N home -q long\n-l h_rt=5 -p -1\n")
    (read.work / ".sge_request").write_bytes(b"\xef\xbb\xbf-N here -l h_rt=6\r\n")
    (read.work / "more").write_text("-p -4\n")
    assert read.request().name == "here"
    request = read.request(f"-l h_vmem=1G -@ {read.work}/more", "true\n#$ -N late\n")
    assert (request.name, request.queue, request.priority) == ("late", "long", -4)
    assert (request.demand.walltime, request.demand.memory) == (6, GIB)
    assert read.request("-clear").queue == "batch"


def test_dependencies_add_up(read):
    conditions = read.request(
        "-hold_jid 3,4.srv -hold_jid_ad 5.1-9:1", "#$ -hold_jid 2.7\n:"
    ).conditions
    assert [(each.kind, str(each.parent)) for each in conditions] == [
        (After.ANY, "2[7]"), (After.ANY, "3"), (After.ANY, "4"), (After.TASK, "5"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "script",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("#$ ", "  #$\t"),
        CLEAN.replace("#$ ", "#$"),
        CLEAN.replace(" -", "\xa0-"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", " "),
        CLEAN.replace("=", " = "),
        CLEAN.replace("align", '"align" # its name'),
        CLEAN.replace("h_rt", "H_RT"),
        CLEAN.replace("\n#$ -pe", "\nset -e\n#$\n#$MPIRUN -np 4 x\n#$ -pe"),
        CLEAN + "cat <<END\n#$ -N inner\nEND\n  #$ -N indented\n",
    ],
)
def test_scripts_as_people_save_them(read, script):
    assert read.request(script=script) == read.request(script=CLEAN)


@pytest.mark.parametrize(
    "directive, said",
    [
        ("–l h_rt=1", "#$ -l h_rt=1"),
        ("-l h_rt=2:00", "2:00:00 is 2 hours"),
        ("-l h_vmem=4000", "4000mb"),
        ("-l walltime=1:00:00", "#$ -l h_rt=1:00:00"),
        ("-l nodes=2", "-pe smp COUNT"),
        ("-l h_vmem=", "has no value"),
        ("-l gold", "No node has the feature 'gold'"),
        ("-j oe", "#$ -j y"),
        ("--cwd", "#$ -cwd"),
        ("-hold-jid 3", "#$ -hold_jid 3"),
        ("cwd", "#$ -cwd"),
        ("-N my job", "Put quotes"),
        ("-pe smp", "needs a value"),
        ("-pe fancy 4", "no parallel environment"),
        ("-t 0-9", "from 1"),
        ("-t 1-9%2", "-t 1-9 -tc 2"),
        ("-t 1,3", "one range"),
        ("-hold_jid ''", "empty value"),
        ("-W depend=afterok:1", "qsub-pbs"),
        ("-ckpt blcr", "no checkpoints"),
        ("-cwd -o logs/out", "mkdir -p"),
        ("-i missing", "There is no file"),
        ("-o $NOT_SET_ANYWHERE/out", "has no value"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_a_fix(read, directive, said):
    text = read.refusal(script=f"#!/bin/sh\n#$ {directive}\ntrue\n")
    assert text.startswith("Script line 2: ") and said in text


def test_a_pbs_script_is_refused_with_the_way_to_run_it(read):
    assert 'eval "$(qdeck env pbs)"' in read.refusal(script="#PBS -l nodes=2\ntrue\n")


@pytest.mark.parametrize(
    "hint", ["-R y", "-binding env linear:2", "-js 5", "-ac a=b", "-l h_stack=8M", "-soft -q long"]
)
def test_a_hint_is_accepted_with_a_note(read, hint):
    (note,) = read.submission(hint).notes
    assert hint in note and "no effect" in note
    assert read.request(hint) == read.request()


def test_a_folder_may_be_missing_while_the_job_waits_for_another(read):
    (note,) = read.submission("-hold_jid 1 -cwd -o logs/out").notes
    assert "does not exist" in note


def test_output_is_relative_to_where_the_job_starts(read):
    (read.work / "logs").mkdir()
    assert read.launch("-o out").output == f"{read.home}/out"
    launch = read.launch("-cwd -N a -t 2-3 -o logs -e '$USER.$JOB_NAME.$TASK_ID.$HOSTNAME'", 3)
    assert (launch.output, launch.error) == (f"{read.work}/logs/a.o7.3", f"{read.work}/ann.a.3.n1")


def test_words_after_the_script_are_its_arguments(read):
    submission = read.submission("job.sh -S /bin/bash")
    assert (
        submission.arguments == ["-S", "/bin/bash"] and not read.reading(submission).request.shell
    )


def test_an_outer_job_s_variables_are_left_behind(read, monkeypatch):
    for name in "JOB_ID", "SGE_TASK_ID", "PE_HOSTFILE", "MINE":
        monkeypatch.setenv(name, "3")
    variables = read.launch("-V").variables
    assert (variables["JOB_ID"], variables["SGE_TASK_ID"], variables["MINE"]) == (
        "7",
        "undefined",
        "3",
    )
    assert "PE_HOSTFILE" not in variables


def test_too_many_directives_are_refused(read):
    assert "1,000" in read.refusal(script="#$ -cwd\n" * 100_000 + "true\n")


def test_any_options_are_read_or_refused(read):
    values = [
        *QSUB.options.values(),
        "",
        "-",
        "0",
        "²",
        "1-",
        "-0",
        "9-2",
        "@",
        "[",
        "a=",
        "$",
        ":",
    ]
    pairs = st.tuples(
        st.sampled_from([f"-{name}" for name in QSUB.options]),
        st.sampled_from(values) | st.text("ah_rt=:,@-1 $/", max_size=8),
    )

    @given(st.lists(pairs, max_size=3))
    def check(options):
        script = "".join(f"#$ {name} {value}\n" for name, value in options) + "true\n"
        for way in ([word for pair in options for word in pair], "true\n"), ([], script):
            try:
                assert read.request(*way).hold_on == 100
            except Refusal as refusal:
                assert refusal.text

    check()
