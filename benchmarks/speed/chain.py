"""LF-MMI: an epoch beside nnet3-chain-train, the loss's share of a step, and decoding.

The recipe must have run with --with-chain true, on filterbanks. Both trainers get the same
denominator graph and a TDNN of the same layers, without augmentation, and start-up is left out.
"""

import json
import re
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, median_ratio, quoted, run
from benchmarks.speed.table import Check, Row, speed_up

FRAMES = 100_000
WIDTH, DILATIONS, STRIDE = 256, (1, 2, 4, 1, 2, 4), 3
STEPS = 30


def rows(bench: Bench) -> Iterator[Row]:
    with bench.folder("chain") as folder:
        for name in "data", "exp":
            (folder / name).symlink_to(bench.recipe / name)
        yield from _epochs(bench, folder)
        yield _share_of_a_step(bench)
        yield _decoding(bench, folder)


def _epochs(bench: Bench, folder: Path) -> Iterator[Row]:
    frames = round(FRAMES * bench.size)
    _prepare_kaldi(bench, folder, frames)
    train = "nnet3-chain-train --use-gpu=no --xent-regularize=0.1 --leaky-hmm-coefficient=0.1 "
    train += "--l2-regularize=5e-05 0.raw den.fst"
    jobs = (f"OPENBLAS_NUM_THREADS=1 {train} ark:egs.{n} {n}.raw" for n in (1, 2))
    peers = {
        "`nnet3-chain-train`": f"{train} 'ark:cat egs.1 egs.2 |' 1.raw",
        "two jobs of it": "{} & {}; wait $!".format(*jobs),
    }
    flags = f"--network=tdnn --augment=false --samples-per-epoch={frames} --max-epochs=2 "
    flags += "--criterion=train-loss --device=cpu data/train none exp/tri_ali exp/chain_tree"
    ours: list[float] = []
    theirs: dict[str, list[float]] = {name: [] for name in peers}
    for _ in range(bench.rounds):
        run(f"rm -rf run; {ASRTRAIN} train-chain {flags} run", folder, bench.cores, log="ours")
        ours.append(json.loads((folder / "run/status.json").read_text())["history"][-1]["speed"])
        for name, command in peers.items():
            seconds = run(command, folder, bench.cores, log="kaldi").seconds
            log = (folder / "kaldi.log").read_text()
            steps = re.findall(r"Overall average .* for 'output' is .* over (\d+) frames", log)
            compiling = max(map(float, re.findall(r"(\S+) seconds taken in nnet3 compil", log)))
            theirs[name].append(STRIDE * sum(map(int, steps)) / (seconds - compiling))

    mine = int(re.findall(r"([\d,]+) param", (folder / "ours.log").read_text())[0].replace(",", ""))
    other = int(re.findall(r"num-parameters: (\d+)", (folder / "info").read_text())[0])
    check = Check(abs(mine / other - 1) < 0.01, f"{mine:,} / {other:,} parameters")
    for name, speeds in theirs.items():
        ratio = median_ratio(ours, speeds)
        yield Row(
            f"Chain epoch, {frames:,} frames, {bench.all_cores_text}",
            f"{statistics.median(ours):,.0f} frames/s",
            f"{name}: {statistics.median(speeds):,.0f}",
            *(f"{ratio:.2f}", "2", ratio >= 2, "", check),
        )


def _prepare_kaldi(bench: Bench, folder: Path, frames: int) -> None:
    from asrtrain.features.feature_set import FeatureSet
    from asrtrain.hmm.alignment_dir import AlignmentDir
    from asrtrain.hmm.tree import Tree
    from asrtrain.tasks.chain.denominator import Denominator, PhoneLm
    from asrtrain.tasks.chain.numerators import PhoneAlignments
    from benchmarks.den_fst import write_den_fst

    data, tree = FeatureSet(folder / "data/train"), Tree.read(folder / "exp/chain_tree/tree")
    aligned = PhoneAlignments(AlignmentDir(folder / "exp/tri_ali"), data.frame_shift)
    keys = [key for key in data.keys if not aligned.fault(key, data.num_frames[key], STRIDE)]
    lm = PhoneLm(map(aligned.phones, keys))
    write_den_fst(Denominator.of(lm, tree), folder / "den.fst")
    (folder / "config").write_text(_nnet3_config(data.type.dim, tree.num_pdfs))
    loops = "".join(f"0 0 {n} {n}\n" for n in range(1, tree.num_pdfs + 1))
    (folder / "flat").write_text(f"{loops}0\n")
    count = len(keys) * frames // sum(data.num_frames.values())
    reach, sampling = STRIDE * sum(DILATIONS), f"--frame-subsampling-factor={STRIDE}"
    commands = f"""
        fstcompile flat flat.fst
        nnet3-init config - | nnet3-copy --learning-rate=0.0005 - 0.raw
        nnet3-info 0.raw >info
        gunzip -c exp/tri_ali/ali.*.gz |
          ali-to-phones --write-lengths exp/tri_ali/final.mdl ark:- ark:- |
          chain-get-supervision {sampling} exp/chain_tree/{{tree,final.mdl}} ark:- ark:supervision
        head -n {count} data/train/feats.scp >feats.scp
        apply-cmvn --utt2spk=ark:data/train/utt2spk scp:data/train/cmvn.scp scp:feats.scp ark:- |
          nnet3-chain-get-egs {sampling} --num-frames=192,150,120 --left-context={reach} \
            --right-context={reach + STRIDE - 1} flat.fst ark:- ark:supervision ark:- |
          nnet3-chain-merge-egs --minibatch-size=32,1:16 ark:- ark:- |
          nnet3-chain-copy-egs ark:- ark:egs.1 ark:egs.2
    """
    run(commands, folder, bench.cores)


