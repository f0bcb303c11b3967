import heapq
import math
import random

import numpy as np
import pytest
import torch

import asrtrain
from asrtrain.graph.grammar_fst import build_grammar_fst
from asrtrain.lattice.codec import LATTICE
from asrtrain.lattice.lattice import Hypothesis
from asrtrain.lattice.weights import Weights
from asrtrain.lm.arpa import read_arpa
from asrtrain.model.recurrent_lm import NumpyLstm
from asrtrain.model.rescoring import Rescoring
from asrtrain.runtime.decode_dir import DecodeDir
from asrtrain.runtime.recurrent_costs import MatchedRnnlm, cost_in_graph
from asrtrain.runtime.rescorer import Rescorer, as_lattice
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.symbols import SymbolTable
from asrtrain.tables.writing import writing_archive
from asrtrain.tasks.rnnlm.word_lstm import Vocabulary, WordLstm
from tests.lang.builders import arpa_text, data_dir, random_ngrams, write
from tests.search.random_graphs import path_cost
from tests.search.test_graph_building import System

NGRAM = {"</s>": 0.2, "A": 0.4, "B": 0.1, "C": 0.225, "D": 0.075}
RNNLM = {"</s>": 0.2, "<unk>": 0.1, "A": 0.1, "B": 0.6}  # so C has 0.075, and D 0.025
WORDS = ["<eps>", "A", "B", "C", "D"]


def unigram_arpa(path, probabilities):
    return write(path, arpa_text({(w,): (math.log10(p), 0) for w, p in probabilities.items()}))


def hypothesis(text, other_costs, acoustic_cost):
    lm_cost = -sum(math.log(NGRAM[word]) for word in [*text.split(), "</s>"])
    return Hypothesis(tuple(map(WORDS.index, text.split())), lm_cost + other_costs, acoustic_cost)


def rescored(decode_dir, arpa, rnnlm, n, weight):
    decoded, rescoring = DecodeDir(decode_dir), Rescoring(n, Weights(), rnnlm, weight, None, 0)
    rescorer = Rescorer(rescoring, decoded.words, arpa, "cpu")
    lists = (rescorer.nbest(lattice, Weights(), rescoring) for _, lattice in decoded.lattices())
    return [each for nbest in lists for each in nbest.hypotheses]


@pytest.fixture
def inputs(tmp_path):
    """A decode dir, and two language models that both ignore the history."""
    lists = {
        "u1": [hypothesis("A", 1, 100), hypothesis("B", 1, 101), hypothesis("", 9, 120)],
        "u3": [hypothesis("C A", 2, 50), hypothesis("D B", 3, 50)],
    }
    decoded = tmp_path / "de côde"
    with writing_archive(decoded / "lat.1.gz", LATTICE) as archive:
        for key, hypotheses in lists.items():
            archive.write(key, as_lattice(hypotheses))
    SymbolTable.from_symbols(WORDS).write(decoded / "words.txt")
    write(decoded / "num_jobs", "1\n")
    write(decoded / "text", "u1 A\nu2\nu3 C A\n")
    model = WordLstm(Vocabulary(list(RNNLM)), layers=1, width=2)
    torch.nn.init.zeros_(model.embedding.weight)
    model.init_unigram_bias(100 * torch.tensor(list(RNNLM.values())))
    model.save(tmp_path / "rnnlm")
    return decoded, unigram_arpa(tmp_path / "lm.arpa", NGRAM), tmp_path / "rnnlm"


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_only_the_language_models_part_of_the_graph_cost_changes(inputs, case):
    decoded, arpa, rnnlm = inputs
    unigram_arpa(arpa, {case(word): p for word, p in NGRAM.items()})
    found = {
        each.words: (each.graph_cost, each.acoustic_cost)
        for each in rescored(decoded, arpa, rnnlm, 10, 0.5)
    }
    assert found == {
        (1,): pytest.approx((1 - math.log(0.25 * 0.2), 100)),
        (2,): pytest.approx((1 - math.log(0.35 * 0.2), 101)),
        (): pytest.approx((9 - math.log(0.2), 120)),
        (3, 1): pytest.approx((2 - math.log(0.15 * 0.25 * 0.2), 50)),
        (4, 2): pytest.approx((3 - math.log(0.05 * 0.35 * 0.2), 50)),
    }


