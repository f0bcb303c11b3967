"""Kaldi's programs read what we write, and we read what they write."""

import numpy as np
import pytest

from asrtrain.steps.copy_feats import copy_feats
from asrtrain.tables.codecs import DOUBLE_MATRIX, INT_VECTOR, MATRIX, POSTERIOR, VECTOR
from asrtrain.tables.objects import reading_object
from asrtrain.tables.reading import read_table
from tests.tables.samples import SAMPLES, assert_same, write


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ours", "bt")
@pytest.mark.parametrize("theirs", "bt")
@pytest.mark.parametrize(
    ("codec", "program"),
    [
        (MATRIX, "copy-feats"),
        (DOUBLE_MATRIX, "copy-matrix"),
        (VECTOR, "copy-vector"),
        (INT_VECTOR, "copy-int-vector"),
        (POSTERIOR, "copy-post"),
    ],
)
def test_round_trip_through_kaldi(kaldi, codec, program, ours, theirs):
    write(f"ark,scp,{ours}:a.ark,a.scp", codec, SAMPLES[codec])
    kaldi(
        f"{program} ark:a.ark ark,{theirs}:b.ark; {program} scp:a.scp ark,scp,{theirs}:c.ark,c.scp"
    )
    for table in ("ark:b.ark", "scp:c.scp"):
        assert_same(dict(read_table(table, codec)), SAMPLES[codec], tolerance=1e-6)


@pytest.mark.parametrize("method", range(1, 8))
def test_compression_matches_kaldi(kaldi, method):
    random = np.random.default_rng(method)
    scale, centre = {4: (20000, 0), 6: (100, 128), 7: (0.4, 0.5)}.get(method, (3, 10))
    matrices = {f"r{n}": random.normal(centre, scale, (n, 6)) for n in (1, 2, 4, 5, 8, 9, 300)}
    matrices["constant"] = np.full((12, 3), -15.94)
    matrices["flat_columns"] = np.tile([0.0, 0.5, 1.0], (20, 1))
    write("ark:plain.ark", MATRIX, matrices)
    copy_feats("ark:plain.ark", "ark:ours.ark", compress=True, compression_method=method)
    kaldi(
        f"copy-feats --compress --compression-method={method} ark:plain.ark ark:theirs.ark && "
        "copy-feats ark:ours.ark ark:ours.expanded && copy-feats ark:theirs.ark ark:theirs.expanded"
    )
    for name in ("ours", "theirs"):
        expected = dict(read_table(f"ark:{name}.expanded", MATRIX))
        assert_same(dict(read_table(f"ark:{name}.ark", MATRIX)), expected, 2e-6 * scale)
    ours, theirs = np.fromfile("ours.ark", np.uint8), np.fromfile("theirs.ark", np.uint8)
    assert np.mean(ours != theirs) < 0.01  # a value may round the other way


def test_ranges_match_kaldi(kaldi, tmp_path):
    write("ark:plain.ark", MATRIX, {"m": np.arange(60.0).reshape(12, 5)})
    kaldi("copy-feats --compress ark:plain.ark ark:small.ark")
    ranges = ["[0:0]", "[2:11]", "[3:13]", "[1:4,2:4]", "[:,0:1]", "[0:11,:]", ""]
    places = [f"{name}.ark:2{span}" for span in ranges for name in ("plain", "small")]
    places.remove("small.ark:2[3:13]")
    (tmp_path / "a.scp").write_text("".join(f"k{n} {at}\n" for n, at in enumerate(places)))
    kaldi("copy-feats scp:a.scp ark:cut.ark")
    expected = dict(read_table("ark:cut.ark", MATRIX))
    assert_same(dict(read_table("scp:a.scp", MATRIX)), expected, 1e-5)


def test_kaldis_empty_compressed_matrix_does_not_spoil_the_next_key(kaldi):
    write("ark:a.ark", MATRIX, {"empty": np.zeros((0, 0)), "next": np.eye(2)})
    kaldi("copy-feats --compress ark:a.ark ark:b.ark")
    shapes = {key: matrix.shape for key, matrix in read_table("ark:b.ark", MATRIX)}
    assert shapes == {"empty": (0, 0), "next": (2, 2)}


def test_pdf_ids_become_posteriors_in_kaldi(kaldi):
    write("ark:pdfs.ark", INT_VECTOR, {"u": [3, 0]})
    assert kaldi("ali-to-post ark:pdfs.ark ark,t:-").strip() == "u [ 3 1 ] [ 0 1 ]"


@pytest.mark.parametrize("binary", ["true", "false"])
def test_lone_matrices(kaldi, tmp_path, binary):
    (tmp_path / "a.mat").write_text("[ 1 2\n 3 4 ]")
    copy_feats("a.mat", "b.mat", binary=binary)
    kaldi(f"copy-matrix --binary={binary} b.mat c.mat")
    with reading_object(tmp_path / "c.mat") as reader:
        assert reader.matrix().tolist() == [[1, 2], [3, 4]]