def _nnet3_config(dim: int, pdfs: int) -> str:
    lines = [f"input-node name=input dim={dim}"]

    def add(name: str, kind: str, source: str) -> None:
        lines.append(f"component name={name} type={kind}")
        lines.append(f"component-node name={name} component={name} input={source}")

    def affine(inputs: int, outputs: int) -> str:
        return f"NaturalGradientAffineComponent input-dim={inputs} output-dim={outputs}"

    stacked = ",".join(f"Offset(input,{n})" for n in range(STRIDE))
    add("sum0", affine(STRIDE * dim, WIDTH), f"Append({stacked})")
    for n, dilation in enumerate(DILATIONS):
        offsets = f"time-offsets={-STRIDE * dilation},0,{STRIDE * dilation}"
        add(f"norm{n}", f"NormalizeComponent dim={WIDTH}", f"sum{n}")
        add(f"tdnn{n}", f"TdnnComponent input-dim={WIDTH} output-dim={WIDTH} {offsets}", f"norm{n}")
        add(f"relu{n}", f"RectifiedLinearComponent dim={WIDTH}", f"tdnn{n}")
        add(f"sum{n + 1}", f"NoOpComponent dim={WIDTH}", f"Sum(sum{n},relu{n})")
    add("norm", f"NormalizeComponent dim={WIDTH}", f"sum{len(DILATIONS)}")
    add("chain", affine(WIDTH, pdfs), "norm")
    add("xent", affine(WIDTH, pdfs), "norm")
    add("softmax", f"LogSoftmaxComponent dim={pdfs}", "xent")
    lines += ["output-node name=output input=chain", "output-node name=output-xent input=softmax"]
    return "\n".join([*lines, ""])


def _share_of_a_step(bench: Bench) -> Row:
    """The loss counts its numerators, both forward-backward passes and the regularisers."""
    import torch

    from asrtrain.tasks.chain.task import chain_task
    from asrtrain.tasks.options import ChainOptions
    from asrtrain.training.learner import Learner

    class Outputs(torch.nn.Module):
        def forward(self, inputs: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return outputs

    exp, options, cpu = bench.recipe / "exp", ChainOptions(), torch.device("cpu")
    task = chain_task(
        [bench.recipe / "data/train"], None, exp / "tri_ali", exp / "chain_tree", options
    )
    learner, loss, step = Learner(task, options.training, cpu, lambda: 0), [], []
    with closing(task.train.batches(1, 0, cpu)) as batches:
        for _ in range(STEPS):
            times = [time.perf_counter()]
            (batch,) = islice(batches, 1)
            times.append(time.perf_counter())
            learner.accumulate(batch)
            learner.update(0.001)
            step.append(time.perf_counter() - times[0])
            both = task.model(batch.inputs, batch.targets.lengths)
            outputs = tuple(each.detach().requires_grad_() for each in both)
            began = time.perf_counter()
            task.objective(Outputs(), batch).loss.backward()
            loss.append(time.perf_counter() - began + times[1] - times[0])
    share = median_ratio(loss, step)
    check = Check(True, f"{1000 * statistics.median(step):.0f} ms a step")
    work = "The default network: the loss's share of a step"
    return Row(work, f"{share:.0%}", "", "", "at most 40%", share <= 0.4, "", check)


def _decoding(bench: Bench, folder: Path) -> Row:
    def command(side: str, exp: str, graph: str) -> tuple[str, list[int]]:
        weights = f"--config {exp}/decode_cv/weights.conf"
        return f"{ASRTRAIN} decode --nj=1 {weights} {graph} {exp} data/cv {side}", bench.one_core

    sides = {
        "chain": command("chain", "exp/chain", "exp/chain/graph_cv"),
        "xent": command("xent", quoted(Path(bench.network)), "exp/tri/graph_cv"),
    }
    costs = bench.take_turns(folder, sides)
    run(f"for s in chain xent; do {ASRTRAIN} score data/cv/text $s/text; done >wer", folder, [0])
    ours, theirs = map(float, re.findall(r"%WER (\S+)", (folder / "wer").read_text()))
    work, check = "Decoding the held-out set, one core", Check(True, f"WER {ours} / {theirs}")
    return speed_up(work, costs["chain"], "cross-entropy", costs["xent"], 2, check)
