"""The tree, the graphs, the objective and the search, each beside Kaldi's own program."""

import math
import re

import numpy as np
import pytest
import torch

import asrtrain
from asrtrain.graph.fst_arrays import read_fst
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.tables.codecs import MATRIX
from asrtrain.tasks.chain.denominator import Denominator, PhoneLm
from asrtrain.tasks.chain.loss import LfMmi
from asrtrain.tasks.chain.numerators import IMPOSSIBLE, NumeratorBuilder, PhoneAlignments, Window
from asrtrain.tasks.options import LfMmiOptions
from benchmarks.den_fst import write_den_fst
from tests.tables.samples import write as write_table


@pytest.fixture(scope="module")
def parts(toy):
    alignments, tree = PhoneAlignments(AlignmentDir(toy.ali), 0.01), Tree.read(toy.tree / "tree")
    sentences = [alignments.phones(key) for key, _ in AlignmentDir(toy.ali).transition_ids()]
    lm = PhoneLm(sentences)
    return alignments, tree, sentences, lm, Denominator.of(lm, tree)


def phones_command(toy, flags=""):
    return f"gunzip -c {toy.ali}/ali.*.gz | ali-to-phones {flags} {toy.ali}/final.mdl ark:- ark:-"


def test_kaldi_makes_the_same_transition_model_from_the_tree(toy, kaldi, tmp_path):
    kaldi(
        f"copy-transition-model --binary=false {toy.tree}/final.mdl - | "
        "sed -n '/<Topology>/,/<.Topology>/p' >topo && "
        f"gmm-init-model-flat --dim=1 {toy.tree}/tree topo flat.mdl",
        cwd=tmp_path,
    )
    ours, theirs = map(TransitionModel.read, (toy.tree / "final.mdl", tmp_path / "flat.mdl"))
    assert ours.tied_states == theirs.tied_states
    assert len({state.forward_pdf for state in ours.tied_states}) > 11, "it has context"


def path_cost(path, labels):
    """In the log semiring, of an acceptor without epsilons."""
    fst = read_fst(path)
    costs = {fst.start: 0.0}
    for label in labels:
        reached = {}
        for state, cost in costs.items():
            arcs = fst.arcs[fst.offsets[state] : fst.offsets[state + 1]]
            for arc in arcs[arcs["ilabel"] == label]:
                before = reached.get(arc["nextstate"], math.inf)
                reached[arc["nextstate"]] = -np.logaddexp(-before, -cost - arc["weight"])
        costs = reached
    return -np.logaddexp.reduce([-cost - fst.finals[state] for state, cost in costs.items()])


def test_the_denominator_weighs_paths_as_chain_make_den_fst_does(toy, parts, kaldi, tmp_path):
    _, tree, sentences, _, graph = parts
    kaldi(
        f"{phones_command(toy)} | "
        "chain-est-phone-lm --ngram-order=2 --no-prune-ngram-order=2 ark:- lm.fst && "
        f"chain-make-den-fst {toy.tree}/tree {toy.tree}/final.mdl lm.fst kaldi.fst norm.fst",
        cwd=tmp_path,
    )
    write_den_fst(graph, tmp_path / "ours.fst")
    rng = np.random.default_rng(0)
    for phones in sentences[:20]:
        labels = [
            1 + tree.pdf(window, min(step, 1))
            for window in zip([0, *phones], phones, strict=False)
            for step in range(rng.integers(1, 4))
        ]
        ours, theirs = (path_cost(tmp_path / name, labels) for name in ("ours.fst", "kaldi.fst"))
        assert 0 < ours < 100
        # Kaldi rounds each weight to a hundredth as it minimises.
        assert ours == pytest.approx(theirs, abs=0.005 * len(labels))


