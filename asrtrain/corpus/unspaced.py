"""Scripts with no spaces between words: recognising them, cutting them up, and joining them."""

from collections.abc import Collection, Iterable
from itertools import pairwise

import regex

from asrtrain.corpus.normalise import TAG, is_tag

# Line_Break=SA is Thai, Lao, Khmer, Burmese and the Tai scripts.
_SCRIPTS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Yi}\p{lb=SA}\p{Javanese}\p{Balinese}"
_LETTER = rf"(?=[{_SCRIPTS}])[\p{{Lo}}\p{{Lm}}\p{{Nl}}]"
# A grapheme cluster: a letter, its marks, and any consonants that are stacked below it. Unicode's
# own clusters change between its versions, and a model's words must not.
_CHARACTER = rf"{_LETTER}(?:[\p{{M}}\u0e33\u0eb3\uff9e\uff9f]|(?<=[\u1039\u17d2]){_LETTER})*"
_ONE = regex.compile(_CHARACTER)
_PIECES = regex.compile(f"{TAG.pattern}|({_CHARACTER})")
_HAN = regex.compile(r"\p{Han}")
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}]*$")

# In characters, with a Chinese one as two. Words average 3 to 4, and phrases well over this.
_LONGEST_MEAN_WORD = 6
_LEAST_SHARE = 0.1  # of a text's letters
_LONGEST_WORD = 20


def has_unspaced(text: str) -> bool:
    return not text.isascii() and _ONE.search(text) is not None


def is_unspaced(lines: Iterable[str]) -> bool:
    """Whether a text is in such a script, and nobody has put spaces between its words."""
    text = "\n".join(lines)
    if not has_unspaced(text):
        return False
    size = len(_ONE.findall(text)) + len(_HAN.findall(text))
    stretches = sum(map(has_unspaced, text.replace("\u200b", " ").split()))
    is_much = size > _LEAST_SHARE * sum(map(str.isalpha, text))
    return is_much and size > _LONGEST_MEAN_WORD * stretches


def cut(text: str, words: Collection[str] = ()) -> list[str]:
    """Cut a stretch without spaces into as few `words` as can be, and characters for the rest.

    A tag, or a word in another script, stays whole. Punctuation stays with the word beside it.
    """
    if not has_unspaced(text):
        return [text]
    pieces = list(filter(None, _PIECES.split(text)))
    if not words:
        return _with_punctuation(pieces)
    # For each position, the cost of the best way to reach it, and where its last word began.
    best = [(0, 0)]
    for end in range(1, len(pieces) + 1):
        starts = range(max(0, end - _LONGEST_WORD), end)
        ways = [(best[at][0] + 1, at) for at in starts if "".join(pieces[at:end]) in words]
        best.append(min([*ways, (best[-1][0] + 2, end - 1)], key=lambda way: (way[0], -way[1])))
    edges = [len(pieces)]
    while edges[-1]:
        edges.append(best[edges[-1]][1])
    return _with_punctuation(["".join(pieces[a:b]) for a, b in pairwise(reversed(edges))])


def _with_punctuation(pieces: list[str]) -> list[str]:
    words, opening = [], ""
    for piece in pieces:
        if any(map(str.isalnum, piece)):
            words.append(opening + piece)
            opening = ""
        elif words:
            opens = _OPENING.search(piece).start()
            words[-1], opening = words[-1] + piece[:opens], piece[opens:]
        else:
            opening += piece
    return [*words[:-1], "".join(words[-1:]) + opening]


def joined(words: Iterable[str], unspaced: bool) -> str:
    """Words as a line of text. Tags, and words of other scripts, keep the spaces between them."""
    words = list(words)
    if not unspaced:
        return " ".join(words)
    parts = words[:1]
    for pair in pairwise(words):
        touch = any(map(has_unspaced, pair)) and not any(map(is_tag, pair))
        parts.append(pair[1] if touch else f" {pair[1]}")
    return "".join(parts)
