"""L: the transducer from phones to words, with optional silence between them."""

import math
from collections import Counter

import numpy as np

from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import BACKOFF

_START, _BETWEEN_WORDS, _BEFORE_SILENCE = range(3)


def build_lexicon_fst(lang: LangDir, disambiguate: bool) -> ArrayFst:
    """With `disambiguate`, homophones end in #1, #2... and the grammar's #0 passes through.

    Word positions already keep one word from being the start of another.
    """
    word_ends = {
        _BETWEEN_WORDS: -math.log(1 - lang.silence_probability),
        _BEFORE_SILENCE: -math.log(lang.silence_probability),
    }
    arcs = [(_START, (0, 0, cost, state)) for state, cost in word_ends.items()]
    arcs.append((_BEFORE_SILENCE, (lang.optional_silence, 0, 0.0, _BETWEEN_WORDS)))
    if disambiguate:
        loop = (lang.phones.id_of(BACKOFF), lang.words.id_of(BACKOFF), 0.0, _BETWEEN_WORDS)
        arcs.append((_BETWEEN_WORDS, loop))
    num_states = 3
    for word, probability, labels in _entries(lang, disambiguate):
        state, output, cost = _BETWEEN_WORDS, word, -math.log(probability)
        for label in labels[:-1]:
            arcs.append((state, (label, output, cost, num_states)))
            state, output, cost = num_states, 0, 0.0
            num_states += 1
        arcs += [(state, (labels[-1], output, cost + more, end)) for end, more in word_ends.items()]
    arcs.sort(key=lambda arc: arc[1][1])  # composition looks arcs up by word
    finals = np.full(num_states, np.inf)
    finals[_BETWEEN_WORDS] = 0
    sources = np.array([source for source, _ in arcs])
    return ArrayFst.from_arcs(_START, finals, sources, np.array([arc for _, arc in arcs], ARC))


def _entries(lang: LangDir, disambiguate: bool) -> list[tuple[int, float, tuple[int, ...]]]:
    entries = [(word, *each) for word, variants in lang.pronunciations.items() for each in variants]
    sharing = Counter(phones for _, _, phones in entries)
    seen: Counter[tuple[int, ...]] = Counter()
    for position, (word, probability, phones) in enumerate(entries):
        if disambiguate and sharing[phones] > 1:
            seen[phones] += 1
            entries[position] = word, probability, (*phones, lang.phones.id_of(f"#{seen[phones]}"))
    return entries
