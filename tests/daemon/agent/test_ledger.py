from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.agent.launcher.ledger import Booked, Ledger
from qdeck_daemon.agent.link import Frames, Inventory
from qdeck_protocol.agents import Ended
from qdeck_protocol.codec import decode
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, RunKey, Usage
from qdeck_protocol.wire import frame

RUNNING, ENDED = RunKey(1, None), RunKey(2, 0)


def inventory(ledger):
    ledger.retell()
    return decode(Frames().feed(ledger.outbox)[0][4:], Inventory)


def ledger_in_use(spool):
    ledger = Ledger(str(spool))
    for key in RUNNING, ENDED:
        ledger.note(Booked(key, 1, 0.0, "/dev/null", 0, 0, 0, 2))
    ledger.end(Ended(ENDED, Ending(End.SUCCESS, 0), Usage()))
    assert ledger.flush() is None
    return ledger


def test_a_torn_last_entry_leaves_the_run_booked(tmp_path):
    before, journal = inventory(ledger_in_use(tmp_path)), tmp_path / "journal"
    journal.write_bytes(journal.read_bytes()[:-3])
    ledger = Ledger(str(tmp_path))
    assert inventory(ledger) == before
    assert ENDED in ledger.unfinished


def test_a_reboot_changes_the_spool_and_keeps_only_the_ended_runs(tmp_path):
    before, journal = inventory(ledger_in_use(tmp_path)), tmp_path / "journal"
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    journal.write_bytes(journal.read_bytes().replace(boot, b"0" * len(boot)))
    after = inventory(Ledger(str(tmp_path)))
    assert after.spool != before.spool and after.runs == [ENDED]


def test_a_lost_or_damaged_journal_changes_the_spool(tmp_path):
    first, journal = inventory(ledger_in_use(tmp_path)), tmp_path / "journal"
    journal.write_bytes(journal.read_bytes() + frame("nonsense"))
    second = inventory(Ledger(str(tmp_path)))
    journal.unlink()
    assert len({first.spool, second.spool, inventory(Ledger(str(tmp_path))).spool}) == 3


def test_the_journal_does_not_grow_with_forgotten_runs(tmp_path):
    ledger = ledger_in_use(tmp_path)
    for task in range(100):
        ledger.end(Ended(RunKey(3, task), Ending(End.CANCELLED, 0, note="x" * 100_000), Usage()))
        ledger.forget([RunKey(3, task)])
        ledger.flush()
    assert (tmp_path / "journal").stat().st_size < 5_000_000
    assert inventory(Ledger(str(tmp_path))).runs == [RUNNING, ENDED]


@given(st.lists(st.binary()), st.integers(1, 50))
def test_frames_are_the_same_however_the_stream_is_cut(messages, step):
    sent, frames = [frame(message) for message in messages], Frames()
    stream = b"".join(sent)
    pieces = [stream[start : start + step] for start in range(0, len(stream), step)]
    assert [found for piece in pieces for found in frames.feed(piece)] == sent


def test_a_journal_that_cannot_be_rewritten_still_tells_what_ended(tmp_path):
    key, first = RunKey(1, None), Ledger(str(tmp_path))
    first.end(Ended(key, Ending(End.SUCCESS, 1.0), Usage()))
    first.flush()
    (tmp_path / "journal.new").mkdir()
    second = Ledger(str(tmp_path))
    assert second.knows(key) and second.flush()
    (tmp_path / "journal.new").rmdir()
    second.forget([key])
    assert not second.flush() and not Ledger(str(tmp_path)).knows(key)
