"""The pages' command lines, those that cannot be run included, before the real parsers."""

import re
import shlex

import pytest

import asrtrain
from asrtrain.base.conf_files import resolve
from asrtrain.cli.arguments import parse_command_line
from asrtrain.steps import COMMANDS
from tests.conftest import ROOT
from tests.docs.blocks import PAGES, blocks_of
from tests.recipes.shell import run_script


def command_lines(program):
    """The words of each command that starts with this pattern, up to any pipe."""
    found = []
    for block in (block for page in PAGES for block in blocks_of(page)):
        text = block.text.replace("\\\n", " ")
        for line in re.findall(rf"(?m)(?:^ *|[$|] |-m |~/asrtrain/)({program}(?: .*)?)$", text):
            words = [*shlex.split(line, comments=True), "|"]
            found.append(pytest.param(words[: words.index("|")], id=f"{block.page}:{block.line}"))
    assert found
    return found


@pytest.mark.parametrize("words", command_lines("asrtrain"))
def test_a_command_takes_these_arguments(words):
    _, name, *rest = ["1" if word == "$nj" else word for word in words]
    step = getattr(asrtrain, COMMANDS[name].function)
    given = parse_command_line(name, step, rest)
    confs = [ROOT / conf for conf in given.get("config", []) if conf.startswith("conf/")]
    flags = given.keys() - {*step.arguments, "config", "log_level", "log_file"}
    resolve(step.defaults, confs, {key: given[key] for key in flags})
    assert step.arguments.keys() <= given.keys()


@pytest.mark.parametrize("words", command_lines(r"recipes/\w+/run\.sh"))
def test_a_recipe_takes_these_flags(words, tmp_path):
    script, *flags = words
    for value in flags[1::2]:  # a recipe looks for the paths that it is given
        (tmp_path / value).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / value).touch()
    done = run_script(ROOT / script, *flags, "--list", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
