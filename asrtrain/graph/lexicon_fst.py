"""L: the transducer from phones to words, with optional silence between them."""

import math
from collections import Counter

import numpy as np

from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import BACKOFF

_START, _BEFORE_SILENCE = 0, 2


def build_lexicon_fst(lang: LangDir, disambiguate: bool, backoff_label: int = 0) -> ArrayFst:
    """Kaldi's L.fst. With `disambiguate`, homophones end in #1, #2... and G's #0 passes through.

    #n has its label in phones.txt, or `backoff_label` + n if that is given. Word positions, or
    CTC's spaces, already keep one word from being a prefix of another.
    """

    def disambig(n: int) -> int:
        return backoff_label + n if backoff_label else lang.phones.id_of(f"#{n}")

    arcs, loop_state, num_states, word_ends = [], _START, 1, {_START: 0.0}
    if silence := lang.silence_probability:
        loop_state, num_states = 1, 3
        word_ends = {loop_state: -math.log(1 - silence), _BEFORE_SILENCE: -math.log(silence)}
        arcs += [(_START, (0, 0, cost, state)) for state, cost in word_ends.items()]
        arcs.append((_BEFORE_SILENCE, (lang.optional_silence, 0, 0.0, loop_state)))
    if disambiguate:
        arcs.append((loop_state, (disambig(0), lang.words.id_of(BACKOFF), 0.0, loop_state)))
    entries = [(word, *pron) for word, prons in lang.pronunciations.items() for pron in prons]
    homophones = Counter(phones for _, _, phones in entries)
    seen: Counter[tuple[int, ...]] = Counter()
    for word, probability, labels in entries:
        if disambiguate and homophones[labels] > 1:
            seen[labels] += 1
            labels = (*labels, disambig(seen[labels]))
        state, output, cost = loop_state, word, -math.log(probability)
        for label in labels[:-1]:
            arcs.append((state, (label, output, cost, num_states)))
            state, output, cost = num_states, 0, 0.0
            num_states += 1
        arcs += [(state, (labels[-1], output, cost + more, end)) for end, more in word_ends.items()]
    arcs.sort(key=lambda arc: arc[1][1])  # composition looks arcs up by word
    finals = np.full(num_states, np.inf)
    finals[loop_state] = 0
    sources = np.array([source for source, _ in arcs])
    return ArrayFst.from_arcs(_START, finals, sources, np.array([arc for _, arc in arcs], ARC))
