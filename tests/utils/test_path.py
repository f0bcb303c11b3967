"""Set-up on a machine without asrtrain, with a stand-in for Python and pip."""

import shutil
import subprocess

import pytest

from tests.conftest import ROOT

PYTHON = """#!/bin/sh
case "$1 $2" in
  "-m venv") mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
  "-m pip")
    echo "$*" >>"$CALLS"
    [ -z "$PIP_FAILS" ] || exit 1
    printf '#!/bin/sh\\n' >"${0%/*}/asrtrain" && chmod +x "${0%/*}/asrtrain" ;;
  *) [ -z "$TOO_OLD" ] ;;
esac
"""
TOOLS = "bash cat chmod cksum cp dirname mkdir readlink rm sed tee touch"


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "my chéckout"
    shutil.copytree(ROOT / "utils", folder / "utils")
    shutil.copy(ROOT / "pyproject.toml", folder)
    return folder


@pytest.fixture(params=["bash", "zsh"])
def set_up(tmp_path, checkout, request):
    shell = shutil.which(request.param) or pytest.skip(f"needs {request.param}")
    programs, calls = tmp_path / "bin", tmp_path / "calls"
    programs.mkdir()
    calls.touch()
    for tool in TOOLS.split():
        (programs / tool).symlink_to(shutil.which(tool))
    (programs / "python3").write_text(PYTHON)
    (programs / "python3").chmod(0o755)

    def run(**variables):
        done = subprocess.run(
            [shell, "-euc", '. "$0/utils/path.sh"; command -v asrtrain', checkout],
            env={"PATH": str(programs), "CALLS": str(calls), **variables},
            capture_output=True,
            text=True,
        )
        return done, calls.read_text().splitlines()

    return run


def test_it_installs_once_and_again_when_the_versions_change(set_up, checkout):
    set_up()
    done, installs = set_up()
    assert done.stdout == f"{checkout}/.venv/bin/asrtrain\n"
    assert len(installs) == 1 and f"--constraint {checkout}/utils/constraints.txt" in installs[0]
    (checkout / "utils/constraints.txt").write_text("numpy==9\n")
    assert len(set_up()[1]) == 2


def test_an_installed_asrtrain_is_used(set_up, checkout, tmp_path):
    shutil.copy(tmp_path / "bin/python3", tmp_path / "bin/asrtrain")
    assert set_up()[0].stdout == f"{tmp_path}/bin/asrtrain\n"
    assert not (checkout / ".venv").exists()


def test_an_unfinished_install_starts_again(set_up, checkout):
    assert set_up(PIP_FAILS="1")[0].returncode == 1
    (checkout / ".venv/half a package").touch()
    assert set_up()[0].returncode == 0
    assert not (checkout / ".venv/half a package").exists()


def test_the_users_own_environment_is_never_deleted(set_up, checkout):
    (checkout / ".venv/mine").mkdir(parents=True)
    set_up(PIP_FAILS="1")
    assert set_up()[0].returncode == 0
    assert (checkout / ".venv/mine").exists()


def test_a_python_that_is_too_old_is_named_and_leaves_no_harm(set_up):
    done, _ = set_up(TOO_OLD="1")
    assert done.returncode == 1 and "Python 3.11 to 3.14" in done.stderr
    assert set_up()[0].returncode == 0
