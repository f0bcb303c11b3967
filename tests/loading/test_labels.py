import numpy as np
import pytest
from scipy.fft import dct

from asrtrain import UserError
from asrtrain.features.options import PipelineOptions
from asrtrain.loading.labels import Labels
from asrtrain.tables.codecs import INT_VECTOR, MATRIX, POSTERIOR, VECTOR, Posterior
from tests.tasks.frame_corpus import make_frame_corpus, open_examples, write_data_dir, write_table

RAW = PipelineOptions(cmvn="none")


def examples_of(corpus, streams=None):
    labels = Labels(corpus.ali, None, None)
    return open_examples(corpus.train, RAW, labels, streams)


def test_a_small_gap_is_trimmed_and_anything_else_is_named(tmp_path, caplog):
    corpus = make_frame_corpus(tmp_path)
    labels = dict(corpus.labels)
    labels["s0-000"] = labels["s0-000"][:-4]
    labels["s0-001"] = np.append(labels["s0-001"], [0, 0])
    labels["s0-002"] = labels["s0-002"][:-5]
    del labels["s0-003"]
    write_table(corpus.ali, INT_VECTOR, labels)
    examples = examples_of(corpus)
    assert set(examples.skipped) == {"s0-002", "s0-003"}
    assert "s0-002" in caplog.text and "s0-003 (no labels)" in caplog.text
    for number, key, cut in [(0, "s0-000", 4), (1, "s0-001", 0)]:
        inputs, targets, _ = examples.read(number)
        assert len(inputs) == len(targets.pdfs) == len(corpus.features[key]) - cut


def test_labels_of_other_data_are_an_error(tmp_path):
    corpus = make_frame_corpus(tmp_path)
    write_table(corpus.ali, INT_VECTOR, {key: each[::3] for key, each in corpus.labels.items()})
    with pytest.raises(UserError, match=r"18 of 18 utterances cannot be used: s0-000 \(\d+ frames"):
        examples_of(corpus)


@pytest.mark.parametrize("wrong", [-1, 7])
def test_a_label_out_of_range_is_named(tmp_path, wrong):
    write_table(f"ark:{tmp_path}/ali", INT_VECTOR, {"good": [0], "bad": [0, wrong]})
    with pytest.raises(UserError, match=f"bad has the id {wrong}"):
        Labels(f"ark:{tmp_path}/ali", None, num_pdfs=7)


@pytest.mark.parametrize("kind", ["ark", "ark,t"])
def test_posteriors_and_pdf_ids_are_told_apart_and_weighted(tmp_path, kind):
    soft = Posterior(np.array([0, 2, 2, 3]), np.array([4, 1, 2]), np.array([0.75, 0.25, 1]))
    write_table(f"{kind}:{tmp_path}/soft", POSTERIOR, {"a": soft})
    write_table(f"{kind}:{tmp_path}/hard", INT_VECTOR, {"b": np.full(5000, 4), "c": [3]})
    write_table(f"{kind}:{tmp_path}/weights", VECTOR, {"a": np.array([2, 1, 0.5]), "c": np.ones(1)})
    labels = Labels(f"ark:cat {tmp_path}/hard {tmp_path}/soft |", f"ark:{tmp_path}/weights", None)
    assert labels.num_pdfs == 5
    assert labels.read("a", 3).pdfs.tolist() == [[4, 1], [0, 0], [2, 0]]
    assert labels.read("a", 3).weights.tolist() == [[1.5, 0.5], [0, 0], [0.5, 0]]
    assert [each.tolist() for each in labels.read("c", 1)] == [[[3, 0]], [[1, 0]]]
    assert labels.lengths("b") == {"labels": 5000, "frame weights": None}


def test_damaged_labels_are_read_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    soft = Posterior(np.arange(5), np.arange(4), np.ones(4))
    write_table(f"ark:{tmp_path}/good", POSTERIOR, {"a": soft, "b": soft})
    good, refused = (tmp_path / "good").read_bytes(), 0
    for _ in range(200):
        damaged = bytearray(good[: rng.integers(1, len(good) + 1)])
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            Labels(f"ark:{tmp_path}/damaged", None, None)
        except UserError as error:
            refused += "damaged" in str(error)
    assert refused > 150


def test_streams_follow_the_features_by_speaker_or_by_frame(tmp_path):
    corpus = make_frame_corpus(tmp_path)
    write_table(f"ark:{tmp_path}/spk", VECTOR, {f"s{n}": np.array([n, -n]) for n in range(3)})
    pitch = {key: np.arange(len(each))[:, None] for key, each in corpus.labels.items()}
    write_table(f"ark:{tmp_path}/pitch", MATRIX, pitch)
    examples = examples_of(corpus, {"spk": f"ark:{tmp_path}/spk", "pitch": f"ark:{tmp_path}/pitch"})
    inputs = examples.read(examples.keys.index("s2-012")).inputs
    np.testing.assert_array_equal(inputs[:, :-3], corpus.features["s2-012"])
    assert inputs[:2, -3:].tolist() == [[2, -2, 0], [2, -2, 1]]

    write_table(f"ark:{tmp_path}/spk", VECTOR, {"s0": np.ones(2)})
    with pytest.raises(UserError, match="no entry for s1-006 or its speaker s1"):
        examples_of(corpus, {"spk": f"ark:{tmp_path}/spk"})


def test_filterbanks_are_told_from_cepstra_by_their_values(tmp_path):
    corpus = make_frame_corpus(tmp_path)
    cepstra = {key: dct(each, norm="ortho") for key, each in corpus.features.items()}
    for data, kind in [(corpus.train, "fbank"), (write_data_dir(tmp_path / "c", cepstra), "other")]:
        assert open_examples(data, PipelineOptions()).pipeline.options.feature_kind == kind
