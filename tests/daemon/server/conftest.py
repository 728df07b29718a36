from secrets import token_hex

import pytest

from qdeck_protocol.calls import Submit
from qdeck_protocol.request import Key, Setting, Submission, Submitter


@pytest.fixture(scope="session")
def submit_call():
    """Makes a `Submit` with settings named as in `Key`, whose job writes no file."""

    def make(script="true\n", token="", **settings):
        settings = {"output": "/dev/null", "error": "/dev/null"} | settings
        typed = [Setting(Key(key), str(value), "command line") for key, value in settings.items()]
        submission = Submission(typed, script.encode(), Submitter("login", "/"))
        return Submit(submission, token or token_hex(8))

    return make


@pytest.fixture
async def client(cluster):
    async with await cluster.client() as connected:
        yield connected