def test_the_objective_and_its_gradient_equal_nnet3_chain_trains(toy, parts, kaldi, tmp_path):
    """With a one-hot input for each frame, a linear layer's update is the gradient itself."""
    alignments, tree, _, lm, graph = parts
    key, frames = next((k, len(x)) for k, (_, x, _) in toy.held_out.items() if len(x) % 3 == 0)
    outputs = np.random.default_rng(0).normal(0, 2, (frames, tree.num_pdfs)).astype(np.float32)
    write_den_fst(graph, tmp_path / "den.fst")
    write_table(f"ark:{tmp_path}/feats", MATRIX, {key: np.eye(frames, dtype=np.float32)})
    rows = "\n".join(" ".join(map(str, [*row, 0])) for row in outputs.T)
    (tmp_path / "weights").write_text(f"[\n{rows} ]\n")
    (tmp_path / "config").write_text(
        f"input-node name=input dim={frames}\n"
        "component name=a type=AffineComponent matrix=weights\n"
        "component-node name=a component=a input=input\n"
        "output-node name=output input=a\n"
    )
    loops = "".join(f"0 0 {n} {n}\n" for n in range(1, tree.num_pdfs + 1))
    (tmp_path / "flat").write_text(f"{loops}0\n")
    printed = kaldi(
        "fstcompile flat flat.fst && "
        f"{phones_command(toy, '--write-lengths')} | chain-get-supervision "
        f"--frame-subsampling-factor=3 {toy.tree}/tree {toy.tree}/final.mdl ark:- ark:all && "
        f"nnet3-chain-get-egs --frame-subsampling-factor=3 --num-frames={frames} --compress=false "
        "flat.fst ark:feats ark:all ark:- | "
        "nnet3-chain-merge-egs --minibatch-size=1 ark:- ark:egs && "
        "nnet3-init config - | nnet3-copy --learning-rate=1 - 0.raw "
        "&& nnet3-chain-train --use-gpu=no --leaky-hmm-coefficient=0.1 --max-param-change=0 "
        "--binary=false 0.raw den.fst ark:egs 1.raw 2>&1",
        cwd=tmp_path,
    )
    objective = float(re.search(r"Overall average objective function .* is (\S+)", printed)[1])
    updated = re.search(r"<LinearParams> +\[(.*?)\]", (tmp_path / "1.raw").read_text(), re.DOTALL)[
        1
    ]
    gradient = (np.array(updated.split(), float).reshape(-1, frames).T - outputs)[::3]

    # With a flat normalisation FST, Kaldi's numerator has no weights. Ours gets one half a step.
    halves = np.full(tree.num_pdfs, math.log(0.5))
    builder = NumeratorBuilder(alignments, tree, lm, halves, stride=3, tolerance=5)
    numerators = builder.build([Window(key, 0, frames, frames)])
    numerators.entry_log_probs[:] = math.log(0.5)
    assert (numerators.first_loop_log_probs == IMPOSSIBLE).all()
    scores, steps = torch.from_numpy(outputs[None, ::3]), torch.tensor([frames // 3])
    log_ratio, wanted, expected = LfMmi(graph, 3, LfMmiOptions()).in_kernels(
        numerators, scores, steps
    )
    assert float(log_ratio / steps) + math.log(2) == pytest.approx(objective, abs=1e-4)
    np.testing.assert_allclose((wanted - expected)[0], gradient, atol=1e-4)


def test_latgen_faster_mapped_finds_the_same_words(toy, kaldi, tmp_path):
    asrtrain.forward(toy.exp, str(toy.cv), f"ark:{tmp_path}/scores")
    # A weight this high gives errors, which both searches must share.
    asrtrain.decode(toy.graph, toy.exp, toy.cv, tmp_path / "ours", lm_weight=40)
    printed = kaldi(
        f"latgen-faster-mapped --acoustic-scale=0.125 --lattice-beam=0.1 {toy.exp}/final.mdl "
        f"{toy.graph}/HCLG.fst ark:{tmp_path}/scores ark:/dev/null ark,t:-"
    )
    words = (toy.graph / "words.txt").read_text().split()[::2]
    theirs = [
        [key, *(words[int(n)] for n in ids)] for key, *ids in map(str.split, printed.splitlines())
    ]
    ours = list(map(str.split, (tmp_path / "ours/text").read_text().splitlines()))
    assert ours == theirs
    assert sum(map(len, ours)) > 2 * len(ours)
