from hypothesis import given
from hypothesis import strategies as st

from qdeck_daemon.agent.launcher.endings import LaunchError
from qdeck_daemon.agent.launcher.login import setup_after_profile
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.runs import Setup

FIELDS = st.lists(st.binary(max_size=8) | st.sampled_from([b"", b"2", b"9" * 30, b"A=1", b"end"]))


@given(FIELDS)
def test_whatever_a_job_writes_over_its_record_is_read_safely(tmp_path_factory, fields):
    handover = tmp_path_factory.getbasetemp() / "handover"
    handover.with_suffix(".seen").write_bytes(b"\0".join([*fields, b"end"]))
    try:
        setup = setup_after_profile(str(handover), Setup(), {})
    except LaunchError as error:
        assert str(error).startswith("could not ")
    else:
        assert decode(encode(setup), Setup | None) == setup
