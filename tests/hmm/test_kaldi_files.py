import shutil

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel, phone_segments
from asrtrain.hmm.tree import Split, Table, Tree
from asrtrain.steps.ali_to_pdf import ali_to_pdf

PLAIN = """<Topology> <TopologyEntry> <ForPhones> 1 2 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.75 <Transition> 1 0.25 </State>
<State> 1 <PdfClass> 1 <Transition> 1 0.5 <Transition> 2 0.5 </State>
<State> 2 </State> </TopologyEntry> </Topology>
"""
CHAIN = """<Topology> <TopologyEntry> <ForPhones> 1 2 3 </ForPhones>
<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 </State> </TopologyEntry> </Topology>
"""
TREE = Tree(3, 1, Table(1, (None, Table(-1, (0, 1)), Split(0, frozenset({1}), 2, 3))))


@pytest.fixture
def model(tmp_path):
    (tmp_path / "topo").write_text(PLAIN)
    return TransitionModel.from_tree(Topology.read(tmp_path / "topo"), TREE)


def test_a_hand_worked_model(model):
    assert model.pdf_of[1:].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3]
    assert list(model.transition_ids(2, 1, 3)) == [11, 12]
    exits_first, exits_last = [2, 1, 4, 3, 3, 6, 10], [1, 2, 3, 3, 4, 6, 10]
    assert phone_segments(model, exits_first) == [(1, 0, 5), (2, 5, 2)]
    assert phone_segments(model, exits_last) == [(1, 0, 5), (2, 5, 2)]
    assert phone_segments(model, []) == []
    trained = model.reestimated(np.bincount([1] * 9 + [2, 3], minlength=13))
    np.testing.assert_allclose(np.exp(trained.log_probs[1:5]), [0.9, 0.1, 0.5, 0.5], 1e-5)


def test_damaged_files_are_read_or_refused(model, tmp_path):
    model.write(tmp_path / "final.mdl")
    TREE.write(tmp_path / "tree")
    assert Tree.read(tmp_path / "tree") == TREE
    random = np.random.default_rng(0)
    for name, kind in (("final.mdl", TransitionModel), ("tree", Tree), ("topo", Topology)):
        whole, refused = (tmp_path / name).read_bytes(), 0
        for trial in range(300):
            damaged = bytearray(whole)
            damaged[random.integers(len(whole))] = random.integers(256)
            (tmp_path / "bad").write_bytes(damaged[: None if trial % 3 else trial % len(whole)])
            try:
                kind.read(tmp_path / "bad")
            except UserError as error:
                assert "bad" in str(error)
                refused += 1
        assert refused > 150


def test_chain_models_and_text_alignments(tmp_path, kaldi):
    (tmp_path / "topo").write_text(CHAIN)
    (tmp_path / "num_jobs").write_text("1\n")
    theirs = kaldi(
        "gmm-init-mono topo 2 final.mdl tree && echo 'a 2 1 1 6 4 3' | gzip > ali.1.gz && "
        "copy-transition-model --binary=true final.mdl alone && "
        "copy-transition-model --binary=false final.mdl text && "
        "ali-to-pdf final.mdl 'ark:zcat ali.1.gz|' ark,t:-",
        cwd=tmp_path,
    )
    ((key, pdfs),) = AlignmentDir(tmp_path).pdfs()
    assert [key, *map(str, pdfs)] == theirs.split()
    for name in ("final.mdl", "text"):
        model = TransitionModel.read(tmp_path / name)
        assert model.tied_states == TransitionModel.read(tmp_path / "alone").tied_states
    TransitionModel.read(tmp_path / "final.mdl").write(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "alone").read_bytes()


def test_pdfs_equal_kaldis_on_a_real_system(shared, tmp_path, kaldi):
    ali = shared / "kaldi-an4/tri3_ali"
    ali_to_pdf(ali, f"ark:{tmp_path}/ours")
    kaldi(f"zcat ali.1.gz ali.2.gz | ali-to-pdf final.mdl ark:- ark:{tmp_path}/theirs", cwd=ali)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
    assert sum(1 for _ in AlignmentDir(ali).pdfs()) == 948


def test_a_real_tree_gives_its_models_states(shared, tmp_path):
    ali = shared / "kaldi-an4/tri3_ali"
    tree, model = Tree.read(ali / "tree"), TransitionModel.read(ali / "final.mdl")
    assert Topology.read(shared / "kaldi-an4/lang/topo") == model.topology
    assert TransitionModel.from_tree(model.topology, tree).tied_states == model.tied_states
    tree.write(tmp_path / "tree")
    assert (tmp_path / "tree").read_bytes() == (ali / "tree").read_bytes()


def test_an_incomplete_or_mismatched_dir_is_refused(shared, model, tmp_path):
    ali = shared / "kaldi-an4/tri3_ali"
    for name, fault in (("num_jobs", "lacks num_jobs"), ("ali.1.gz", "1.gz"), ("ali.2.gz", "2.gz")):
        with pytest.raises(UserError, match=fault):
            AlignmentDir(tmp_path)
        shutil.copyfile(ali / name, tmp_path / name)
    model.write(tmp_path / "final.mdl")
    with pytest.raises(UserError, match="run from 1 to 12"):
        list(AlignmentDir(tmp_path).pdfs())
