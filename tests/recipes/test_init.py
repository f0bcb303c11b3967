import os
import subprocess

import pytest

import asrtrain
from tests.conftest import ROOT
from tests.recipes.shell import run_recipe, run_script


@pytest.mark.parametrize("name", ["demo", "an4", "custom"])
def test_a_copy_stands_alone(name, tmp_path):
    copy = tmp_path / "my récipe"
    asrtrain.init(name, copy)
    assert run_script(copy / "run.sh", "--list").stdout == run_recipe(name, "--list").stdout != ""
    assert os.access(copy / "utils/run.pl", os.X_OK)
    assert not (copy / "work").exists()


def test_the_recipes_own_conf_wins(tmp_path):
    asrtrain.init("demo", tmp_path)
    own = ROOT / "recipes/demo/conf/dnn.conf"
    assert (tmp_path / "conf/dnn.conf").read_text() == own.read_text()


def test_a_copy_finds_asrtrain_without_an_active_environment(tmp_path):
    asrtrain.init("demo", tmp_path)
    command = ["bash", "-ec", '. utils/path.sh; "$python" -c "import asrtrain"; asrtrain --version']
    version = subprocess.check_output(command, cwd=tmp_path, env={"PATH": os.defpath}, text=True)
    assert asrtrain.__version__ in version


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "run.sh").write_text("mine")
    with pytest.raises(asrtrain.UserError, match=r"already has run\.sh"):
        asrtrain.init("demo", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_interrupted_copy_is_completed(tmp_path):
    asrtrain.init("demo", tmp_path)
    (tmp_path / "run.sh").unlink()
    asrtrain.init("demo", tmp_path)
    assert os.access(tmp_path / "run.sh", os.X_OK)


def test_an_unknown_recipe_suggests_the_nearest(tmp_path):
    with pytest.raises(asrtrain.UserError, match="Did you mean demo"):
        asrtrain.init("dem", tmp_path)
