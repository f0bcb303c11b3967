"""Stores a tiny work dir as this release writes it, for every later release to open.

`python -m tests.compatibility.record` writes releases/VERSION.tar.xz, and VERSION.json with the
commands to try on it and what they gave. Once a version is released, its two files never change.
"""

import contextlib
import itertools
import json
import math
import shutil
import signal
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from torch.optim.optimizer import register_optimizer_step_post_hook

import asrtrain
from asrtrain.base.conf_files import resolve
from asrtrain.base.options import declared
from asrtrain.training.api import FitOptions
from tests.compatibility.stored import RELEASES, outcome, parse, run
from tests.compatibility.surface import STEPS, trains
from tests.features.tiny_encoders import publish
from tests.nnet.tiny_lm import publish_lm

RATE = 8000
# Each letter is a tone, which even the tiniest network tells from the others by a wide margin.
PITCHES = {"A": 400, "B": 1200, "C": 2800}
WORDS = ["AB", "BC", "CA"]

OWN_NETWORK = """\
import torch


class Net(torch.nn.Linear):
    def forward(self, inputs, lengths):
        return super().forward(inputs)
"""

# Nothing here draws on torch's random numbers during training, which differ between machines.
LOOP = "--precision=float32 --device=cpu --threads=1 --warmup-steps=0 --average-decay=0.5"
NETWORK = f"{LOOP} --layers=2 --width=8 --dropout=0 --augment=false --learning-rate=0.02"
FRAMES = f"train-dnn data/train data/cv exp/tri_ali {{}} {NETWORK} --minibatch-size=256"

PREPARATION = [
    "import-corpus corpus/train data/train",
    "import-corpus corpus/cv data/cv",
    "make-fbank data/train --num-mel-bins=8 --compress=true",
    "make-fbank data/cv --num-mel-bins=8 --compress=true",
    "train-lm data/train data/lm.arpa --order=2",
    "import-corpus corpus/cv data/ruled --spelling-rules=rules.txt --language=en",
    "import-encoder published/whisper encoder --layer=1",
    "make-feats encoder data/train data/encoder/train --device=cpu",
    "make-feats encoder data/cv data/encoder/cv --device=cpu",
    "import-lm published/gpt2 exp/pretrained_lm",
]
ALIGNMENT = [
    "prepare-lang data/train data/lang",
    "train-mono data/train data/lang exp/mono --num-gaussians=20 --num-passes=8",
    "train-tri data/train data/lang exp/mono exp/tri --num-gaussians=20 --num-passes=3",
    "align data/lang exp/tri data/train,data/cv exp/tri_ali",
    "build-chain-tree data/train data/lang exp/tri_ali exp/chain_tree",
    "prepare-lang data/ruled data/ruled_lang",
    "prepare-lang data/train data/guessed_lang --lexicon=lexicon.txt",
]
# Each is trained to its end in exp/NAME, and stopped within an epoch in stopped/NAME.
TASKS = {
    "dnn": f"{FRAMES} --network=tdnn --max-epochs=7 --hold-epochs=5",
    "ctc": f"train-ctc data/train data/cv {{}} {NETWORK} --network=tdnn --minibatch-size=256 "
    "--max-epochs=15 --criterion=valid-loss",
    "chain": f"train-chain data/train data/cv exp/tri_ali exp/chain_tree {{}} {NETWORK} "
    "--network=tdnn --minibatch-size=256 --max-epochs=7 --hold-epochs=7",
    "rnnlm": f"train-rnnlm data/train data/cv {{}} {LOOP} --width=8 --dropout=0 "
    "--minibatch-size=16 --max-epochs=3 --hold-epochs=3",
    "pretrain": f"pretrain data/train data/cv {{}} {LOOP} --layers=2 --width=8 --left-context=1 "
    "--right-context=1 --corruption=0 --max-epochs=3",
    "fit": f"fit {{}} {LOOP} --batch-size=8 --learning-rate=0.05 --max-epochs=3",
}
OTHER_NETWORKS = {
    "mlp": "--network=mlp --left-context=1 --right-context=1 --delta-order=1 --norm-vars=true",
    "cnn-tdnn": "--network=cnn-tdnn",
    "lstm": "--network=lstm --cmvn=none",
    "blstm": "--network=blstm --cmvn=utterance",
    "own": "--network=own.py:Net",
}
# These have no stopped twin.
OTHER_TRAINING = {
    "encoder": f"train-dnn data/encoder/train data/encoder/cv exp/tri_ali exp/encoder {NETWORK} "
    "--network=tdnn --subsampling=1 --cmvn=none --minibatch-size=128 --max-epochs=8",
    "adapted_lm": f"adapt-lm exp/pretrained_lm data/train data/cv exp/adapted_lm {LOOP}",
}
DECODING = [
    "make-graph data/lang data/lm.arpa exp/tri exp/tri/graph",
    "make-graph data/lang data/lm.arpa exp/ctc exp/ctc/graph",
    "decode exp/tri/graph exp/dnn data/cv exp/dnn/decode_cv --lm-weight=2",
    "nbest exp/dnn/decode_cv exp/dnn/nbest_cv --n=2",
    "rescore exp/dnn/decode_cv data/lm.arpa exp/rnnlm exp/rnnlm/decode_cv",
    "make-graph data/lang data/lm.arpa exp/chain exp/chain/graph --open-vocabulary=true",
    "rescore exp/dnn/decode_cv data/lm.arpa exp/rnnlm exp/rescored --pretrained-lm=exp/adapted_lm",
]
# These are quick, so a later release may do them again.
RESULTS = [
    "export-model exp/dnn exp/tri/graph data/lang data/lm.arpa data/train model --lm-weight=2",
    "export-model exp/ctc exp/ctc/graph data/lang data/lm.arpa data/train ctc_model --lm-weight=2",
    "score data/cv exp/dnn/decode_cv --details=exp/dnn/decode_cv/scoring",
    "export-model exp/own exp/tri/graph data/lang data/lm.arpa data/train own_model",
    "export-model exp/tri exp/tri/graph data/lang data/lm.arpa data/train gmm_model",
    "export-model exp/chain exp/chain/graph data/lang data/lm.arpa data/train chain_model"
    " --lm-weight=2",
    "export-model exp/encoder exp/tri/graph data/lang data/lm.arpa data/encoder/train"
    " encoder_model --lm-weight=2",
    "train-mono data/train data/guessed_lang exp/phones --num-gaussians=20 --num-passes=8",
    "export-model exp/phones none data/guessed_lang none data/train g2p_model",
    "calibrate exp/rescored data/cv/text",
    "export-model exp/dnn exp/tri/graph data/lang data/lm.arpa data/train rescoring_model"
    " --lm-weight=2 --rescoring=exp/rescored --calibration=exp/rescored",
]

