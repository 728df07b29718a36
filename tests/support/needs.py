"""Tests that need a system package skip without it, except in CI."""

import os

import pytest


def need(found, package):
    """Return `found`, such as a path from `shutil.which`, if it is there."""
    if not found:
        assert os.environ.get("CI") != "true", f"{package} must be installed"
        pytest.skip(f"{package} is not installed")
    return found


def need_root(purpose):
    if os.geteuid() != 0:
        assert os.environ.get("CI") != "true", f"root is needed to {purpose}"
        pytest.skip(f"root is needed to {purpose}")
