import numpy as np
import pytest

import asrtrain
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from tests.tasks.frame_corpus import make_frame_corpus


def text(array):
    return "[ " + "\n".join(" ".join(map(str, row)) for row in np.atleast_2d(array)) + " ]"


def write_nnet_dir(folder, activation="Sigmoid"):
    """A bottleneck network in Kaldi's text form, over 12 features with deltas, spliced 4 wide."""
    rng = np.random.default_rng(0)

    def affine(outputs, inputs):
        weight, bias = rng.normal(0, 0.5, (outputs, inputs)), rng.normal(size=outputs)
        return f"<AffineTransform> {outputs} {inputs} <MaxNorm> 0 {text(weight)} {text(bias)}"

    transform = [
        "<Splice> 96 24 [ -2 -1 0 1 ]",
        f"<AddShift> 96 96 <LearnRateCoef> 0 {text(rng.normal(size=96))}",
        f"<Rescale> 96 96 {text(rng.uniform(0.5, 1, 96))}",
    ]
    network = [
        *(affine(9, 96), f"<{activation}> 9 9"),
        f"<LinearTransform> 3 9 {text(rng.normal(size=(3, 9)))}",
        *(affine(6, 3), f"<{activation}> 6 6", affine(5, 6), "<Softmax> 5 5"),
    ]
    folder.mkdir()
    for name, components in [("final.feature_transform", transform), ("final.nnet", network)]:
        (folder / name).write_text("\n".join(["<Nnet>", *components, "</Nnet>\n"]))
    (folder / "ali_train_pdf.counts").write_text(" [ 10.5 0.5 300.5 42.5 7.5 ]\n")
    (folder / "cmvn_opts").write_text("--norm-means=true --norm-vars=true\n")
    (folder / "delta_opts").write_text("--delta-order=1\n")
    return folder


@pytest.mark.parametrize(
    ("activation", "flags"),
    [
        ("Sigmoid", {"no_softmax": "true"}),
        ("Tanh", {"no_softmax": "true", "prior_scale": 0.5, "prior_floor": 0.01}),
    ],
)
def test_an_imported_network_gives_what_nnet_forward_does(kaldi, tmp_path, activation, flags):
    corpus = make_frame_corpus(tmp_path)
    write_nnet_dir(tmp_path / "nnet", activation)
    kaldi(
        f"""compute-cmvn-stats --spk2utt='ark:echo s3 $(cut -d" " -f1 cv/utt2spk) |' \
            scp:cv/feats.scp ark:cmvn
        apply-cmvn --norm-vars --utt2spk=ark:cv/utt2spk ark:cmvn scp:cv/feats.scp ark:- |
        add-deltas --delta-order=1 ark:- ark:- | tee piped.ark |
        nnet-forward {" ".join(f"--{key}={value}" for key, value in flags.items())} \
            --feature-transform=nnet/final.feature_transform \
            --class-frame-counts=nnet/ali_train_pdf.counts nnet/final.nnet ark:- ark:kaldi.ark""",
        cwd=tmp_path,
    )
    expected = dict(read_table(f"ark:{tmp_path}/kaldi.ark", MATRIX))
    asrtrain.import_nnet1(tmp_path / "nnet", tmp_path / "exp")
    for data in (corpus.cv, f"ark:{tmp_path}/piped.ark"):
        asrtrain.forward(
            tmp_path / "exp", data, f"ark:{tmp_path}/ours.ark", cmvn_applied=True, **flags
        )
        ours = dict(read_table(f"ark:{tmp_path}/ours.ark", MATRIX))
        assert list(ours) == list(expected) and len(ours) == 6
        for key, matrix in ours.items():
            np.testing.assert_allclose(matrix, expected[key], atol=1e-3, rtol=1e-5)


def test_the_folder_is_read_as_kaldis_decode_script_reads_it(tmp_path):
    nnet, exp = write_nnet_dir(tmp_path / "nnet"), tmp_path / "exp"
    asrtrain.import_nnet1(nnet, exp)
    (nnet / "prior_counts").write_text(" [ 1 2 3 4 5 ]\n")
    (nnet / "delta_opts").unlink()
    (nnet / "delta_order").write_text("1\n")
    for name in "cmvn_opts", "online_cmvn_opts":
        (nnet / name).write_text("\n")
    asrtrain.import_nnet1(nnet, exp)
    (exp / "delta_opts").unlink()
    asrtrain.import_nnet1(nnet, exp)
    assert (exp / "ali_train_pdf.counts").read_text() == " [ 1 2 3 4 5 ]\n"
    assert (exp / "cmvn_opts").read_text() == "--norm-means=false --norm-vars=false\n"
    assert (exp / "delta_opts").read_text() == "--delta-order=1\n"

    (nnet / "online_cmvn_opts").write_text("--cmn-window=300\n")
    with pytest.raises(asrtrain.UserError, match="needs apply-cmvn-online"):
        asrtrain.import_nnet1(nnet, exp)


def test_a_rerun_restores_the_transition_model(tmp_path, shared, kaldi):
    nnet, exp = write_nnet_dir(tmp_path / "nnet"), tmp_path / "exp"
    ali = shared / "kaldi-an4/tri3_ali"
    asrtrain.import_nnet1(nnet, exp, ali=ali)
    (exp / "final.mdl").unlink()
    asrtrain.import_nnet1(nnet, exp, ali=ali)
    show = f"show-transitions {shared}/kaldi-an4/lang/phones.txt final.mdl"
    assert kaldi(show, cwd=exp) == kaldi(show, cwd=ali)


def test_an_unknown_component_is_named(tmp_path):
    with pytest.raises(asrtrain.UserError, match=r"final\.nnet has a <Dropout> component"):
        asrtrain.import_nnet1(write_nnet_dir(tmp_path / "nnet", "Dropout"), tmp_path / "exp")


def test_a_damaged_network_is_refused(tmp_path):
    network = write_nnet_dir(tmp_path / "nnet") / "final.nnet"
    words, rng = network.read_text().split(" "), np.random.default_rng(0)
    for cut in rng.integers(len(words), size=40):
        network.write_text(" ".join(words[:cut] + words[cut + 2 :]))
        with pytest.raises(asrtrain.UserError, match="nnet"):
            asrtrain.import_nnet1(tmp_path / "nnet", tmp_path / "exp")
