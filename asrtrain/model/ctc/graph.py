"""The decoding graph of a CTC model: from its outputs, through tokens, to word sequences.

Token i has the input label i + 1, since label 0 takes no step.
"""

from dataclasses import replace

import numpy as np

from asrtrain.graph.building import build_lg
from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.graph.lexicon_fst import build_lexicon_fst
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
            spelt = [(chance, phones_of(lang, phones)) for chance, phones in variants]
        else:
            spelt = [(1.0, _nearest_letters(lang.words.symbol_of(word), tokens))]
        # Sorted, so that of variants that are now alike the likeliest stays.
        usable = {
            tokens.encode(symbols): chance
            for chance, symbols in sorted(spelt)
            if symbols and all(map(tokens.knows, symbols))
        }
        if usable:
            pronunciations[word] = [(chance, ids) for ids, chance in usable.items()]
    return replace(lang, pronunciations=pronunciations)


def build_ctc_graph(lang: LangDir, lm: NgramModel, num_tokens: int) -> ArrayFst:
    """`lang` comes from `in_tokens`."""
    backoff = num_tokens + 1
    labels = {
        word: [(probability, tuple(token + 1 for token in ids)) for probability, ids in prons]
        for word, prons in lang.pronunciations.items()
    }
    without_silence = replace(lang, pronunciations=labels, silence_probability=0)
    lexicon = build_lexicon_fst(without_silence, disambiguate=True, backoff_label=backoff)
    markers = range(backoff, lexicon.arcs["ilabel"].max() + 1)
    lg = build_lg(lexicon, markers, lang, lm)
    lg.arcs["ilabel"][lg.arcs["ilabel"] >= backoff] = 0
    return _add_blanks_and_repeats(lg)


def _nearest_letters(word: str, tokens: Tokens) -> tuple[str, ...]:
    """A word does without punctuation and accents that training never had."""
    letters = letters_of(word)
    if all(map(tokens.knows, letters)) or letters == (word,):
        return letters
    return spell_with(word, tokens.table)


def _add_blanks_and_repeats(lg: ArrayFst) -> ArrayFst:
    """Each state gets a loop of blanks, and a twin for each token that leads to it.

    In a twin that token repeats, so the same token can come next only by way of a blank. Arcs
    that take no step need no twins: they follow a space, and no word begins with one.
    """
    spoken = lg.arcs["ilabel"] > 0
    arrivals = lg.arcs["nextstate"][spoken].astype(np.int64) << 32 | lg.arcs["ilabel"][spoken]
    keys, twin_of_arc = np.unique(arrivals, return_inverse=True)
    originals, repeated = keys >> 32, keys & 0xFFFFFFFF
    states, twins = np.arange(lg.num_states), lg.num_states + np.arange(len(keys))
    lg.arcs["nextstate"][spoken] = twins[twin_of_arc]

    fan_out = np.diff(lg.offsets)[originals]
    owners = np.repeat(np.arange(len(keys)), fan_out)
    shifts = lg.offsets[originals] - (np.cumsum(fan_out) - fan_out)
    onward = lg.arcs[np.arange(len(owners)) + shifts[owners]]
    differs = onward["ilabel"] != repeated[owners]
    pieces = [
        (lg.sources(), lg.arcs),
        (states, _free_arcs(_BLANK_LABEL, states)),
        (twins, _free_arcs(repeated, twins)),
        (twins, _free_arcs(_BLANK_LABEL, originals)),
        (twins[owners[differs]], onward[differs]),
    ]
    sources, arcs = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return ArrayFst.from_arcs(lg.start, np.append(lg.finals, lg.finals[originals]), sources, arcs)


def _free_arcs(labels: np.ndarray | int, targets: np.ndarray) -> np.ndarray:
    arcs = np.zeros(len(targets), ARC)
    arcs["ilabel"], arcs["nextstate"] = labels, targets
    return arcs
