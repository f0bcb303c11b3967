"""Graphs that spell unseen words, against the rule that collapses a CTC path and worked cases."""

import itertools
import json

import numpy as np
import pytest

import asrtrain
from asrtrain.base.errors import UserError
from asrtrain.decoder.aligner import AlignmentOptions
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.decoder.viterbi import through_matrix
from asrtrain.lattice.weights import Weights
from asrtrain.model.ctc.tokens import Tokens, build_table
from asrtrain.model.model import Model
from asrtrain.model.word_search import WordSearch
from tests.lang.builders import write
from tests.search.test_ctc_graph import follow
from tests.search.test_graph_building import LEXICON, System

TEXT = "aa ab ba bb aab aba abb bab\na b\n"


def build(folder, units="letters", text=TEXT, lexicon=None, is_open=True):
    (folder / "model").mkdir(exist_ok=True)
    Tokens(build_table("ab"), units, 1).save(folder / "model")
    lexicon = lexicon and write(folder / "lexicon", lexicon)
    asrtrain.prepare_lang(write(folder / "text", text), folder / "lang", lexicon=lexicon)
    asrtrain.train_lm(folder / "text", folder / "arpa")
    paths = (folder / name for name in ("lang", "arpa", "model", "graph"))
    asrtrain.make_graph(*paths, open_vocabulary=is_open)
    return WordSearch(GraphDir(folder / "graph"), Model.load(folder / "model"), SearchOptions(), 1)


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    return build(tmp_path_factory.mktemp("letters"))


def test_every_path_of_letters_gives_the_words_that_it_collapses_to(letters):
    for middle in itertools.product("-ab", repeat=4):
        path = f"b{''.join(middle)}_a_"
        collapsed = "".join(token for token, _ in itertools.groupby(path)).replace("-", "")
        assert letters.words(follow(letters, path)) == collapsed.split("_")[:-1], path


def test_a_spelt_word_has_one_time_and_one_confidence(letters):
    timed = letters.times(follow(letters, "ab_-bbabab_-a_-"))
    assert [(each.word, each.start, each.duration) for each in timed] == [
        ("ab", 0, 2),
        ("babab", 4, 6),
        ("a", 12, 1),
    ]
    assert timed[1].confidence == pytest.approx(1, abs=1e-3)


def test_a_spelt_word_pays_the_word_penalty_once(letters):
    decoded, free, dear = follow(letters, "ab_-bbabab_-a_-"), Weights(10, 0), Weights(10, 7)
    assert decoded.best.cost(dear) - decoded.best.cost(free) == pytest.approx(3 * 7)
    lattice, path = decoded.lattice, decoded.lattice.best_path(dear)
    assert lattice.costs_to_end(dear)[0] == pytest.approx(decoded.best.cost(dear), abs=1e-3)
    assert lattice.arc_costs(dear)[path].sum() == pytest.approx(decoded.best.cost(dear), abs=1e-3)


def test_phones_are_spelt_as_the_lexicon_spells_them(tmp_path):
    words = ["ab", "ba", "aba", "bab", "abab", "abb", "baa", "a", "b"]
    spelt = {word: word.replace("a", "o").replace("b", "ph") for word in words}
    lexicon = "".join(f"{spelt[word]} {' '.join(word)}\n" for word in words)
    search = build(tmp_path, "phones", " ".join(spelt.values()), lexicon)
    assert search.words(follow(search, "babab_")) == ["phophoph"]


def test_the_flag_is_an_input_and_a_closed_graph_keeps_its_old_version(tmp_path):
    for is_open, version in [(False, 1), (True, 2), (False, 1)]:
        search = build(tmp_path, is_open=is_open)
        assert json.loads((tmp_path / "graph/graph.json").read_text())["version"] == version
        assert bool(follow(search, "babab_")) == is_open


def test_single_letters_teach_no_spelling(tmp_path):
    with pytest.raises(UserError, match="no words of several letters"):
        build(tmp_path, text="a b a\n")


def test_an_hmm_graph_spells_what_is_aligned(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.search.test_graph_building.LEXICON", f"{LEXICON}AOT a o t\n")
    system = System(tmp_path, text="AT TAT TO TOT AOT")
    asrtrain.train_lm(write(tmp_path / "lm.txt", "AT TO\nTOT TAT\n"), tmp_path / "arpa")
    paths = (tmp_path / name for name in ("lang", "arpa", "model", "graph"))
    asrtrain.make_graph(*paths, open_vocabulary=True)
    model = Model.load(tmp_path / "model")
    search = WordSearch(GraphDir(tmp_path / "graph"), model, SearchOptions(), 1)
    scores = np.random.default_rng(0).normal(0, 1, (40, model.units.num_outputs))
    aligner = model.units.aligner(system.lang, AlignmentOptions(), 0.01)
    said = [system.lang.words.id_of(word) for word in ("AT", "AOT")]
    truth = aligner.align(said, through_matrix(scores.astype(np.float32)), len(scores))
    pdfs = model.units.column_of_label[truth.labels]
    timed = search.times(search.decode(np.where(np.eye(scores.shape[1])[pdfs], 0, -1000)))
    assert [each.word for each in timed] == ["AT", "AOT"]
    assert [(each.start, each.duration) for each in timed] == truth.words
