import random
import subprocess

import pytest

from tests.conftest import ROOT

SCRIPT = """
set -euo pipefail
num_jobs=4 name= fast=false cmd=run.pl texts=() help_message='usage: this'
. "$UTILS/parse_options.sh"
printf '%s\\0' "$num_jobs" "$name" "$fast" ${texts[@]+"${texts[@]}"} -- "$@"
"""


def run(*words, cwd=None):
    environment = {"UTILS": str(ROOT / "utils"), "HOME": "/home/me"}
    command = ["bash", "-c", SCRIPT, "script.sh", *words]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "4||false|--"),
        (["--num-jobs", "8", "--fast", "true", "a b", "--c"], "8||true|--|a b|--c"),
        (["--num_jobs=8", "--name=a=b"], "8|a=b|false|--"),
        (["--name", "--beam=3"], "4|--beam=3|false|--"),
        (["--fast", "--name=~/x"], "4|/home/me/x|true|--"),
        (["--texts", "a b", "--texts=c", "--", "--name"], "4||false|a b|c|--|--name"),
    ],
)
def test_flags_set_variables(words, expected):
    assert run(*words).stdout.split("\0")[:-1] == expected.split("|")


@pytest.mark.parametrize("flags", [["--config", "my conf"], ["--config=my conf"]])
def test_flags_override_a_config_wherever_it_stands(flags, tmp_path):
    (tmp_path / "my conf").write_text("num_jobs=16\nname=conf # comment\n")
    assert run("--num-jobs", "2", *flags, cwd=tmp_path).stdout.split("\0")[:2] == ["2", "conf"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--jobs", "2"], "invalid option --jobs"),
        (["--a b", "2"], "invalid option --a b"),
        (["--fast", "yes"], "--fast must be true or false"),
        (["--fast", ""], "--fast must be true or false"),
        (["--name"], "--name needs a value"),
        (["--cmd", ""], "--cmd is empty"),
        (["--config", "absent"], "cannot read the config file"),
    ],
)
def test_mistakes_are_named(words, message):
    done = run(*words)
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr


def test_help():
    done = run("--help")
    assert (done.returncode, done.stdout) == (0, "usage: this\n")


def test_any_value_arrives_as_it_was_typed():
    rng = random.Random(0)
    for _ in range(30):
        value = "".join(rng.choices(" \t\n'\"`$()\\*;=é-x", k=rng.randint(0, 12)))
        fields = run("--name", value, f"--texts={value}").stdout.split("\0")
        assert fields[1] == fields[3] == value
