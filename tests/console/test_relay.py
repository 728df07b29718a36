"""The installed q-commands: handing over, retrying, and what they will tell a server."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console import packing, relay
from qdeck_console.handing import Hand, Overreach
from qdeck_console.reading import read_qsub
from qdeck_protocol import home as homes
from qdeck_protocol import wire
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.commands import Print, Wanted
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Reply, frame
from tests.support.cluster import BIN, Cluster

TEXT = st.binary(max_size=300).map(os.fsdecode)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2**64 - 1) | TEXT | st.binary(max_size=300),
    lambda inner: st.lists(inner, max_size=20) | st.dictionaries(TEXT, inner, max_size=20),
)


@given(VALUES)
def test_packing_agrees_with_msgpack(value):
    assert packing.unpack(encode(value)) == value
    assert encode(decode(packing.pack(value), object)) == encode(value)


def test_packing_reads_the_widest_forms():
    value = ["x" * 70_000, b"y" * 70_000, [0] * 70_000, {str(n): n for n in range(70_000)}]
    assert packing.unpack(encode(value)) == value


def test_the_relay_s_constants_are_the_protocol_s():
    assert relay.PROTOCOL_VERSION == wire.VERSION


def test_the_relay_imports_nothing_slow():
    code = (
        "import sys; a = set(sys.modules); import qdeck_console.relay; print(*set(sys.modules) - a)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in loaded if not name.startswith("qdeck_")} <= {"_socket"}


@pytest.fixture
def nowhere(tmp_path):
    """A user's folders and environment, with no cluster started."""
    return Cluster(tmp_path / "nowhere")


def install(folder, text):
    folder.mkdir()
    (folder / "qsub").write_text(text)
    (folder / "qsub").chmod(0o755)
    return str(folder)


def test_with_no_cluster_the_site_s_own_command_takes_over(nowhere, tmp_path):
    copy = install(tmp_path / "copy", (BIN / "qsub").read_text())
    shim = install(tmp_path / "shim", f'#!/bin/sh\n{BIN}/qsub "$@"\n')
    site = install(tmp_path / "site", '#!/bin/sh\necho "$2"; /bin/cat; exit 7\n')
    done = nowhere.run(
        "qsub", "-N", "a b", stdin="hi\n", env={"PATH": f"{BIN}:{copy}:{shim}:{site}"}
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "a b\nhi\n", "")

    done = nowhere.run("qsub", env={"PATH": f"{BIN}:{copy}:{shim}"})
    assert done.returncode == 1 and "Start one with: qdeck up" in done.stderr


