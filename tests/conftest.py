import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and Kaldi-made files, which is not part of the repository."""
    folder = Path(os.environ.get("ASRTRAIN_TEST_DATA", ROOT.parent / "shared"))
    if not (folder / "corpora").is_dir():
        pytest.skip("needs the real corpora: set ASRTRAIN_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def kaldi():
    """Runs a bash command line with Kaldi's programs on the path, and returns its output."""
    path = os.pathsep.join(filter(None, [os.environ["PATH"], os.environ.get("KALDI_BIN")]))
    if shutil.which("compute-fbank-feats", path=path) is None:
        pytest.skip("needs Kaldi's programs: set KALDI_BIN")

    def run(command, cwd=None):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=cwd,
            env={**os.environ, "PATH": path},
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout.decode(errors="replace")

    return run


@pytest.fixture(scope="session")
def cli():
    """Runs asrtrain in a process of its own, which must not end in a traceback."""

    def run(*words, **options):
        command = [sys.executable, "-m", "asrtrain", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
