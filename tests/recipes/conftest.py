import sys

import pytest

from tests.conftest import ROOT
from tests.recipes.shell import run_script


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """The demo's corpus."""
    folder = tmp_path_factory.mktemp("synthetic")
    done = run_script(sys.executable, "-B", ROOT / "recipes/demo/local/prepare.py", folder)
    assert done.returncode == 0, done.stderr
    return folder
