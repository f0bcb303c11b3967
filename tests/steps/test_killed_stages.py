"""Every stage around the network, killed at seeded points and run again.

The killed processes are forks, which need not import or compile anything.
"""

import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrtrain.cli.main import main

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

# Each command's arguments, and a flag that changes its result.
STAGES = {
    "import-corpus": ("../corpus all", "--case=lower"),
    "split-data": ("--fraction=0.25 all train cv", "--fraction=0.5"),
    "make-fbank": ("--nj=2 train", "--num-mel-bins=30"),
    "prepare-lang": ("train lang", "--vocabulary=../words"),
    "train-lm": ("train lm.arpa.gz", "--order=1"),
    "train-mono": ("--nj=2 --num-passes=3 train lang mono", "--num-passes=2"),
    "train-tri": ("--nj=2 --num-passes=2 train lang mono tri", "--num-passes=1"),
    "align": ("--nj=2 lang tri train ali", "--beam=1"),
    "make-graph": ("lang lm.arpa.gz tri graph", None),
    "decode": ("--nj=2 graph tri train decoded", "--word-penalty=50"),
}
PITCHES = {"A": 300, "B": 900, "C": 2000, "D": 4000}
RATE = 16000


def write_corpus(folder):
    """Words whose letters are tones."""
    rng, time = np.random.default_rng(0), np.arange(RATE // 10) / RATE
    pause = np.zeros(RATE // 5)
    for speaker, number in itertools.product("pqrs", range(4)):
        words = rng.choice(["AB", "CAD", "DC", "BAD"], 3)
        tones = [0.3 * np.sin(2 * np.pi * PITCHES[letter] * time) for letter in "".join(words)]
        samples = np.concatenate([pause, *tones, pause])
        path = folder / speaker / f"{speaker}-{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples + rng.normal(0, 0.003, len(samples)), RATE)
        path.with_suffix(".txt").write_text(" ".join(words))


def command_line(command, *flags):
    words = STAGES[command][0].split()
    first_argument = next(n for n, word in enumerate(words) if not word.startswith("--"))
    return [command, *words[:first_argument], *flags, *words[first_argument:]]


def child(work, words, kill_at, changes):
    """Run a command, and die just before the `kill_at`-th change that it or a job makes to disk."""
    command = os.getpid()

    def audit(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.rename", "os.remove", "os.rmdir"):
            with changes.get_lock():
                changes.value = number = changes.value + 1
            if number == kill_at:
                if event == "os.rename" and str(arguments[0]).endswith(".partial"):
                    os.truncate(arguments[0], Path(arguments[0]).stat().st_size // 2)
                os.kill(command, signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)  # a job would outlive it for a moment

    os.chdir(work)
    sys.addaudithook(audit)
    sys.exit(main(words))


def launch(work, words, kill_at=None):
    """The exit status, and the number of changes to the disk."""
    context = multiprocessing.get_context("fork")
    changes = context.Value("i")
    process = context.Process(target=child, args=(work, words, kill_at, changes), daemon=True)
    process.start()
    process.join()
    return process.exitcode, changes.value


def contents(folder):
    """The bytes of each file, but for the models that were moved aside."""
    records = (".lock", ".fingerprints")  # the second lists all that was ever written
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in records)
    found = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    return {name: content for name, content in found.items() if ".stale." not in name}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A folder with copies of `work` from before and after each stage."""
    root = tmp_path_factory.mktemp("stages")
    write_corpus(root / "corpus")
    (root / "words").write_text("CAB\n")
    (root / "work").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root / "work")
        patch.setattr("asrtrain.base.logs.start_logging", lambda *_: None)
        for command in STAGES:
            shutil.copytree(root / "work", root / f"before-{command}")
            assert main(command_line(command)) == 0
            shutil.copytree(root / "work", root / f"after-{command}")
    assert (root / "work/decoded/text").read_text() == (root / "work/train/text").read_text()
    return root


def kill_and_rerun(root, command, start, *flags):
    # Always in the same place, because feats.scp holds absolute paths.
    work, expected = root / "work", contents(root / f"after-{command}")

    def restore():
        shutil.rmtree(work)
        shutil.copytree(root / f"{start}-{command}", work)

    restore()
    status, changes = launch(work, command_line(command, *flags))
    assert status == 0
    earlier = random.Random(start + command).sample(range(1, changes), min(3, changes - 1))
    for point in [*earlier, changes - 1, changes]:
        restore()
        assert launch(work, command_line(command, *flags), point)[0] == -signal.SIGKILL
        assert launch(work, command_line(command))[0] == 0, f"killed at change {point}"
        found = contents(work)
        differing = [name for name in found | expected if found.get(name) != expected.get(name)]
        assert not differing, f"killed at change {point}"


@pytest.mark.parametrize("command", STAGES)
def test_a_killed_stage_gives_the_same_bytes_when_rerun(unbroken, command):
    kill_and_rerun(unbroken, command, "before")


@pytest.mark.parametrize("command", [name for name, (_, flag) in STAGES.items() if flag])
def test_what_a_killed_run_with_other_options_left_is_not_taken_as_current(unbroken, command):
    kill_and_rerun(unbroken, command, "after", STAGES[command][1])