# Name: (commands, the file to compare, or None for what the last command prints).
READINGS = {
    **{
        f"{name} network": ([f"forward exp/{name} data/short ark,t:out"], "out")
        for name in ("dnn", "ctc", "chain", "mlp", "cnn-tdnn", "lstm", "blstm")
    },
    "own network": (["forward own_model/network data/short ark,t:out"], "out"),
    # The output layer starts at random, so this shows only that the layers are taken.
    "pretrained layers": (
        [
            f"train-dnn data/train data/cv exp/tri_ali new {LOOP} --init=exp/pretrain --network=mlp"
            " --activation=sigmoid --layers=2 --width=8 --left-context=1 --right-context=1"
            " --max-epochs=1"
        ],
        "new/skipped.txt",
    ),
    "model folder": (["transcribe model said.wav --format=ctm"], None),
    "CTC model folder": (["transcribe ctc_model said.wav --format=ctm"], None),
    **{
        f"{name} model folder": ([f"transcribe {name}_model said.wav --format=ctm"], None)
        for name in ("gmm", "chain", "rescoring")
    },
    # Its arithmetic differs between CPUs, so only the words are compared.
    "encoder model folder": (["transcribe encoder_model said.wav"], None),
    "encoder": (
        [
            "import-corpus said.csv said",
            "make-feats encoder said feats",
            "decode exp/tri/graph exp/encoder feats new --lm-weight=2",
        ],
        "new/text",
    ),
    "G2P": (
        ["force-align g2p_model said.wav new --transcript=unseen.txt"],
        "new/guessed_lexicon.txt",
    ),
    "forced alignment": (["force-align model said.wav new"], "new/words.ctm"),
    "new vocabulary": (
        ["update-vocabulary model new --text=said.txt", "transcribe new said.wav"],
        None,
    ),
    "export": (
        [
            "export-model exp/dnn exp/tri/graph data/lang data/lm.arpa data/train new",
            "transcribe new said.wav --lm-weight=2",
        ],
        None,
    ),
    "features": (["copy-feats ark:data/short/feats/shard.1.ark ark,t:out"], "out"),
    "alignments": (["ali-to-pdf exp/tri_ali ark,t:out"], "out"),
    "GMM and graph": (["decode exp/tri/graph exp/tri data/cv new"], "new/ctm"),
    "lang dir": (
        ["make-graph data/lang data/lm.arpa exp/tri graph", "decode graph exp/tri data/cv new"],
        "new/text",
    ),
    "CTC graph": (["decode exp/ctc/graph exp/ctc data/cv new --lm-weight=2"], "new/text"),
    "lattices": (["nbest exp/dnn/decode_cv new --n=1"], "new/ac_cost"),
    "RNNLM": (["rescore exp/dnn/decode_cv data/lm.arpa exp/rnnlm new"], "new/text"),
}


