"""Apostrophes and other marks in the words of a corpus that is being imported."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from asrtrain.base.errors import counted
from asrtrain.corpus.apostrophes import count_forms, with_one_form
from asrtrain.corpus.candidates import Candidate
from asrtrain.corpus.normalise import normalise
from asrtrain.corpus.orthography import with_its_marks
from asrtrain.lang.lexicon import read_lexicon
from asrtrain.lang.texts import Spelling

log = logging.getLogger(__name__)


def unify_apostrophes(candidates: list[Candidate], spelling: Spelling) -> list[Candidate]:
    """With the apostrophe of the rules or the known words, or else with the commonest."""
    forms = count_forms(cand.text or "" for cand in candidates)
    kept_apart = count_forms(spelling.orthography.rules) or count_forms(spelling.known)
    if not forms or len(kept_apart) > 1:
        return candidates
    form = spelling.apostrophe or max(sorted(forms), key=forms.__getitem__)
    if not (others := forms.total() - forms[form]):
        return candidates
    log.warning(
        "Wrote %s as %s (U+%04X), in place of %s. If those are different letters, list each in "
        "--spelling-rules.", counted(others, "apostrophe"), form, ord(form),
        ", ".join(f"{other} (U+{ord(other):04X})" for other in sorted(forms.keys() - {form})),
    )  # fmt: skip
    return [replace(c, text=c.text and with_one_form(c.text, form)) for c in candidates]


def marked_words(texts: Iterable[str], spelling: Spelling, lexicon: Path | None) -> set[str]:
    """Words such as 'em that must keep their punctuation, to be told from em or to stay whole."""
    if lexicon is None and not spelling.known:
        return set()
    tokens = {token for text in texts for token in text.split() if not token.isalnum()}
    words = {with_its_marks(token, spelling.case) for token in tokens}
    plain = {word: normalise(word, spelling.case, spelling.orthography.letters) for word in words}
    altered = {word for word in words if plain[word] not in (word, "")}
    marked = {word for word in altered if word in spelling.known}
    if lexicon is None or altered <= marked:
        return marked
    entries = read_lexicon(lexicon, replace(spelling, known=words))

    def would_be_lost(word: str) -> bool:
        twin = entries.get(plain[word])
        return " " in plain[word] or (twin is not None and not entries[word].keys() <= twin.keys())

    return marked | {word for word in altered if word in entries and would_be_lost(word)}
