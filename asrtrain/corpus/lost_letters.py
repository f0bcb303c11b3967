"""Noticing punctuation that the normaliser removes, but that a language uses as a letter."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable

import regex

from asrtrain.base.errors import counted
from asrtrain.corpus.normalise import TAG, normalise, plain_punctuation

log = logging.getLogger(__name__)

# Ordinary prose has a colon or an odd apostrophe in under one word of a hundred.
_LEAST_SHARE, _LEAST_WORDS = 0.02, 2
_QUOTATION = regex.compile(r"(?<![\w'])'(\w.*?)'(?!\w)")
_SENTENCE_END = regex.compile(r"[!?]+(?=\W*$)")
_ORDINARY = '.,;"()[]{}-_'


def warn_of_lost_letters(texts: Iterable[str], letters: str) -> None:
    """`letters` is the punctuation that is kept."""
    words: Counter[str] = Counter()
    for text in texts:
        words.update(_QUOTATION.sub(r"\1", plain_punctuation(TAG.sub(" ", text))).split())
    lost: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for word, count in words.most_common():
        if word.isalnum() or not any(map(str.isalpha, word)):
            continue
        kept = normalise(word, letters=letters)
        for mark in Counter(_SENTENCE_END.sub("", word)) - Counter(kept):
            if mark not in _ORDINARY and (mark.isascii() or unicodedata.category(mark) == "Sk"):
                lost[mark] += count
                examples.setdefault(mark, word)
    least = max(_LEAST_WORDS, _LEAST_SHARE * words.total())
    if common := [
        f"{mark} from {counted(count, 'word')} such as {examples[mark]}"
        for mark, count in lost.most_common()
        if count >= least
    ]:
        log.warning(
            "Removed as punctuation: %s. If such a mark is a letter in this language, list it in "
            "--spelling-rules, or keep the text as it is with --normalise false.",
            ", and ".join(common),
        )
