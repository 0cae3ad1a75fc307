"""These tests drive real editors. `.ci/editors` installs them, and then none may be skipped."""

import os
import shutil
import sys

import pytest


@pytest.fixture(scope="session")
def require():
    def found(what, how):
        if not what:
            (pytest.fail if os.environ.get("MASKWRIGHT_TEST_EDITORS") else pytest.skip)(how)
        return what

    return found


@pytest.fixture(scope="session")
def program(require):
    return lambda name: require(shutil.which(name), f"{name} is not on PATH; run .ci/editors")


@pytest.fixture
def environment(tmp_path):
    """Finds this Python's `maskwright` first, and none of the user's own configuration."""
    kinds = ("CONFIG", "DATA", "STATE", "CACHE")
    return {
        **os.environ,
        **{f"XDG_{kind}_HOME": str(tmp_path / kind.lower()) for kind in kinds},
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
    }
