import itertools

import numpy as np
import pytest

from asrtrain.decoder import viterbi
from asrtrain.decoder.aligner import AlignmentError, AlignmentOptions, HmmAligner
from asrtrain.decoder.viterbi import best_path, through_matrix
from asrtrain.graph.training_graphs import StateGraph
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel, phone_segments, word_segments
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from tests.gmm import toy_speech


def random_graph(random, states, pdfs):
    first_arcs = np.cumsum([0, *random.integers(1, 4, states)], dtype=np.int32)
    arcs = first_arcs[-1]
    finals = np.where(random.random(states) < 0.4, random.random(states), np.inf)
    return StateGraph(
        first_arcs,
        random.integers(states, size=arcs, dtype=np.int32),
        random.integers(pdfs, size=arcs, dtype=np.int32),
        random.random(arcs, np.float32),
        finals.astype(np.float32),
    )


def every_path(graph, scores, state=0):
    if not len(scores):
        yield float(graph.final_costs[state]), []
        return
    for arc in range(graph.first_arcs[state], graph.first_arcs[state + 1]):
        cost = float(graph.costs[arc]) - 0.5 * float(scores[0, graph.pdfs[arc]])
        for rest, arcs in every_path(graph, scores[1:], graph.destinations[arc]):
            yield cost + rest, [arc, *arcs]


def test_viterbi_equals_brute_force():
    random, solved = np.random.default_rng(0), 0
    for _ in range(200):
        graph = random_graph(random, random.integers(1, 7), pdfs=4)
        scores = random.normal(size=(random.integers(1, 7), 4)).astype(np.float32)
        cost, arcs = min(every_path(graph, scores))
        path = best_path(graph, through_matrix(scores), len(scores), 0.5, beam=1e9)
        assert (path is None) == np.isinf(cost)
        if path:
            assert (path.cost, path.arcs.tolist()) == (pytest.approx(cost, abs=1e-6), arcs)
            solved += 1
    assert solved > 100


def test_dropping_dead_links_changes_no_path(monkeypatch):
    random = np.random.default_rng(1)
    graph = random_graph(random, 40, pdfs=9)
    scorer = through_matrix(random.normal(size=(3000, 9)))
    roomy = best_path(graph, scorer, 3000, 1.0, beam=1e9)
    monkeypatch.setattr(viterbi, "_SPARE_LINKS", 0)
    assert np.array_equal(best_path(graph, scorer, 3000, 1.0, beam=1e9).arcs, roomy.arcs)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    root = tmp_path_factory.mktemp("lang")
    data = toy_speech.write_data(root / "data", toy_speech.utterances(3))
    lang = LangDir.load(toy_speech.write_lang(data, root / "lang", extra="AB E D\n"))
    topology = Topology.read(lang.path / "topo")
    tree = Tree.monophone(lang.phone_sets, topology)
    return lang, tree, TransitionModel.from_tree(topology, tree)


def align(parts, words, scores, **options):
    aligner = HmmAligner(*parts, AlignmentOptions(**options))
    return aligner.align(words, through_matrix(scores), len(scores))


def scores_for(parts, phones):
    """Two frames for each state of each phone, which no other pdf fits."""
    lang, tree, transitions = parts
    ids = [lang.phones.id_of(phone) for phone in phones]
    pdfs = [tree.pdf([p], c) for p in ids for c in range(transitions.topology.num_pdf_classes(p))]
    return np.where(np.repeat(pdfs, 2)[:, None] == np.arange(tree.num_pdfs), 0.0, -100.0)


def test_every_pronunciation_and_pause_can_be_taken(parts):
    lang, _, transitions = parts
    pauses = [[], [lang.phones.symbol_of(lang.optional_silence)]]
    ways = itertools.product(pauses, [["A_B", "B_E"], ["E_B", "D_E"]], pauses, [["E_S"]], pauses)
    for way in ways:
        phones = list(itertools.chain(*way))
        found = align(parts, lang.word_ids(["AB", "E"]), scores_for(parts, phones))
        segments = phone_segments(transitions, found.labels)
        assert [lang.phones.symbol_of(phone) for phone, _, _ in segments] == phones
        start = 10 * len(way[0])
        assert found.words == [(start, 12), (start + 12 + 10 * len(way[2]), 6)]
        assert word_segments(transitions, found.labels, lang.word_boundary) == found.words


def test_a_failure_is_tried_again_with_the_wider_beam(parts):
    words, scores = parts[0].word_ids(["E", "BAD"]), scores_for(parts, ["E_S"] * 4)
    with pytest.raises(AlignmentError, match="beam of 2 "):
        align(parts, words, scores, beam=1, retry_beam=2)
    found = align(parts, words, scores, beam=1, retry_beam=500)
    assert len(found.words) == 2
