import os

import pytest

from qdeck_daemon.agent.launcher.accounts import Account
from qdeck_daemon.agent.launcher.scratch import Scratch

ME = Account(os.geteuid(), os.getegid(), "", [], False, "/", "/bin/sh", {})


@pytest.fixture
def scratch(tmp_path):
    """With one spare folder."""
    scratch = Scratch()
    scratch.make(str(tmp_path / "first"), ME)
    assert scratch.take_back(str(tmp_path / "first"), ME)
    assert not (tmp_path / "first").exists()
    return scratch


def test_an_empty_folder_serves_the_next_job_and_goes_with_the_sweep(scratch, tmp_path):
    scratch.make(str(tmp_path / "next"), ME)
    assert os.listdir(tmp_path) == ["next"]
    assert scratch.take_back(str(tmp_path / "next"), ME)
    scratch.sweep()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda spare: (spare / "planted").touch(),
        lambda spare: spare.chmod(0o777),
        lambda spare: spare.rmdir(),
        lambda spare: spare.rmdir() or spare.symlink_to(spare.parent),
    ],
)
def test_a_spare_folder_that_was_changed_is_not_handed_out(scratch, tmp_path, change):
    change(next(tmp_path.iterdir()))
    scratch.make(str(given := tmp_path / "next"), ME)
    assert (given.lstat().st_mode, os.listdir(given)) == (0o40700, [])


def test_another_user_gets_a_folder_of_their_own(scratch, tmp_path):
    scratch.make(str(tmp_path / "next"), ME._replace(uid=ME.uid + 1))
    assert len(os.listdir(tmp_path)) == 2
