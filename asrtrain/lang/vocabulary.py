"""Choosing a lang dir's words and their pronunciations."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from asrtrain.base.errors import UserError, first_few
from asrtrain.corpus.normalise import Case, case_of, is_tag
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.letters import Speller
from asrtrain.lang.lexicon import Lexicon
from asrtrain.lang.phone_set import POSITIONS, SILENCE, SPOKEN_NOISE, PhoneSet
from asrtrain.lang.pronouncer import Pronouncer
from asrtrain.lang.texts import Spelling
from asrtrain.lang.words import UNKNOWN, Coverage, is_pause

log = logging.getLogger(__name__)


_MAX_OOV_RATE = 0.9
_HIGH_OOV_RATE = 0.1
_MANY_LETTERS = 300


def letter_pronouncer(spelling: Spelling, case: Case, known: Collection[str] = ()) -> Pronouncer:
    """`case` and `known` are those of the units."""
    return Pronouncer({}, spelling, Speller(spelling.orthography.rules, case, known), spells=True)


def letter_set_of(words: Iterable[str], spelling: Spelling) -> PhoneSet:
    letters = phone_set_of(letter_pronouncer(spelling, spelling.case).pronounce(words))
    if len(letters.speech) > _MANY_LETTERS:
        log.warning(
            "The transcripts use %d different letters, and few of them will have enough "
            "examples. A --lexicon with fewer phones will work better.",
            len(letters.speech),
        )
    return letters


def case_of_letters(letters: PhoneSet) -> Case:
    """The case that words need in order to be spelt with a trained model's letters."""
    has_both = any(unit.isupper() and unit.lower() in letters.speech for unit in letters.speech)
    return "keep" if has_both else case_of(letters.speech)


def phone_set_of(lexicon: Lexicon) -> PhoneSet:
    sequences = (phones for variants in lexicon.values() for phones in variants)
    return PhoneSet.of(phone for phones in sequences for phone in phones)


def restricted(lexicon: Lexicon, phone_set: PhoneSet) -> Lexicon:
    """The pronunciations that a model with these phones can score."""
    names = {phone: phone for phone in phone_set.speech + phone_set.silence}
    names = {SILENCE: phone_set.silence[0], SPOKEN_NOISE: phone_set.noise, **names}
    kept: Lexicon = {}
    unknown_phones: set[str] = set()
    for word, variants in lexicon.items():
        for phones, probability in variants.items():
            if absent := set(phones).difference(names):
                unknown_phones |= absent
            else:
                kept.setdefault(word, {})[tuple(names[phone] for phone in phones)] = probability
    if unknown_phones:
        lost = sorted(lexicon.keys() - kept.keys())
        log.warning(
            "Left out the pronunciations with units that are not trained (%s). "
            "Words lost: %d (%s).",
            first_few(sorted(unknown_phones)), len(lost), first_few(lost),
        )  # fmt: skip
    return kept


def with_tags(lexicon: Lexicon, words: Iterable[str], phone_set: PhoneSet) -> Lexicon:
    """Add the unknown word, and those noises and pauses among `words` that the lexicon lacks."""
    tags: Lexicon = {
        word: {(phone_set.silence[0] if is_pause(word) else phone_set.noise,): 1.0}
        for word in [UNKNOWN, *filter(is_tag, words)]
    }
    return tags | lexicon


def check_coverage(counts: Counter[str], known: Collection[str], text: Path, hint: str) -> None:
    """Stop if the pronunciations belong to another language, script or spelling than the text."""
    coverage = Coverage.of(counts, known)
    if not coverage.tokens:
        raise UserError(f"{text} has no words. Check that its transcripts are filled in.")
    if coverage.oov_rate > _MAX_OOV_RATE:
        raise UserError(
            f"Hardly any word of {text} has a pronunciation. {coverage}. The words that have one "
            f"are: {first_few(sorted(known)) or 'none'}. {hint}"
        )


def warn_of_gaps(
    counts: Counter[str], known: Collection[str], guessed: Collection[str], text: Path, hint: str
) -> None:
    missing = Coverage.of(counts, {*known, *guessed})
    shares = {
        "have only a guess for a pronunciation": sum(counts[w] for w in guessed) / missing.tokens,
        "have no pronunciation, and are trained as noise": missing.oov_rate,
    }
    for fate, share in shares.items():
        if share > _HIGH_OOV_RATE:
            log.warning("%.0f%% of the words in %s %s. %s", 100 * share, text, fate, hint)


def base_phone(lang: LangDir, phone: int) -> str:
    """A phone's name without its position in the word."""
    symbol = lang.phones.symbol_of(phone)
    return symbol[:-2] if symbol[-2:] in POSITIONS else symbol


def lexicon_of(lang: LangDir) -> Lexicon:
    return {
        lang.words.symbol_of(word): {
            tuple(base_phone(lang, phone) for phone in phones): probability
            for probability, phones in variants
        }
        for word, variants in lang.pronunciations.items()
    }


def is_spelt(lang: LangDir) -> bool:
    """Whether the units are letters, so that any word has a pronunciation."""
    lexicon = lexicon_of(lang)
    letters = PhoneSet.read(lang.path / "phones.txt").speech
    spelt = letter_pronouncer(lang.spelling, lang.case, letters).pronounce(lexicon)
    return 2 * sum(lexicon[word].keys() == spelt[word].keys() for word in spelt) > len(spelt)
