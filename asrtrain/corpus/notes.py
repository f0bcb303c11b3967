"""Noticing brackets that may not mean what the normaliser takes them to."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

from asrtrain.base.errors import first_few
from asrtrain.corpus.normalise import TAG, notes_as_tags

log = logging.getLogger(__name__)

_PARENTHESES = re.compile(r"\(\([^()]*\)\)|[(\uff08][^()\uff08\uff09]*[)\uff09]")
_MOST_IN_NOTES = 0.2  # of the words


def warn_of_notes(texts: Iterable[str], letters: str) -> None:
    asides: Counter[str] = Counter()
    words, in_notes, longest = 0, 0, ""
    for text in texts:
        tagged = notes_as_tags(text, letters)
        words += len(text.split())
        if tagged != text:
            in_notes += len(text.split()) - len(tagged.split())
            longest = max([longest, *TAG.findall(tagged)], key=len)
        asides.update(_PARENTHESES.findall(tagged.lower()))
    if in_notes > _MOST_IN_NOTES * words:
        log.warning(
            "Much of the text is in brackets, and is taken for notes and not for speech, such as "
            "%s. If it is spoken, remove the brackets.", longest[:80],
        )  # fmt: skip
    # What recurs is more likely (laughs) than an aside that was read aloud.
    notes = [aside[:40] for aside, count in asides.most_common() if count > 1 or "((" in aside]
    if notes := [note for note in notes if any(map(str.isalpha, note))]:
        log.warning(
            "Text in round brackets is taken for speech: %s. Put any notes in square brackets.",
            first_few(notes),
        )
