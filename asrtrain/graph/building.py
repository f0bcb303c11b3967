"""The decoding graph HCLG: from transition ids, through phones, to words (Kaldi's mkgraph.sh)."""

import ctypes
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import kaldifst
import numpy as np

from asrtrain.base.errors import UserError, first_few
from asrtrain.graph.fst_arrays import ArrayFst, read_fst, write_fst
from asrtrain.graph.grammar_fst import build_grammar_fst
from asrtrain.graph.hmm_fst import HTransducer, add_transitions
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import BACKOFF, SENTENCE_END, SENTENCE_START, UNKNOWN
from asrtrain.lm.ngrams import NgramModel

log = logging.getLogger(__name__)

TIE_PENALTY = 0.125
# Costs closer than this may merge. It is finer than the four decimals of the coarsest ARPA files.
_DELTA = 2.0**-14


def build_graph(
    lang: LangDir, lm: NgramModel, tree: Tree, transitions: TransitionModel
) -> ArrayFst:
    lg = build_lg(read_fst(lang.path / "L_disambig.fst"), lang.disambiguation_phones, lang, lm)
    return build_hclg(lg, lang.disambiguation_phones, tree, transitions)


def build_hclg(
    lg: ArrayFst, disambiguation: Sequence[int], tree: Tree, transitions: TransitionModel
) -> ArrayFst:
    """From any LG that is deterministic on its phones and `disambiguation` symbols."""
    clg, windows = _add_context(lg, disambiguation, tree)
    del lg
    h_transducer = HTransducer(windows, tree, transitions)
    # Many contexts have the same HMM, and merge when the graph is determinised over HMMs.
    clg.arcs["ilabel"] = h_transducer.labels[clg.arcs["ilabel"]]
    fst = _to_kaldifst(clg)
    del clg
    _determinise(fst)
    without_loops = h_transducer.expand(_from_kaldifst(fst))
    _release_memory()
    return add_transitions(without_loops, transitions)


def build_lg(
    lexicon: ArrayFst, disambiguation: Sequence[int], lang: LangDir, lm: NgramModel
) -> ArrayFst:
    """LG: from the lexicon's units and disambiguation symbols to words, determinised, minimal."""
    fst = _compose(lexicon, _grammar(lang, lm))
    if fst.num_states == 0:
        raise UserError(
            f"The language model allows no sentence of the words in {lang.path}. "
            "Give prepare-lang pronunciations for its words."
        )
    _determinise(fst)
    kaldifst.minimize_encoded(fst, _DELTA)
    lg = _from_kaldifst(fst)
    _break_ties(lg, disambiguation, lang)
    return lg


def unpronounced_words(lang: LangDir, lm: NgramModel) -> list[str]:
    special = (SENTENCE_START, SENTENCE_END, UNKNOWN)
    return sorted(word for word in lm.vocabulary if word not in special and not lang.find(word))


def _grammar(lang: LangDir, lm: NgramModel) -> ArrayFst:
    """G over the LM's words that have a pronunciation, without the unknown word."""
    ids = {word: lang.find(word) for word in lm.vocabulary if word != UNKNOWN}
    names = {word: lang.words.symbol_of(i) for word, i in ids.items() if i and i != lang.oov_id}
    missing = unpronounced_words(lang, lm)
    if not names:
        raise UserError(
            f"No word of the language model ({first_few(missing) or 'it has none'}) has a "
            f"pronunciation in {lang.path}. Give prepare-lang this model as --lm, or a --lexicon "
            "that has its words."
        )
    if missing:
        log.warning(
            "%d of the LM's %d words have no pronunciation and cannot be recognised: %s.",
            len(missing), len(missing) + len(names), first_few(missing),
        )  # fmt: skip
    names |= {SENTENCE_START: SENTENCE_START, SENTENCE_END: SENTENCE_END}
    pronounced = lm.renamed([names.get(word) for word in lm.vocabulary])
    labels = np.array([lang.find(word) or 0 for word in pronounced.vocabulary])
    return build_grammar_fst(pronounced, labels, lang.words.id_of(BACKOFF))


def _break_ties(lg: ArrayFst, disambiguation: Sequence[int], lang: LangDir) -> None:
    """Of homophones that the LM cannot tell apart, favour the commonest in the training text.

    Such words are parallel arcs of equal cost. One of them keeps its cost, so the penalty on the
    others changes no best path's cost, and can be large enough to outlast any rounding.
    """
    endings = np.isin(lg.arcs["ilabel"], disambiguation) & (lg.arcs["olabel"] > 0)
    positions = np.flatnonzero(endings)
    arcs = lg.arcs[positions]
    rarity = np.array([-lang.word_counts.get(word, 0) for word in arcs["olabel"].tolist()])
    routes = np.array([lg.sources()[positions], arcs["nextstate"], arcs["weight"]])
    order = np.lexsort([arcs["olabel"], rarity, *routes])
    is_tied = (np.diff(routes[:, order]) == 0).all(axis=0)
    lg.arcs["weight"][positions[order[1:][is_tied]]] += TIE_PENALTY


def _add_context(
    lg: ArrayFst, disambiguation: Sequence[int], tree: Tree
) -> tuple[ArrayFst, list[list[int]]]:
    """CLG, and the window of phones that each of its input labels stands for."""
    clg, windows = kaldifst.compose_context(
        list(disambiguation), tree.context_width, tree.central_position, _to_kaldifst(lg)
    )
    return _from_kaldifst(clg), windows


def _compose(left: ArrayFst, right: ArrayFst) -> kaldifst.StdVectorFst:
    first, second = _to_kaldifst(left), _to_kaldifst(right)
    kaldifst.arcsort(first, "olabel")
    kaldifst.arcsort(second, "ilabel")
    return kaldifst.compose(first, second)


def _determinise(fst: kaldifst.StdVectorFst) -> None:
    # In the log semiring, a shared prefix carries the probability of all that can follow it.
    kaldifst.determinize_star(fst, _DELTA, use_log=True)


# kaldifst passes arcs to and from Python one at a time, so a file is far quicker.
def _to_kaldifst(fst: ArrayFst) -> kaldifst.StdVectorFst:
    with tempfile.TemporaryDirectory() as folder:
        write_fst(fst, Path(folder, "fst"))
        return kaldifst.StdVectorFst.read(f"{folder}/fst")


def _from_kaldifst(fst: kaldifst.StdVectorFst) -> ArrayFst:
    """Convert to arrays and empty `fst`, which takes several times their memory."""
    with tempfile.TemporaryDirectory() as folder:
        if not fst.write(f"{folder}/fst"):
            raise UserError(f"Cannot write in {folder}. Free some space there, or set TMPDIR.")
        fst.delete_states()
        _release_memory()
        return read_fst(Path(folder, "fst"))


def _release_memory() -> None:
    """glibc keeps freed blocks, such as OpenFst's millions, and large arrays cannot reuse them."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
