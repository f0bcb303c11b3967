"""A trained model's lang dir and language model, with new words."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from asrtrain.graph.fst_arrays import write_fst
from asrtrain.graph.lexicon_fst import build_lexicon_fst
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.lang_writing import write_lang_tables
from asrtrain.lang.lexicon import Lexicon
from asrtrain.lang.phone_set import PhoneSet
from asrtrain.lm.ngrams import NgramModel, NgramTable

_MOST_FOR_NEW_WORDS = 0.25


def write_lang(path: Path, lexicon: Lexicon, old: LangDir) -> None:
    """A lang dir with the phones, phone ids and spelling of `old`."""
    counts = {old.words.symbol_of(word): count for word, count in old.word_counts.items()}
    write_lang_tables(path, lexicon, PhoneSet.read(old.path / "phones.txt"), counts, old.spelling)
    write_fst(build_lexicon_fst(LangDir.load(path), disambiguate=True), path / "L_disambig.fst")


def with_words(lm: NgramModel, words: Collection[str]) -> NgramModel:
    """Each new word becomes a 1-gram as likely as the average one, unless they are very many."""
    if not words:
        return lm
    old, size = lm.tables[0], len(lm.vocabulary)
    share = min(len(words) / (size + len(words)), _MOST_FOR_NEW_WORDS)
    unigrams = NgramTable.of(
        np.concatenate([old.words, np.arange(size, size + len(words), dtype=np.int32)[:, None]]),
        np.append(old.log_probs + math.log1p(-share), [math.log(share / len(words))] * len(words)),
        np.append(old.backoffs, np.zeros(len(words))),
    )
    return NgramModel([*lm.vocabulary, *sorted(words)], [unigrams, *lm.tables[1:]])
