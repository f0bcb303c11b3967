"""The decoding graph of a CTC model: TLG, from its outputs through tokens to words.

Token i has the input label i + 1, since label 0 is epsilon.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asrtrain.graph.building import build_lg
from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.graph.lexicon_fst import build_lexicon_fst
from asrtrain.graph.open_vocabulary import OpenGraph, build_open_lg
from asrtrain.lang.lang_dir import LangDir, Pronunciations
from asrtrain.lang.letters import spell_with
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.ctc.tokens import BLANK_ID, Tokens, letters_of, phones_of

_BLANK_LABEL = BLANK_ID + 1


def in_tokens(lang: LangDir, tokens: Tokens) -> LangDir:
    """`lang` with its pronunciations as token ids, less any that the model cannot output."""
    pronunciations: Pronunciations = {}
    for word, variants in lang.pronunciations.items():
        if tokens.units == "phones":
            spelt = [(prob, phones_of(lang, phones)) for prob, phones in variants]
        else:
            spelt = [(1.0, nearest_letters(lang.words.symbol_of(word), tokens))]
        # Sorted, so that of variants that are now alike the likeliest stays.
        usable = {
            tokens.encode(symbols): prob
            for prob, symbols in sorted(spelt)
            if symbols and all(map(tokens.knows, symbols))
        }
        if usable:
            pronunciations[word] = [(prob, ids) for ids, prob in usable.items()]
    return replace(lang, pronunciations=pronunciations)


def build_ctc_graph(lang: LangDir, lm: NgramModel, num_tokens: int) -> ArrayFst:
    """TLG, for a `lang` from `in_tokens`."""
    backoff = num_tokens + 1
    lexicon = build_lexicon_fst(_in_labels(lang), disambiguate=True, backoff_label=backoff)
    disambig = range(backoff, lexicon.arcs["ilabel"].max() + 1)
    return _add_blanks_and_repeats(build_lg(lexicon, disambig, lang, lm), backoff, ())


def build_open_ctc_graph(lang: LangDir, lm: NgramModel, tokens: Tokens) -> OpenGraph:
    backoff = len(tokens.table) + 1
    lg, words = build_open_lg(_in_labels(lang), lm, backoff)
    within_words = [label for label in range(1, backoff) if label != tokens.space + 1]
    return OpenGraph(_add_blanks_and_repeats(lg, backoff, within_words), words)


def _in_labels(lang: LangDir) -> LangDir:
    labels = {
        word: [(probability, tuple(token + 1 for token in ids)) for probability, ids in prons]
        for word, prons in lang.pronunciations.items()
    }
    return replace(lang, pronunciations=labels, silence_probability=0)


def nearest_letters(word: str, tokens: Tokens) -> tuple[str, ...]:
    """A word's letters, without punctuation and accents that training never had."""
    letters = letters_of(word)
    if all(map(tokens.knows, letters)) or letters == (word,):
        return letters
    return spell_with(word, tokens.table)


def _add_blanks_and_repeats(lg: ArrayFst, backoff: int, carried: Sequence[int]) -> ArrayFst:
    """Compose with T: each state gets a blank self-loop, and a twin for each incoming token.

    In a twin that token repeats, so the same token can come next only by way of a blank. Epsilon
    arcs carry the labels `carried` on to further twins. A space needs no carrying, since no word
    begins with one.
    """
    lg.arcs["ilabel"][lg.arcs["ilabel"] >= backoff] = 0
    spoken = lg.arcs["ilabel"] > 0
    arrivals = _twin_keys(lg.arcs["nextstate"][spoken], lg.arcs["ilabel"][spoken])
    keys = np.unique(arrivals)
    while True:
        originals, repeated = keys >> 32, keys & 0xFFFFFFFF
        fan_out = np.diff(lg.offsets)[originals]
        owners = np.repeat(np.arange(len(keys)), fan_out)
        shifts = lg.offsets[originals] - (np.cumsum(fan_out) - fan_out)
        onward = lg.arcs[np.arange(len(owners)) + shifts[owners]]
        carries = (onward["ilabel"] == 0) & np.isin(repeated, carried)[owners]
        reached = _twin_keys(onward["nextstate"][carries], repeated[owners[carries]])
        if np.isin(reached, keys).all():
            break
        keys = np.union1d(keys, reached)

    def twins_of(wanted: np.ndarray) -> np.ndarray:
        return lg.num_states + np.searchsorted(keys, wanted)

    emits = onward["ilabel"] > 0
    onward["nextstate"][emits] = twins_of(_twin_keys(onward["nextstate"], onward["ilabel"])[emits])
    onward["nextstate"][carries] = twins_of(reached)
    lg.arcs["nextstate"][spoken] = twins_of(arrivals)
    states, twins = np.arange(lg.num_states), twins_of(keys)
    differs = onward["ilabel"] != repeated[owners]
    pieces = [
        (lg.sources(), lg.arcs),
        (states, _zero_cost_arcs(_BLANK_LABEL, states)),
        (twins, _zero_cost_arcs(repeated, twins)),
        (twins, _zero_cost_arcs(_BLANK_LABEL, originals)),
        (twins[owners[differs]], onward[differs]),
    ]
    sources, arcs = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return ArrayFst.from_arcs(lg.start, np.append(lg.finals, lg.finals[originals]), sources, arcs)


def _twin_keys(states: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return states.astype(np.int64) << 32 | labels


def _zero_cost_arcs(labels: np.ndarray | int, targets: np.ndarray) -> np.ndarray:
    arcs = np.zeros(len(targets), ARC)
    arcs["ilabel"], arcs["nextstate"] = labels, targets
    return arcs
