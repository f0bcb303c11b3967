"""Data dirs whose features came from elsewhere."""

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.feature_set import FeatureSet
from asrtrain.tables.codecs import DOUBLE_MATRIX, MATRIX
from tests.tables.samples import write

MATRICES = {"b": np.float32([[5, 0]]), "a": np.float32([[1, 0], [3, 0]]), "c": np.float32([[7, 4]])}


def features_only(data, matrices=MATRICES, utt2spk="a x\nb x\nc y\n"):
    write(f"ark,scp:{data}/raw.ark,{data}/feats.scp", MATRIX, matrices)
    (data / "utt2spk").write_text(utt2spk)
    return FeatureSet(data)


def test_statistics_are_computed_where_there_are_none(tmp_path):
    features = features_only(tmp_path)
    assert (features.keys, features.type.dim, features.type.kind) == (["a", "b", "c"], 2, "unknown")
    assert (features.num_frames, features.frame_shift) == ({"a": 2, "b": 1, "c": 1}, 0.01)
    assert features.speaker_stats("b").matrix.tolist() == [[9, 0, 3], [35, 0, 0]]


def test_statistics_on_a_constant_column():
    stats = CmvnStats.of(MATRICES["a"])
    assert stats.apply(MATRICES["a"], norm_vars=True).tolist() == [[-1, 0], [1, 0]]


def test_kaldis_compressed_features_and_statistics(kaldi, tmp_path):
    features_only(tmp_path)
    kaldi(
        "copy-feats --compress ark:raw.ark ark,scp:$PWD/small.ark,feats.scp && echo x a c > groups "
        "&& compute-cmvn-stats --spk2utt=ark:groups scp:feats.scp ark,scp:$PWD/cmvn.ark,cmvn.scp",
        cwd=tmp_path,
    )
    features = FeatureSet(tmp_path)
    np.testing.assert_allclose(features.read("a"), MATRICES["a"], atol=1e-3)
    np.testing.assert_allclose(features.speaker_stats("b").matrix[0], [11, 4, 3], atol=1e-3)


def test_the_fingerprint_follows_content_and_speakers(tmp_path):
    first = features_only(tmp_path).fingerprints
    assert features_only(tmp_path / "elsewhere").fingerprints == first
    assert features_only(tmp_path, utt2spk="a x\nb y\nc y\n").fingerprints != first
    assert features_only(tmp_path, MATRICES | {"c": np.ones((1, 2))}).fingerprints != first


@pytest.mark.parametrize(
    ("matrix", "fault"), [(np.float32([[1, np.nan]]), "NaN"), (np.ones((1, 3)), "3 dimensions")]
)
def test_bad_features_are_named(tmp_path, matrix, fault):
    with pytest.raises(UserError, match=rf"raw\.ark:\d+, key c.*{fault}"):
        features_only(tmp_path, MATRICES | {"c": matrix}).read("c")


def test_an_empty_matrix_has_no_frames(tmp_path):
    features = features_only(tmp_path, MATRICES | {"a": np.zeros((0, 0))})
    assert (features.num_frames["a"], features.read("a").shape) == (0, (0, 2))


def test_bad_indexes_are_named(tmp_path):
    with pytest.raises(UserError, match="make-fbank"):
        FeatureSet(tmp_path)
    with pytest.raises(UserError, match="utt2spk lacks c"):
        features_only(tmp_path, utt2spk="a x\nb x\n")
    write(f"ark,scp:{tmp_path}/cmvn.ark,{tmp_path}/cmvn.scp", DOUBLE_MATRIX, {"x": np.ones((2, 9))})
    with pytest.raises(UserError, match="not CMVN statistics of 2-dimensional"):
        features_only(tmp_path).speaker_stats("a")