def say(words, path, rng):
    def pause():
        return np.zeros(rng.integers(RATE // 10, RATE // 6))

    def tone(letter):
        times = np.arange(rng.integers(RATE // 10, RATE // 7)) / RATE
        return 0.3 * np.sin(2 * math.pi * PITCHES[letter] * times)

    parts = [part for word in words for part in (pause(), *map(tone, word))]
    samples = np.concatenate([*parts, pause()])
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples + rng.normal(0, 0.003, len(samples)), RATE)
    path.with_suffix(".txt").write_text(" ".join(words) + "\n")


def make_corpus():
    rng = np.random.default_rng(0)
    for part, speakers, takes in (("train", "abcd", 6), ("cv", "e", 3)):
        for speaker in speakers:
            for take in range(takes):
                say(rng.choice(WORDS, 3), Path(f"corpus/{part}/{speaker}/{take}.wav"), rng)
    say(WORDS, Path("said.wav"), rng)
    Path("own.py").write_text(OWN_NETWORK)
    Path("unseen.txt").write_text("ABBCCA\n")
    Path("said.csv").write_text(f"id,path,speaker,text\nsaid,said.wav,said,{' '.join(WORDS)}\n")
    Path("rules.txt").write_text("ab\n")
    spellings = (word for size in range(1, 6) for word in itertools.product(PITCHES, repeat=size))
    entries = (f"{''.join(word)} {'h '.join(word)}h\n" for word in spellings)
    Path("lexicon.txt").write_text("".join(entries))
    publish("whisper", Path("published/whisper"))
    publish_lm(Path("published/gpt2"))


def pinned(line, name):
    """A training command with all its options in a conf file, since their defaults may change."""
    command, arguments, given = parse(line)
    if not trains(command):
        return line
    defaults = FitOptions() if command == "fit" else STEPS[command].defaults
    options = declared(resolve(defaults, [], given))
    conf = Path(f"conf/{name}.conf")
    conf.parent.mkdir(exist_ok=True)
    conf.write_text("".join(f"--{each.key}={each.text()}\n" for each in options if each.text()))
    return " ".join([command, *arguments, f"--config={conf}"])


def count_updates(line, stop_at=None):
    updates = 0

    def count(*_):
        nonlocal updates
        updates += 1
        if updates == stop_at:
            signal.raise_signal(signal.SIGTERM)

    with register_optimizer_step_post_hook(count):
        try:
            run(line)
        except asrtrain.UserError:
            if updates != stop_at:
                raise
    return updates


def make_work_dir():
    """Returns the commands that are now up to date, and those that resume the stopped runs."""
    make_corpus()
    current, stopped = [pinned(line, line.split()[0]) for line in ALIGNMENT], {}
    for line in [*PREPARATION, *current]:
        run(line)
    for name, template in TASKS.items():
        line = pinned(template, name)
        current.append(line.format(f"exp/{name}"))
        stopped[name] = line.format(f"stopped/{name}")
        count_updates(stopped[name], stop_at=count_updates(current[-1]) * 3 // 4)
    for name, line in OTHER_TRAINING.items():
        current.append(pinned(line, name))
        run(current[-1])
        shutil.rmtree(f"exp/{name}/checkpoints")
    for name, flags in OTHER_NETWORKS.items():
        run(f"{FRAMES.format(f'exp/{name}')} {flags} --max-epochs=1")
        shutil.rmtree(f"exp/{name}/checkpoints")
    for line in [*DECODING, *RESULTS]:
        run(line)
    make_short_data_dir()
    return [*current, *DECODING], stopped


def make_short_data_dir():
    """A dozen frames across the start of a word, since each one's outputs are recorded."""
    Path("corpus/short").mkdir()
    samples, _ = soundfile.read("said.wav")
    start = np.argmax(abs(samples) > 0.1) - RATE // 16
    soundfile.write("corpus/short/cut.wav", samples[start : start + RATE // 7], RATE)
    Path("corpus/short/cut.txt").write_text("A\n")
    run("import-corpus corpus/short data/short")
    run("make-fbank data/short --num-mel-bins=8")


def anonymous(member):
    if member.name.endswith((".lock", "__pycache__")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def record():
    archive = RELEASES / f"{asrtrain.__version__}.tar.xz"
    RELEASES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work, readings = Path(scratch, "work"), {}
        work.mkdir()
        with contextlib.chdir(work):
            current, stopped = make_work_dir()
            shutil.rmtree("corpus")
            shutil.rmtree("published")
        for name, (lines, file) in READINGS.items():
            with contextlib.chdir(shutil.copytree(work, Path(scratch, name))):
                readings[name] = {"run": lines, "file": file, "gives": outcome(lines, file)}
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(work, ".", filter=anonymous)
    plan = {"current": current, "stopped": stopped, "readings": readings}
    (RELEASES / f"{asrtrain.__version__}.json").write_text(json.dumps(plan, indent=1) + "\n")


if __name__ == "__main__":
    record()
