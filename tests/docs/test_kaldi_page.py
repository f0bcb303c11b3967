"""asrtrain among the files of a real Kaldi recipe."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import asrtrain
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from tests.conftest import ROOT

OURS = f"export PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recipe(kaldi, shared, tmp_path_factory):
    """AN4 as Kaldi's recipe leaves it."""
    folder, files = tmp_path_factory.mktemp("recipe"), shared / "kaldi-an4"
    script = [ROOT / "benchmarks/kaldi_recipe.sh", shared / "corpora/an4", files, folder / "data"]
    kaldi(OURS + shlex.join(map(str, script)))
    (folder / "exp/tri3").mkdir(parents=True)
    for link, name in [("tri3_ali", "tri3_ali"), ("tri3/graph", "graph"), ("nnet1", "nnet1")]:
        (folder / "exp" / link).symlink_to(files / name)
    return folder


def test_the_imported_nnet1_is_kaldis(kaldi, recipe):
    exp = recipe / "exp"
    asrtrain.import_nnet1(exp / "nnet1", exp / "imported", ali=exp / "tri3_ali")
    held_out = asrtrain.evaluate(exp / "imported", recipe / "data/cv", exp / "tri3_ali")
    assert held_out.loss == pytest.approx(1.641, abs=0.002)
    assert held_out.accuracy == pytest.approx(0.527, abs=0.001)

    kaldi(
        """apply-cmvn --norm-vars --utt2spk=ark:data/test/utt2spk scp:data/test/cmvn.scp \
            scp:data/test/feats.scp ark:- |
        nnet-forward --no-softmax --feature-transform=exp/nnet1/final.feature_transform \
            --class-frame-counts=exp/nnet1/ali_train_pdf.counts exp/nnet1/final.nnet \
            ark:- ark:kaldi.ark""",
        cwd=recipe,
    )
    ours, theirs = f"ark:{recipe}/ours.ark", f"ark:{recipe}/kaldi.ark"
    asrtrain.forward(exp / "imported", recipe / "data/test", ours, no_softmax=True)
    pairs = zip(read_table(ours, MATRIX), read_table(theirs, MATRIX), strict=True)
    gaps = [np.abs(mine - kaldis).max() for (_, mine), (_, kaldis) in pairs]
    assert len(gaps) == 130 and max(gaps) < 1e-3


def test_the_worked_example(kaldi, recipe):
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/kaldi.md").read_text(), re.DOTALL)
    brief = (
        "train-dnn --network tdnn --layers 2 --width 128 --augment false --average-decay none "
        "--max-epochs 2 --warmup-steps 20"
    )
    # Kaldi takes minutes to determinise the lattices of so weak a model.
    script = "".join(blocks).replace(
        "--allow-partial", "--beam=12 --lattice-beam=1 --allow-partial"
    )
    kaldi(f"set -e\n{OURS}" + script.replace("train-dnn", brief), cwd=recipe)
    words = dict(line.split()[::-1] for line in (recipe / "exp/tri3/graph/words.txt").open())
    by_kaldi = [line.split() for line in (recipe / "exp/dnn/words.int").read_text().splitlines()]
    lines = (" ".join([key, *map(words.get, ids)]) + "\n" for key, *ids in by_kaldi)
    (recipe / "by_kaldi").write_text("".join(lines))
    for text in ("by_kaldi", "exp/dnn/decode_test/text"):
        wer = kaldi(f"compute-wer --text ark:data/test/text ark:{text}", cwd=recipe)
        assert float(wer.split()[1]) < 40