def test_a_stopped_cluster_s_jobs_never_go_to_the_site(nowhere, tmp_path):
    (nowhere.home / homes.STORE_FILE).touch()
    site = install(tmp_path / "site", "#!/bin/sh\necho site\n")
    done = nowhere.run("qsub", env={"PATH": f"{BIN}:{site}"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "is not running" in done.stderr


@pytest.fixture
def serve(nowhere):
    """Listen where `nowhere` expects its server, and pass each connection to a function."""
    listener, threads = socket.socket(socket.AF_UNIX), []
    homes.attach(listener, str(nowhere.home), listen=True)
    listener.listen()

    def accept_all(handle):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    handle(connection)

    def start(handle):
        threads.append(threading.Thread(target=accept_all, args=[handle]))
        threads[-1].start()

    yield start
    listener.shutdown(socket.SHUT_RDWR)
    for thread in threads:
        thread.join()
    listener.close()


def next_frame(connection):
    head = connection.recv(4, socket.MSG_WAITALL)
    return head and head + connection.recv(int.from_bytes(head), socket.MSG_WAITALL)


def greet(connection):
    next_frame(connection)
    next_frame(connection)
    connection.sendall(frame(Reply(0)))


def losing_replies(cluster, losses):
    """Forward to a real server, but cut the connection in place of the first few final answers."""

    def handle(client):
        nonlocal losses
        with socket.socket(socket.AF_UNIX) as server:
            homes.connect(server, str(cluster.home))
            server.sendall(next_frame(client) + next_frame(client))
            while message := next_frame(server):
                step = decode(message[4:], list)[0]
                if step == "print" and losses:
                    losses -= 1
                    return
                client.sendall(message)
                if step == "wanted":
                    server.sendall(next_frame(client))
                elif step == "exit":
                    return

    return handle


def test_a_lost_reply_is_retried_and_gives_the_same_job(cluster, nowhere, serve):
    serve(losing_replies(cluster, 2))
    done = nowhere.run("qsub", "-h", "-o", "out", stdin="true\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.split()[0] for line in cluster.ok("qstat").splitlines()[2:]] == done.stdout.split()


def test_giving_up_says_that_the_outcome_is_not_known(cluster, nowhere, serve):
    serve(losing_replies(cluster, 10**6))
    done = nowhere.run("qsub", "-h", stdin="true\n", env={"PBS_CLIENTRETRY": "1"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "The outcome is not known" in done.stderr
    assert len(cluster.ok("qstat").splitlines()[2:]) == 1


def test_closed_streams_are_not_confused_with_the_connection(cluster):
    done = cluster.run("sh", "-c", "qsub <&- >&-")
    assert done.returncode == 2 and "is empty" in done.stderr


def test_a_command_without_a_token_is_not_repeated(nowhere, serve):
    connections = []
    serve(lambda connection: connections.append(greet(connection)))
    done = nowhere.run("qdel", "1")
    assert (done.returncode, len(connections)) == (1, 1)
    assert "was lost" in done.stderr


def test_a_cluster_on_another_machine_is_never_mistaken_for_a_local_one(nowhere):
    done = nowhere.run("qsub", env={"QDECK_HOST": "ann@head"})
    assert (done.returncode, "qdeck submit" in done.stderr) == (1, True)


def test_a_refused_handshake_is_shown(nowhere, serve):
    refusal = Reply(0, refusal=(Fault.NOT_ALLOWED, "Not yours."))
    serve(lambda connection: connection.sendall(frame(refusal)))
    done = nowhere.run("qsub")
    assert (done.returncode, done.stderr) == (1, "qsub: Not yours.\n")


@pytest.mark.parametrize(
    "wanted",
    [Wanted("diary", 100), Wanted(variables=["PASSWORD"]), Wanted(environment=True)],
)
def test_nothing_is_handed_over_that_the_user_did_not_name(nowhere, serve, wanted):
    answers = []

    def handle(connection):
        greet(connection)
        connection.sendall(frame(wanted))
        answers.append(next_frame(connection))

    serve(handle)
    (nowhere.work / "diary").write_text("private")
    done = nowhere.run("qsub", "job.sh", env={"PASSWORD": "private"})
    assert done.returncode == 1 and "was not given it" in done.stderr
    assert not any(answers)


@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGINT])
def test_a_closed_pipe_and_ctrl_c_are_quiet(nowhere, serve, ending):
    def handle(connection):
        greet(connection)
        while True:
            connection.sendall(frame(Print(1, b"row\n" * 1000)))

    serve(handle)
    with subprocess.Popen(
        ["qstat"],
        env=nowhere.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as qstat:
        assert qstat.stdout.readline() == b"row\n"
        if ending is signal.SIGPIPE:
            qstat.stdout.close()
        else:
            qstat.send_signal(ending)
        assert (qstat.stderr.read(), qstat.wait()) == (b"", -ending)


async def test_the_console_reads_arguments_as_qsub_does(cluster, monkeypatch):
    monkeypatch.chdir(cluster.work)
    monkeypatch.setenv("IDS", "a,b")
    (cluster.work / "logs").mkdir()
    (cluster.work / "job.sh").write_text("#PBS -o logs -v IDS\ntrue\n")
    async with await cluster.client() as client:
        submission = await read_qsub(client, ["job.sh"])
        assert [each.value for each in submission.settings] == [f"{cluster.work}/logs/"]
        assert submission.variables == {"IDS": "a,b"}
        with pytest.raises(Refusal, match="mkdir -p"):
            await read_qsub(client, ["job.sh"], script=b"#PBS -o nowhere/x\ntrue\n")


def test_only_defaults_files_and_those_named_by_the_user_are_handed_over(tmp_path):
    defaults, named, other = (tmp_path / name for name in (".sge_request", "options", "private"))
    defaults.write_text("-@ options -v WANTED")
    named.write_text("-cwd")
    other.write_text("not for the server")
    hand = Hand([])

    def files(*paths):
        return hand.over(None, 0, False, [], [], list(map(str, paths)), 100)["files"]

    assert files(defaults, tmp_path / "sge_request")[str(tmp_path / "sge_request")] is None
    assert files(named)[str(named)] == b"-cwd"
    with pytest.raises(Overreach):
        files(other)
