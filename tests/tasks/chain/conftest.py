from types import SimpleNamespace

import pytest

import asrtrain
from tests.gmm import toy_speech


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Toy speech, its alignments, a chain model and its graph."""
    root = tmp_path_factory.mktemp("chain")
    held_out = toy_speech.utterances(12, seed=1)
    train = toy_speech.write_data(root / "train", toy_speech.utterances(80))
    cv = toy_speech.write_data(root / "cv", held_out)
    lang = toy_speech.write_lang(train, root / "lang")
    asrtrain.train_mono(train, lang, root / "mono", num_passes=8, nj=1)
    asrtrain.align(lang, root / "mono", [train, cv], root / "ali", nj=1)
    asrtrain.build_chain_tree(train, lang, root / "ali", root / "tree", num_leaves=40)
    options = {"network": "tdnn", "layers": 2, "width": 32, "device": "cpu", "precision": "float32"}
    options |= {"warmup_steps": 5, "learning_rate": 0.02, "minibatch_size": 600, "threads": 1}
    inputs = [train], cv, root / "ali", root / "tree"
    result = asrtrain.train_chain(*inputs, root / "exp", max_epochs=5, **options)
    asrtrain.train_lm([train], root / "arpa")
    asrtrain.make_graph(lang, root / "arpa", root / "exp", root / "graph")
    paths = {path.name: path for path in root.iterdir()}
    return SimpleNamespace(
        **paths, held_out=held_out, inputs=inputs, options=options, result=result
    )
