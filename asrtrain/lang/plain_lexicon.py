"""A lang dir's lexicon in plain phones, without their positions in the word."""

from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.lexicon import Lexicon
from asrtrain.lang.phone_set import POSITIONS, PhoneSet
from asrtrain.lang.vocabulary import spelt_lexicon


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
    spelt = spelt_lexicon(lexicon, PhoneSet.read(lang.path / "phones.txt"), lang.case)
    return 2 * sum(lexicon[word].keys() == spelt[word].keys() for word in spelt) > len(spelt)
