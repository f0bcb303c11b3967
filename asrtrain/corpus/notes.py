"""Noticing brackets and times that may not mean what the normaliser takes them to."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

from asrtrain.base.errors import first_few
from asrtrain.corpus.normalise import TAG, notes_as_tags

log = logging.getLogger(__name__)

# In round or angle brackets or between asterisks, or after a bracket that is never closed.
_ASIDE = re.compile(
    r"\(\([^()]*\)\)|[(\uff08\u27e8][^()\uff08\uff09\u27e8\u27e9]*[)\uff09\u27e9]"
    r"|(?<![\w*])\*\w[^*]*\*|\[[^\[\]]*$"
)
_TIMESTAMP = re.compile(r"\d:\d\d[:.,]\d\d|\b00:\d\d|^\W*\d+\.\d+s?\W{1,5}\d+\.\d+|\d ?-+> ?\d")
_MOST_IN_NOTES = 0.2  # of the words


def warn_of_notes(texts: Iterable[str], letters: str) -> None:
    asides: Counter[str] = Counter()
    words, in_notes, longest, timed = 0, 0, "", []
    for text in texts:
        tagged = notes_as_tags(text, letters)
        words += len(text.split())
        if tagged != text and (tags := TAG.findall(tagged)):
            in_notes += sum(tag.count("_") for tag in tags if tag not in text[:10_000])
            longest = max([longest, *tags], key=len)
        asides.update(aside for aside in _ASIDE.findall(tagged.lower()) if aside[0] not in letters)
        if time := _TIMESTAMP.search(tagged):
            timed.append(repr(tagged[max(0, time.start() - 10) :][:40]))
    if in_notes > _MOST_IN_NOTES * words:
        log.warning(
            "Much of the text is in brackets, and is taken for notes and not for speech, such as "
            "%s. If it is spoken, remove the brackets.", longest[:80],
        )  # fmt: skip
    if notes := [aside[:40] for aside, _ in asides.most_common() if any(map(str.isalpha, aside))]:
        log.warning("Taken for speech: %s. Put any notes in square brackets.", first_few(notes))
    if timed:
        log.warning(
            "What looks like a timestamp is taken for speech: %s. Remove any that are not spoken.",
            first_few(timed, 3),
        )
