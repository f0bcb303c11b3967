import itertools
import math
import random

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.graph.building import TIE_PENALTY
from asrtrain.graph.fst_arrays import read_fst
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import PDF_CLASS, Split, Table, Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.steps.make_graph import make_graph
from asrtrain.steps.prepare_lang import prepare_lang
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.writing import writing_archive
from tests.lang.builders import arpa_text, random_ngrams, write

LEXICON = "A 1.0 a\nA 0.5 o\nAT a t\nTAT t a t\nTO t o\nTOO t o\nTOT t o t\nTOT 0.25 t a t\nO o\n"
WORDS = ["A", "AT", "TAT", "TO", "TOO", "TOT", "O", "[noise]"]


def random_tree(rng, lang, topology, width, centre):
    leaves = itertools.count()

    def grow(depth):
        if depth == 0 or rng.random() < 0.2:
            return next(leaves)
        phones = frozenset(rng.sample([0, *topology.phones], len(topology.phones) // 2))
        return Split(rng.randrange(width), phones, grow(depth - 1), grow(depth - 1))

    roots = [None] * (max(topology.phones) + 1)
    for phones in lang.phone_sets:
        classes = range(topology.num_pdf_classes(phones[0]))
        root = Table(PDF_CLASS, tuple(grow(2) for _ in classes))
        for phone in phones:
            roots[phone] = root
    return Tree(width, centre, Table(centre, tuple(roots)))


class System:
    """A lang dir and a model with a random tree and random transition probabilities."""

    def __init__(self, path, seed=0, context=(3, 1), text="A TO [noise]"):
        self.path, self.rng = path, random.Random(seed)
        lexicon = write(path / "lexicon", LEXICON)
        prepare_lang(write(path / "corpus", text), path / "lang", lexicon=lexicon)
        self.lang = LangDir.load(path / "lang")
        topology = Topology.read(path / "lang/topo")
        self.tree = random_tree(self.rng, self.lang, topology, *context)
        flat = TransitionModel.from_tree(topology, self.tree)
        self.model = flat.reestimated(np.random.default_rng(seed).uniform(5, 50, len(flat.pdf_of)))
        self.tree.write(path / "model/tree")
        self.model.write(path / "model/final.mdl")

    def graph(self, ngrams):
        arpa = write(self.path / "lm", arpa_text(ngrams))
        make_graph(self.path / "lang", arpa, self.path / "model", self.path / "graph")
        return read_fst(self.path / "graph/HCLG.fst")

    def say(self, words):
        """Random transition ids for these words, and their cost apart from the LM's."""
        phones, cost = self.pause(), (len(words) + 1) * math.log(2)
        for word in self.lang.word_ids(words):
            probability, spoken = self.rng.choice(self.lang.pronunciations[word])
            phones += [*spoken, *self.pause()]
            cost -= math.log(probability)
        padded = [0] * self.tree.central_position + phones + [0] * self.tree.context_width
        windows = [padded[i : i + self.tree.context_width] for i in range(len(phones))]
        visits = [visit for window in windows for visit in self.walk(window)]
        return [i for ids, _ in visits for i in ids], cost + sum(more for _, more in visits)

    def pause(self):
        return [self.lang.optional_silence] * self.rng.randrange(2)

    def walk(self, window):
        phone, state = window[self.tree.central_position], 0
        hmm = self.model.topology.hmms[phone]
        while hmm[state].arcs:
            ids = self.model.transition_ids(phone, state, self.tree.pdf(window, state))
            steps = {arc.destination: i for arc, i in zip(hmm[state].arcs, ids, strict=True)}
            loop, repeats = steps.pop(state), self.rng.randrange(3)
            state = self.rng.choice(sorted(steps))
            stay, go = np.exp(self.model.log_probs[[loop, steps[state]]].astype(float))
            cost = -math.log(go / (1 - stay)) - 0.1 * math.log(stay**repeats * (1 - stay))
            yield [steps[state]] + [loop] * repeats, cost


def readings(fst, ids):
    """The least cost of each word sequence that the graph gives for these transition ids."""
    costs, pending, seen = {}, [(fst.start, 0, (), 0.0)], {}
    while pending:
        state, frame, words, cost = pending.pop()
        if cost >= seen.get((state, frame, words), math.inf):
            continue
        seen[state, frame, words] = cost
        if frame == len(ids) and np.isfinite(fst.finals[state]):
            costs[words] = min(costs.get(words, math.inf), cost + float(fst.finals[state]))
        for label, word, weight, to in fst.arcs[
            fst.offsets[state] : fst.offsets[state + 1]
        ].tolist():
            if label == 0 or ids[frame : frame + 1] == [label]:
                more = (word,) if word else ()
                pending.append((to, frame + (label > 0), words + more, cost + weight))
    return costs


def lm_cost(ngrams, order, history, words):
    """As in every static graph, a path may back off even where the n-gram is listed."""
    if not words:
        return 0.0
    history = history[max(0, len(history) - order + 1) :]
    gram, costs = (*history, words[0]), []
    if gram in ngrams:
        costs.append(-ngrams[gram][0] * math.log(10) + lm_cost(ngrams, order, gram, words[1:]))
    if history:
        backoff = -ngrams.get(history, (0, 0))[1] * math.log(10)
        costs.append(backoff + lm_cost(ngrams, order, history[1:], words))
    return min(costs)


def flat(words):
    return {(word,): (-1, 0) for word in [*words, "</s>"]}


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("context", [(1, 0), (2, 1), (3, 1)])
def test_path_costs_are_those_of_the_lexicon_lm_and_hmms(tmp_path, context, order):
    system = System(tmp_path, seed=order, context=context)
    ngrams = random_ngrams(system.rng, [*WORDS, "UNSAID", "<unk>"], order)
    graph = system.graph(ngrams)
    listed = [gram for gram in ngrams if set(gram) <= set(WORDS)]
    for length in [0, *[1, 2] * 8]:
        words = [word for gram in system.rng.choices(listed, k=length) for word in gram]
        ids, cost = system.say(words)
        cost += lm_cost(ngrams, order, ("<s>",), (*words, "</s>"))
        found = readings(graph, ids)
        assert found[tuple(system.lang.word_ids(words))] == pytest.approx(cost, abs=2e-3)
        assert all(len(reading) == len(words) for reading in found)
    assert system.lang.oov_id not in graph.arcs["olabel"]
    assert (tmp_path / "graph/missing_words.txt").read_text() == "UNSAID\n"


@pytest.mark.parametrize(
    ("text", "lead_of_too", "order", "winner"),
    [
        ("TO TO TOO", 0, 1, "TO"),
        ("TO TOO TOO", 0, 1, "TOO"),
        ("TO TOO TOO", 0, 2, "TOO"),
        ("A", 0, 1, "TO"),
        ("TO TO TO", 0.0001, 1, "TOO"),
        ("TOO TOO TOO", -0.0001, 1, "TO"),
    ],
)
def test_only_an_exact_tie_goes_to_the_commoner_homophone(
    tmp_path, text, lead_of_too, order, winner
):
    system = System(tmp_path, text=text)
    ngrams = flat(["A", "TO", "TOO"]) | {("TOO",): (-1 + lead_of_too, 0)}
    if order == 2:
        ngrams |= {
            (first, second): (-0.5, 0) for first in ("TO", "TOO") for second in ("TO", "TOO")
        }
    ids, cost = system.say(["A", "TO", "A"])
    found = readings(system.graph(ngrams), ids)
    best, second = sorted(found, key=found.get)
    assert system.lang.words.symbol_of(best[1]) == winner
    assert found[best] == pytest.approx(cost + 4 * math.log(10), abs=2e-3)
    assert found[second] - found[best] == pytest.approx(0 if lead_of_too else TIE_PENALTY, abs=2e-3)


def test_lm_words_are_normalised_and_merged(tmp_path):
    system = System(tmp_path)
    graph = system.graph(flat(["at", "tot,"]) | {("At",): (-2, 0)})
    ids, cost = system.say(["AT"])
    expected = {tuple(system.lang.word_ids(["AT"])): cost + 2 * math.log(10)}
    assert readings(graph, ids) == pytest.approx(expected, abs=2e-3)


def test_an_lm_with_nothing_to_say_is_refused(tmp_path):
    system = System(tmp_path)
    with pytest.raises(UserError, match=r"No word of the language model \(DA, NET\)"):
        system.graph(flat(["DA", "NET"]))
    with pytest.raises(UserError, match="allows no sentence"):
        system.graph(flat(["A"]) | {("</s>",): (-99, 0)})


def test_a_lang_dir_with_other_phones_is_refused(tmp_path):
    system = System(tmp_path)
    write(
        tmp_path / "model/phones.txt",
        (tmp_path / "lang/phones.txt").read_text().replace("t_", "u_"),
    )
    with pytest.raises(UserError, match="prepare-lang --phones"):
        system.graph(flat(["A"]))


def kaldi_decodes(kaldi, path, model, graph, num_pdfs):
    """The words and total cost that Kaldi's decoder finds in each of some random utterances."""
    rng = np.random.default_rng(0)
    with writing_archive(path / "scores.ark", MATRIX) as writer:
        for key in range(8):
            writer.write(f"u{key}", rng.normal(0, 40, (60, num_pdfs)).astype(np.float32))
    kaldi(
        f"latgen-faster-mapped --beam=60 --lattice-beam=1 '{model}' '{graph}' ark:scores.ark ark:- "
        "| lattice-1best --acoustic-scale=0.1 ark:- ark:- "
        "| nbest-to-linear ark:- ark,t:ali ark,t:words ark,t:costs",
        cwd=path,
    )
    costs = [float(line.split()[1]) for line in (path / "costs").read_text().splitlines()]
    assert len(costs) == 8
    return *((path / name).read_text().splitlines() for name in ("ali", "words")), costs


def test_the_graph_decodes_as_one_made_by_kaldis_programs(tmp_path, kaldi):
    system = System(tmp_path)
    system.graph(random_ngrams(system.rng, WORDS, 3))
    kaldi(
        "arpa2fst --disambig-symbol=#0 --read-symbol-table=lang/words.txt lm G.fst && "
        "fsttablecompose lang/L_disambig.fst G.fst | fstdeterminizestar --use-log=true "
        "| fstcomposecontext --read-disambig-syms=lang/phones/disambig.int windows > CLG.fst && "
        "make-h-transducer --disambig-syms-out=spare windows model/tree model/final.mdl H.fst && "
        "fsttablecompose H.fst CLG.fst | fstdeterminizestar --use-log=true | fstrmsymbols spare "
        "| add-self-loops --self-loop-scale=0.1 --reorder=true model/final.mdl > theirs.fst",
        cwd=tmp_path,
    )
    ours, theirs = (
        kaldi_decodes(kaldi, tmp_path, "model/final.mdl", graph, system.tree.num_pdfs)
        for graph in ("graph/HCLG.fst", "theirs.fst")
    )
    assert ours[:2] == theirs[:2]
    assert ours[2] == pytest.approx(theirs[2], abs=0.02)


def test_kaldis_lang_dir_and_model_give_kaldis_graph(tmp_path, kaldi, shared):
    an4, model = shared / "kaldi-an4", shared / "kaldi-an4/tri3_ali"
    make_graph(an4 / "lang", shared / "corpora/an4/etc/an4.lm", model, tmp_path / "graph")
    num_pdfs = Tree.read(model / "tree").num_pdfs
    ours, theirs = (
        kaldi_decodes(kaldi, tmp_path, model / "final.mdl", path / "graph/HCLG.fst", num_pdfs)
        for path in (tmp_path, an4)
    )
    unknown = (an4 / "lang/oov.int").read_text().strip()  # only Kaldi's graph has it
    comparable = [i for i, words in enumerate(theirs[1]) if unknown not in words.split()]
    assert len(comparable) >= 4
    for i in comparable:
        assert ours[0][i] == theirs[0][i]
        assert ours[2][i] == pytest.approx(theirs[2][i], abs=0.05)