@pytest.mark.parametrize(
    ("options", "first"),
    [({}, "B"), ({"rnnlm_weight": 0}, "A"), ({"n": 1}, "A"), ({"lm_weight": 2}, "A")],
)
def test_every_utterance_gets_a_line(inputs, tmp_path, options, first):
    asrtrain.rescore(*inputs, tmp_path / "out", **options)
    assert (tmp_path / "out/text").read_text() == f"u1 {first}\nu2\nu3 C A\n"


def test_tuning_and_its_conf(inputs, tmp_path, caplog):
    references = write(tmp_path / "ref", "u1 B\nu2 B NEW\nu3 C A\n")
    printed = asrtrain.rescore(*inputs, tmp_path / "cv", tune=references)
    first, second = np.array([[0.1, 0.1, 0.225, 0.4], [0.6, 0.6, 0.075, 0.1]])

    def perplexity(weight):
        return (np.prod((1 - weight) * first + weight * second) * 0.2**3) ** (-1 / 7)

    best = min(np.arange(101) / 100, key=perplexity)
    assert printed.splitlines() == [
        f"Perplexity: n-gram {perplexity(0):.2f}, recurrent {perplexity(1):.2f}, "
        f"interpolated {perplexity(best):.2f} (7 tokens, without 1 unknown word)",
        f"%WER 40.00 [ 2 / 5, 0 ins, 2 del, 0 sub ] --rnnlm-weight={best} "
        "--lm-weight=10 --word-penalty=0",
    ]
    caplog.set_level("INFO")
    assert asrtrain.rescore(*inputs, tmp_path / "cv", tune=references) == printed
    assert "up to date" in caplog.text
    asrtrain.rescore(*inputs, tmp_path / "test", config=tmp_path / "cv/weights.conf")
    assert (tmp_path / "test/text").read_text() == (tmp_path / "cv/text").read_text()


@pytest.mark.parametrize("own_words", ["A B", "A B C D", "A C MORE", "A B C D MORE"])
@pytest.mark.parametrize("more", [{}, {"<unk>": 0.01}])
def test_the_recurrent_model_sums_to_one_over_the_ngrams_words(tmp_path, own_words, more):
    ngram = read_arpa(unigram_arpa(tmp_path / "lm.arpa", NGRAM | more))
    names = ["</s>", "<unk>", *own_words.split()]
    model = WordLstm(Vocabulary(names), layers=1, width=8).eval()
    torch.nn.init.normal_(model.embedding.weight)
    endings = [[], *([word] for word in NGRAM | more if word != "</s>")]
    scores = MatchedRnnlm(model, names, ngram).log_probs([["D", "A", *each] for each in endings])
    assert sum(math.exp(each[2]) for each in scores) == pytest.approx(1, abs=1e-5)


def test_numpy_gives_the_recurrent_models_scores(tmp_path):
    ngram = read_arpa(unigram_arpa(tmp_path / "lm.arpa", NGRAM))
    model = WordLstm(Vocabulary(["</s>", "<unk>", "A", "C", "MORE"]), layers=2, width=8).eval()
    for tensor in model.parameters():
        torch.nn.init.normal_(tensor)
    model.save(tmp_path)
    sentences = [["A", "C", "B", "A"], [], ["C"]]
    expected, found = (
        MatchedRnnlm(each, each.words, ngram).log_probs(sentences)
        for each in (model, NumpyLstm(tmp_path))
    )
    assert [list(each) for each in found] == [pytest.approx(each, abs=1e-4) for each in expected]


