"""Training under torchrun, in real processes that talk on loopback."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

import pytest
import torch
from safetensors.torch import load_file

import asrtrain
from asrtrain.features.options import PipelineOptions
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.options import ChunkOptions
from asrtrain.loading.plans import Batching
from tests.gmm import toy_speech
from tests.tasks.frame_corpus import make_frame_corpus, open_examples

PROGRAM = str(Path(__file__).with_name("ranked_run.py"))
OPTIONS = [
    "--network=tdnn",
    "--layers=1",
    "--width=16",
    "--warmup-steps=0",
    "--threads=1",
    "--precision=float32",
    "--max-epochs=3",
    "--hold-epochs=3",
    "--device=cpu",
    "--chunk-bytes=12000",
    "--minibatch-size=96",
]
# Adam would magnify the rounding of gradients that are near zero.
EXACT = ["--dropout=0", "--optimiser=sgd", "--learning-rate=0.05"]
ENV = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


def torchrun(*words, nodes=1, ranks=2):
    """Each node's exit status, and the output of all."""
    with socket.socket() as reserved, ExitStack() as running:
        # Bound but not listening: torchrun can take the port, and no other test is given it.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}"]
        launcher += [f"--nproc-per-node={ranks // nodes}", "--master-addr=127.0.0.1"]
        launcher += [f"--master-port={reserved.getsockname()[1]}"]
        started = []
        for node in range(nodes):
            command = [*launcher, f"--node-rank={node}", PROGRAM, *map(str, words)]
            started.append(Popen(command, env=ENV, stdout=PIPE, stderr=STDOUT, text=True))
            running.callback(started[-1].terminate)
        output = "".join(node.communicate(timeout=180)[0] for node in started)
    return [node.returncode for node in started], output


def history(exp):
    return json.loads((exp / "status.json").read_text())["history"]


@pytest.fixture
def commands(tmp_path):
    frames = make_frame_corpus(tmp_path / "frames", utterances=40)
    train = toy_speech.write_data(tmp_path / "train", toy_speech.utterances(21))
    cv = toy_speech.write_data(tmp_path / "cv", toy_speech.utterances(5, seed=1))
    lang, ali, tree = (
        toy_speech.write_lang(train, tmp_path / "lang"),
        tmp_path / "ali",
        tmp_path / "t",
    )
    asrtrain.train_mono(train, lang, ali, num_passes=3, nj=1)
    asrtrain.build_chain_tree(train, lang, ali, tree)
    return {
        "train-chain": ["train-chain", *OPTIONS, "--criterion=valid-loss", train, train, ali, tree],
        "train-dnn": ["train-dnn", *OPTIONS, frames.train, frames.cv, frames.ali],
        "train-ctc": ["train-ctc", *OPTIONS, "--criterion=valid-loss", train, cv],
    }


@pytest.mark.parametrize("ranks", [2, 3, 40])
def test_the_shares_have_every_utterance_once(tmp_path, ranks):
    examples = open_examples(make_frame_corpus(tmp_path).train, PipelineOptions())
    loader = ChunkLoader(examples, Batching(20, 60), ChunkOptions(8000), seed=0)
    chunks = [chunk for rank in range(ranks) for chunk in loader.share(rank, ranks).chunks(1)]
    assert sorted(n for chunk in chunks for n in chunk.numbers) == list(range(len(examples.keys)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train-dnn", "train-ctc", "train-chain"])
def test_two_ranks_match_one_process_on_the_same_global_batches(tmp_path, commands, name):
    one, two = tmp_path / "one", tmp_path / "two"
    words = [*map(str, commands[name]), *EXACT]
    alone = subprocess.run(
        [sys.executable, PROGRAM, "--as-ranks=2", *words, one], capture_output=True, text=True
    )
    assert alone.returncode == 0, alone.stderr
    assert any(a != b for a, b in re.findall(r"shares: (\d+) (\d+)", alone.stderr)), "uneven data"

    statuses, output = torchrun(*words, two)
    assert statuses == [0], output
    assert output.count("Model of epoch") == output.count("Epoch 3") == 1, output
    # One that outlives Python aborts the rank, but only now and then.
    assert output.count("gloo threads at exit: 0") == 2, output
    weights = [load_file(exp / "model.safetensors") for exp in (one, two)]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=1e-4)
    for expected, row in zip(history(one), history(two), strict=True):
        assert row["decision"] == expected["decision"]
        for figure in "loss", "count":
            assert row["valid"][figure] == pytest.approx(expected["valid"][figure], rel=1e-4)
        assert row["valid"]["error"] == pytest.approx(expected["valid"]["error"], abs=0.01)


@pytest.mark.slow
def test_a_killed_rank_ends_both_nodes_and_the_job_resumes_exactly(tmp_path, commands):
    words = [*commands["train-dnn"], "--dropout=0.2", "--checkpoint-minutes=0.00001"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    statuses, output = torchrun(*words, whole)
    assert statuses == [0], output

    for victim, epoch in (1, 2), (0, 3):
        statuses, output = torchrun(f"--kill-rank={victim}:{epoch}:3", *words, broken, nodes=2)
        assert 0 not in statuses, output
        assert f"Rank {1 - victim} lost its connection to another rank" in output, output

    statuses, output = torchrun(*words, broken, nodes=2)
    assert statuses == [0, 0], output
    assert re.search(r"Resuming .* after 2\.\d+ epochs", output), output
    assert (broken / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_as_two_cpus_do(tmp_path, commands):
    for device in "cpu", "cuda":
        words = [*commands["train-dnn"], *EXACT, f"--device={device}", tmp_path / device]
        statuses, output = torchrun(*words)
        assert statuses == [0], output
    on_cpus, on_gpus = (history(tmp_path / each)[-1]["valid"]["loss"] for each in ("cpu", "cuda"))
    assert on_gpus == pytest.approx(on_cpus, rel=0.01)
