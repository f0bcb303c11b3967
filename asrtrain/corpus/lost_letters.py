"""Noticing punctuation that the normaliser removes, but that a language uses as a letter."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

import regex

from asrtrain.base.errors import counted
from asrtrain.corpus.normalise import TAG, normalise, notes_as_tags, plain_punctuation
from asrtrain.corpus.orthography import with_its_marks

log = logging.getLogger(__name__)

# Ordinary prose has a colon or an odd apostrophe in under one word of a hundred.
_LEAST_SHARE, _LEAST_WORDS = 0.02, 2
_QUOTATION = regex.compile(r"(?<![\w'])'(\w.*?)'(?!\w)")
_SENTENCE_END = regex.compile(r"[!?]+(?=\W*$)")
_INNER_COLON = regex.compile(r"[\p{L}\p{M}]:\p{Ll}|\ua789")
_ORDINARY = '.,;"()[]{}-_'


def warn_of_lost_letters(texts: Iterable[str], letters: str, marked: Collection[str] = ()) -> None:
    """`letters` is the punctuation that is kept, and the `marked` words keep all of theirs."""
    words: Counter[str] = Counter()
    for text in texts:
        spoken = TAG.sub(" ", notes_as_tags(text, letters))
        words.update(_QUOTATION.sub(r"\1", plain_punctuation(spoken)).split())
    intact = {word.lower() for word in marked}
    lost: Counter[str] = Counter()
    examples: dict[str, str] = {}
    certain = set()  # Punctuation does not stand there, however rarely.
    for word, count in words.most_common():
        if word.isalnum() or not any(map(str.isalpha, word)):
            continue
        if with_its_marks(word, "lower") in intact:
            continue
        kept = normalise(word, letters=letters)
        for mark in Counter(_SENTENCE_END.sub("", word)) - Counter(kept):
            if mark not in _ORDINARY and (mark.isascii() or unicodedata.category(mark) == "Sk"):
                lost[mark] += count
                examples.setdefault(mark, word)
                if (inner := _INNER_COLON.search(word)) and mark in inner[0]:
                    certain.add(mark)
                    examples[mark] = word
    least = max(_LEAST_WORDS, _LEAST_SHARE * words.total())
    if common := [
        f"{mark} from {counted(count, 'word')} such as {examples[mark]}"
        for mark, count in lost.most_common()
        if count >= least or mark in certain
    ]:
        log.warning(
            "Removed as punctuation: %s. If such a mark is a letter in this language, list it in "
            "--spelling-rules, or keep the text as it is with --normalise false.",
            ", and ".join(common),
        )