def shortest_path(fst, labels):
    """The graphs' back-off arcs have the label 0 here, and no cycle is made of them alone."""
    sources, ends, queue = fst.sources(), [], [(0, int(fst.start), 0.0)]
    while queue:
        done, state, cost = heapq.heappop(queue)
        if done == len(labels):
            ends.append(cost + fst.finals[state])
        for arc in fst.arcs[sources == state]:
            if arc["ilabel"] in (0, *labels[done : done + 1]):
                step = done + bool(arc["ilabel"]), int(arc["nextstate"]), cost + arc["weight"]
                heapq.heappush(queue, step)
    return min(ends)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("pruned", [False, True])
def test_the_cost_taken_out_is_the_shortest_path_through_the_grammar(tmp_path, order, pruned):
    rng = random.Random(order)
    text = arpa_text(random_ngrams(rng, WORDS[1:], order, pruned))
    ngram = read_arpa(write(tmp_path / "lm.arpa", text))
    fst = build_grammar_fst(ngram, np.arange(len(ngram.vocabulary)) + 1, 0)
    for length in [0, 1, 2, 3, 4] * 4:
        words = rng.choices(WORDS[1:], k=length)
        expected = shortest_path(fst, [ngram.index[word] + 1 for word in words])
        assert cost_in_graph(ngram, words) == pytest.approx(expected, abs=1e-4)


def test_nothing_of_the_ngram_is_left_in_real_lattices(tmp_path):
    """The same sounds are decoded with two trigrams, which the recurrent model then replaces."""
    system, words = System(tmp_path), ["A", "AT", "TO", "TOT"]
    with writing_archive(tmp_path / "scores", MATRIX) as archive:
        scores = np.random.default_rng(0).normal(0, 3, (16, system.model.num_pdfs))
        archive.write("s-000", scores.astype(np.float32))
    WordLstm(Vocabulary(["</s>", "<unk>", *words]), layers=1, width=4).save(tmp_path / "rnnlm")
    folders = tmp_path / "graph", tmp_path / "model", data_dir(tmp_path / "data", "A TO")
    costs = []
    for seed in (1, 2):
        system.graph(random_ngrams(random.Random(seed), words, 3))
        search = {"log_likelihoods": f"ark:{tmp_path}/scores", "beam": 100, "lattice_beam": 30}
        asrtrain.decode(*folders, tmp_path / "decode", **search)
        best = rescored(tmp_path / "decode", tmp_path / "lm", tmp_path / "rnnlm", 40, 1)
        costs.append({each.words: path_cost(each, Weights()) for each in best})
    common = costs[0].keys() & costs[1].keys()
    assert len(common) >= 10
    assert [costs[0][k] for k in common] == pytest.approx([costs[1][k] for k in common], abs=2e-3)


def test_mistaken_arguments(inputs, tmp_path):
    decoded, arpa, rnnlm = inputs
    out, other = tmp_path / "out", write(tmp_path / "other", "x1 A\n")
    small = unigram_arpa(tmp_path / "small.arpa", {"</s>": 0.5, "A": 0.5})
    foreign = unigram_arpa(tmp_path / "foreign.arpa", {"</s>": 0.5, "Ж": 0.5})
    for arguments, options, message in [
        ((decoded, small, rnnlm, out), {}, "lacks words of the lattices"),
        ((decoded, foreign, rnnlm, out), {}, "none of the recurrent model's words"),
        ((decoded, arpa, decoded, out), {}, "has no model.safetensors"),
        ((*inputs, decoded), {}, "holds num_jobs|would be overwritten"),
        (
            (*inputs, tmp_path),
            {"tune": write(tmp_path / "text", "u1 A\n")},
            "holds num_jobs|would be overwritten",
        ),
        ((*inputs, out), {"tune": other}, "no words for any decoded utterance"),
    ]:
        with pytest.raises(asrtrain.UserError, match=message):
            asrtrain.rescore(*arguments, **options)


def test_it_warns_of_utterances_that_the_model_was_trained_on(inputs, tmp_path, caplog):
    write(inputs[2] / "trained_on.txt", "u3\nu9\n")
    asrtrain.rescore(*inputs, tmp_path / "out")
    assert "has: u3. If they are the same ones" in caplog.text
