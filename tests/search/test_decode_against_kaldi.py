import pytest

from asrtrain.steps.decode import decode

SCORES = """
compute-fbank-feats --num-mel-bins=40 --dither=0 scp:data/wav.scp ark:- |
  copy-feats --compress=true ark:- ark:feats &&
compute-cmvn-stats --spk2utt=ark:data/spk2utt ark:feats ark:cmvn &&
apply-cmvn --norm-vars=true --utt2spk=ark:data/utt2spk ark:cmvn ark:feats ark:- |
  nnet-forward --no-softmax=true --class-frame-counts=k/nnet1/ali_train_pdf.counts \
    --feature-transform=k/nnet1/final.feature_transform k/nnet1/final.nnet ark:- ark:scores
"""


def write_an4_test_dir(corpus, data):
    paths, speakers = {}, {}
    for path in sorted(corpus.glob("wav/an4test_clstk/*/*")):
        prompt, speaker, microphone = path.stem.split("-")
        paths[key := f"{speaker}-{prompt}-{microphone}"] = path
        speakers.setdefault(speaker, []).append(key)
    data.mkdir()
    (data / "wav.scp").write_text("".join(f"{key} {path}\n" for key, path in paths.items()))
    (data / "utt2spk").write_text("".join(f"{key} {key.split('-')[0]}\n" for key in paths))
    (data / "spk2utt").write_text("".join(f"{s} {' '.join(k)}\n" for s, k in speakers.items()))


def best_costs(kaldi, lattices, directory):
    kaldi(
        f"lattice-1best --acoustic-scale=0.1 '{lattices}' ark:- |"
        "nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:lm ark,t:ac",
        cwd=directory,
    )
    lm, ac = (dict(map(str.split, (directory / n).read_text().splitlines())) for n in ("lm", "ac"))
    return {key: float(lm[key]) + 0.1 * float(ac[key]) for key in lm}


@pytest.mark.slow
def test_best_path_costs_equal_latgen_faster_mapped_on_an4(shared, kaldi, tmp_path):
    system = tmp_path / "k"
    system.symlink_to(shared / "kaldi-an4")
    write_an4_test_dir(shared / "corpora/an4", tmp_path / "data")
    kaldi(SCORES, cwd=tmp_path)
    kaldi(
        "latgen-faster-mapped --beam=16 --lattice-beam=0.1 k/tri3_ali/final.mdl k/graph/HCLG.fst "
        "ark:scores ark:theirs",
        cwd=tmp_path,
    )
    inputs = system / "graph", system / "tri3_ali", tmp_path / "data"
    decode(*inputs, tmp_path / "out", beam=16, log_likelihoods=f"ark:{tmp_path}/scores")
    ours = best_costs(kaldi, "ark:gunzip -c out/lat.1.gz |", tmp_path)
    assert len(ours) == 130
    assert ours == pytest.approx(best_costs(kaldi, "ark:theirs", tmp_path), abs=5e-3)
