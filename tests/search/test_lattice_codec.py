import gzip

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.lattice.codec import LATTICE
from asrtrain.lattice.lattice import Hypothesis
from asrtrain.lattice.nbest import best_hypotheses
from asrtrain.lattice.weights import Weights
from asrtrain.runtime.decode_dir import DecodeDir
from asrtrain.tables.reading import read_archive
from asrtrain.tables.writing import writing_archive
from tests.search.random_graphs import decoder_for, random_scores, word_loop


@pytest.fixture
def decoded(tmp_path):
    scores = random_scores(np.random.default_rng(0), 12)
    result = decoder_for(word_loop(4), lattice_beam=1.5).decode(scores)
    with writing_archive(tmp_path / "lat.gz", LATTICE) as archive:
        archive.write("u", result.lattice)
    return result


def test_round_trip(decoded, tmp_path):
    ((key, lattice),) = read_archive(tmp_path / "lat.gz", LATTICE)
    assert (key, lattice.arcs.tolist()) == ("u", decoded.lattice.arcs.tolist())
    assert list(map(list, lattice.labels)) == list(map(list, decoded.lattice.labels))


def test_kaldi_finds_the_same_best_paths(decoded, kaldi, tmp_path):
    lattices = "--acoustic-scale=0.1 'ark:gunzip -c lat.gz |'"
    kaldi(f"lattice-best-path {lattices} ark,t:words ark,t:ali", cwd=tmp_path)
    assert (tmp_path / "words").read_text().split()[1:] == list(map(str, decoded.best.words))
    assert (tmp_path / "ali").read_text().split()[1:] == list(map(str, decoded.alignment))
    command = f"lattice-to-nbest --n=5 {lattices} ark:- | nbest-to-linear ark:- ark:ali ark,t:-"
    theirs = [tuple(map(int, line.split()[1:])) for line in kaldi(command, tmp_path).splitlines()]
    assert theirs == [each.words for each in best_hypotheses(decoded.lattice, 5, Weights())]


def test_reads_an_unsorted_ambiguous_lattice_with_a_dead_end(kaldi, tmp_path):
    lines = ["u", "0 3 7 1,10,4_4", "0 3 7 0,30,5_5", "0 2 9 0,0,", "3 1 0 0,0,", "3 1 8 5,0,"]
    (tmp_path / "text").write_text("\n".join([*lines, "1 0.5,0,6", "", ""]))
    kaldi("lattice-copy ark:text ark:lat", cwd=tmp_path)
    ((_, lattice),) = read_archive(tmp_path / "lat", LATTICE)
    found = best_hypotheses(lattice, 9, Weights())
    assert found == [Hypothesis((7,), 1.5, 10), Hypothesis((7, 8), 6.5, 10)]
    assert lattice.alignment(lattice.best_path(Weights())).tolist() == [4, 4, 6]
    with pytest.raises(UserError, match=r"key u.*lattice-copy"):
        list(read_archive(tmp_path / "text", LATTICE))


def test_an_empty_lattice_of_kaldis_is_an_utterance_without_words(kaldi, tmp_path, caplog):
    (tmp_path / "both").write_text("a\n\nb\n0 1 1 0,0,4\n1 0,0,\n\n")
    kaldi("lattice-copy ark:both ark:- | gzip >lat.1.gz", cwd=tmp_path)
    (tmp_path / "num_jobs").write_text("1\n")
    (tmp_path / "words.txt").write_text("<eps> 0\nyes 1\n")
    decoded = DecodeDir(tmp_path)
    found = decoded.write_best_words(decoded.lattices(), Weights(), tmp_path / "best")
    assert found == {"a": [], "b": ["yes"]}
    assert "lattice of a" in caplog.text


def test_a_damaged_lattice_is_refused_or_has_a_best_path(decoded, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "lat"
    whole = gzip.decompress((tmp_path / "lat.gz").read_bytes())
    for length in rng.integers(1, len(whole), 100):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match="lat"):
            list(read_archive(path, LATTICE))
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            ((_, lattice),) = read_archive(path, LATTICE)
        except UserError:
            continue
        assert lattice.arcs["target"][lattice.best_path(Weights())[-1]] == lattice.num_states - 1
