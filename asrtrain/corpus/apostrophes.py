"""One spelling for the apostrophes that look alike, of which some are letters to Unicode."""

import re
from collections import Counter
from collections.abc import Iterable

from asrtrain.corpus.normalise import plain_punctuation

PLAIN = "'"
# The modifier apostrophe, the okina, the reversed comma, the modifier prime and the saltillo.
_LETTERS = "\u02bc\u02bb\u02bd\u02b9\ua78c"
_CAPITAL_SALTILLO = "\ua78b"
_LETTER = re.compile(f"[{_LETTERS}{_CAPITAL_SALTILLO}]")
_ANY = re.compile(f"[{PLAIN}{_LETTERS}{_CAPITAL_SALTILLO}]")
_QUOTATION = re.compile(r"(?<!\w)\u2018([^\u2018]{1,1000}?)\u2019(?!\w)")


def count_forms(texts: Iterable[str]) -> Counter[str]:
    """All that are punctuation count as the plain one."""
    forms: Counter[str] = Counter()
    for text in texts:
        if not text.isalnum() or not text.isascii():
            forms.update(_ANY.findall(_plain(text).replace(_CAPITAL_SALTILLO, _LETTERS[-1])))
    return forms


def with_one_form(text: str, form: str) -> str:
    """With `form` for every apostrophe. An empty one changes nothing."""
    if not form:
        return text
    return _LETTER.sub(PLAIN, text) if form == PLAIN else _ANY.sub(form, _plain(text))


def _plain(text: str) -> str:
    """Without the single quotation marks that plainly are such."""
    return plain_punctuation(_QUOTATION.sub(r'"\1"', text))
