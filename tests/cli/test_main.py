import subprocess
import sys

import pytest

import asrtrain
from asrtrain.base.options import declared
from asrtrain.cli.arguments import parse_command_line
from asrtrain.cli.main import main
from asrtrain.steps import COMMANDS


def test_no_help_imports_torch():
    program = """
import contextlib, sys
from asrtrain.cli.main import COMMANDS, main
main(["--help"])
assert "numpy" not in sys.modules
for name in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([name, "--help"])
    assert "torch" not in sys.modules, name
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(f"usage: asrtrain {name} [options]" in done.stdout for name in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=lambda command: command.name)
def test_no_two_options_or_arguments_share_a_name(command):
    step = getattr(asrtrain, command.function)
    names = [*step.arguments, *(option.name for option in declared(step.defaults))]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    "line",
    [
        "--use-energy --high_freq -400 --config a --config=b data",
        "data --use-energy true --high-freq=-400 --config a --config b",
        "--high-freq=-400 --config a --config b --use-energy data",
    ],
)
def test_flags_in_kaldis_forms_and_in_any_place(line):
    given = parse_command_line("make-fbank", asrtrain.make_fbank, line.split())
    expected = {"data": "data", "use_energy": "true", "high_freq": "-400", "config": ["a", "b"]}
    assert given == {**expected, "log_level": "info", "log_file": None}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["make-fbanks"], "Did you mean make-fbank?"),
        (["make-fbank", "--num-mel=3", "data"], "Did you mean --num-mel-bins?"),
        (["make-fbank"], "required: DATA"),
        (["make-fbank", ""], "An argument is empty"),
        (["make-fbank", "--config", "absent.conf", "data"], "Cannot read absent.conf"),
    ],
)
def test_a_mistake_ends_in_one_message(cli, words, message):
    done = cli(*words)
    assert done.returncode != 0 and done.stdout == ""
    assert done.stderr.count("ERROR") == 1 and message in done.stderr


def test_an_error_reaches_the_log_file(cli, tmp_path):
    cli("validate-data", "--log-file", tmp_path / "log/run.log", tmp_path / "absent")
    assert "absent" in (tmp_path / "log/run.log").read_text()


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"asrtrain {asrtrain.__version__}\n"
