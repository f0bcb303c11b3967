"""A runner's job fails, and the command is run again."""

import shlex
import sys

import pytest

from asrtrain.cli.main import main
from tests.conftest import ROOT
from tests.steps.test_killed_stages import STAGES, command_line, write_corpus

pytestmark = pytest.mark.slow

# Loses the last job of the array that the file `lose` names, and notes each array that it runs.
RUNNER = f"""
import pathlib, subprocess, sys
_, jobs, log, *command = sys.argv
name, lose = pathlib.Path(log).name.split(".JOB")[0], pathlib.Path("../lose")
print(name, jobs, file=open("../arrays", "a"))
if lost := lose.exists() and lose.read_text() == name:
    lose.unlink()
    jobs = "JOB=1:1"
sys.exit(subprocess.call([{str(ROOT / "utils/run.pl")!r}, jobs, log, *command]) or lost)
"""
ARRAYS = {
    "make-fbank": "make_fbank",
    "train-mono": "pass2",
    "train-tri": "pass2",
    "align": "align",
    "decode": "decode",
}


def test_a_rerun_redoes_only_the_failed_jobs_and_gives_the_same_files(tmp_path, monkeypatch):
    monkeypatch.setattr("asrtrain.features.making._FEWEST_IN_SHARD", 4)
    write_corpus(tmp_path / "corpus")
    (tmp_path / "runner.py").write_text(RUNNER)
    cmd = "--cmd=" + shlex.join([sys.executable, "../runner.py"])
    for folder in "whole", "broken":
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        for command in STAGES:
            if folder == "whole" or command not in ARRAYS:
                assert main(command_line(command)) == 0
                continue
            (tmp_path / "lose").write_text(ARRAYS[command])
            assert main(command_line(command, cmd)) == 1
            assert main(command_line(command, "--cmd=./misspelt.pl")) == 1
            (tmp_path / "arrays").unlink()
            assert main(command_line(command, cmd)) == 0
            first, *later = (tmp_path / "arrays").read_text().splitlines()
            assert first == f"{ARRAYS[command]}.retry JOB=1:1"
            assert later == (["pass3 JOB=1:2"] if command == "train-mono" else [])
    for name in "train/utt2num_frames", "tri/final.mdl", "ali/ali.1.gz", "decoded/ctm":
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()

    (tmp_path / "lose").write_text("decode")
    assert main(command_line("decode", cmd, "--beam=9")) == 1
    assert main(command_line("decode", cmd, "--beam=10")) == 0
    assert (tmp_path / "arrays").read_text().endswith("decode JOB=1:2\n" * 2)

    (tmp_path / "lose").write_text("decode")
    assert main(command_line("decode", cmd)) == 1
    (tmp_path / "broken/decoded/lat.1.gz").unlink()
    assert main(command_line("decode", cmd)) == 0
    assert (tmp_path / "broken/decoded/lat.1.gz").exists()
