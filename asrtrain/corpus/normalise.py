"""The one text normaliser, for transcripts, lexicons, language models and scoring."""

import functools
import html
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import regex

Case = Literal["upper", "lower", "turkish-upper", "turkish-lower", "keep"]

# Names of noises and other non-words, which keep their punctuation and their case.
# In re, \w would lack the vowel signs of Indic scripts.
TAG = regex.compile(
    r"(</?\w[\w:+-]*/?>|\[\w[\w:+-]*\]|\{\w[\w-]*\}|\+\+\w+\+\+"
    r"|(?<!\S)(?:!(?:sil|[A-Z]{2,})|%[A-Z]{2,})(?!\S))"
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_TIME = r"\d{1,5}(?:[:.,]\d{1,6}){1,3}s?"
# Whisper's tokens, a time or two in brackets, and a line break in HTML.
_MARKUP = re.compile(rf"<\|[\w.]+\|>|[\[<]{_TIME}(?: ?(?:-+>?|,) ?{_TIME})?[\]>]|<br ?/>")
_HTML_END = re.compile(r"</([biucvp]|em|strong|span|font|div|su[bp])>", re.IGNORECASE)
_HTML_ENTITY = re.compile(r"&#?\w{1,10};")
_NOTE = re.compile(
    r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\{[^{}]*\}|<(?=[^\W\d])[^<>]*(?<!\s)>"
    r"|\uff3b[^\uff3b\uff3d]*\uff3d|\u3010[^\u3010\u3011]*\u3011|\u3014[^\u3014\u3015]*\u3015"
)
_WORD_OF_NOTE = regex.compile(r"\w[\w-]*")

# Punctuation that belongs to a word only inside it: apostrophe, hyphen, underscore, Catalan's
# middle dot, Hebrew's geresh and gershayim, and the zero-width joiners of Persian and Indic text.
_JOINERS = "'_\u00b7\u05f3\u05f4\u200c\u200d-"

_SPOKEN_SYMBOLS = "%&@+=\u00b0\u2103\u2109\u2116"  # with the signs for degrees and for number
_REPLACEMENTS = {
    **dict.fromkeys("\u2018\u2019\u201b\u00b4`\u2032\uff07\u055a\u1fbd\u1fbf", "'"),
    **dict.fromkeys("\u2010\u2011", "-"),
    # Armenian puts its question and stress marks inside a word. The others only affect looks.
    **dict.fromkeys("\u055b\u055c\u055e\u0640\ufe0e\ufe0f", ""),
    "\u200b": " ",
}
_PLAIN = str.maketrans(_REPLACEMENTS)
_DOTTED_I, _DOTLESS_I = "\u0130", "\u0131"


def normalise(text: str, case: Case = "keep", letters: str = "") -> str:
    """Words in NFC and in one case, without punctuation, and with single spaces between them.

    `letters` is punctuation that counts as letters.
    """
    text = _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), _COLOUR_CODE.sub("", text))
    text = notes_as_tags(_nfc(text), letters)
    words = []
    for position, part in enumerate(TAG.split(text)):
        if position % 2:
            words.append(part)
        else:
            cleaned = fold("".join(c if c in letters else _clean(c) for c in part), case)
            words += [fold(word, case) for word in _word_pattern(letters).findall(cleaned)]
    return " ".join(words)


def notes_as_tags(text: str, letters: str = "") -> str:
    """With each note in brackets made one word, such as [a_dog_barks], and without markup."""

    def as_tag(found: re.Match[str]) -> str:
        note = found[0]
        if is_tag(note) or note[0] in letters or not (words := _WORD_OF_NOTE.findall(note)):
            return note
        opening, closing = (note[0], note[-1]) if note[0].isascii() else "[]"
        return opening + "_".join(words) + closing

    # Without its end tag, <b> may well be a breath.
    for name in {name.lower() for name in _HTML_END.findall(text)}:
        text = re.sub(rf"(?i)</?{name}(?:[ .][^<>]*)?>", " " * (name in ("p", "div")), text)
    return _NOTE.sub(as_tag, _MARKUP.sub(" ", text))


def normalise_word(word: str, case: Case = "keep", letters: str = "") -> str:
    """As `normalise`, for an entry of a lexicon or an LM, which has to stay one word."""
    if word.isascii() and word.isalnum():
        return fold(word, case)
    normal = normalise(word, case, letters)
    return normal if normal and " " not in normal else fold(word, case)


def plain_punctuation(text: str) -> str:
    """With one kind of apostrophe and one of hyphen, as `normalise` leaves them."""
    return text.translate(_PLAIN)


def is_tag(word: str) -> bool:
    """Whether this is a name such as <unk>, !SIL or [noise], whose letters are not spoken."""
    return not word.isalnum() and TAG.fullmatch(word) is not None


def is_reserved(word: str) -> bool:
    """Whether language models or graphs have their own use for this, so that it is no word."""
    return word.lower() in ("<s>", "</s>", "<eps>", "#0")


def case_of(words: Iterable[str]) -> Case:
    """The case that most of the letters are in, or "keep" if their script has none."""
    letters = "".join(word for word in words if not is_tag(word))
    upper, lower = sum(map(str.isupper, letters)), sum(map(str.islower, letters))
    if upper == lower == 0:
        return "keep"
    # A few Turkish names do not make a text Turkish, in which a third of the i's are dotless.
    turkish_is = letters.count(_DOTTED_I) + letters.count(_DOTLESS_I)
    if 10 * turkish_is > letters.count("i") + letters.count("I"):
        return "turkish-upper" if upper > lower else "turkish-lower"
    return "upper" if upper > lower else "lower"


def fold(text: str, case: Case) -> str:
    text = _nfc(text)
    if case == "keep":
        return text
    if case == "turkish-upper":
        text = text.replace("i", _DOTTED_I)
    elif case == "turkish-lower":
        text = text.replace("I", _DOTLESS_I)
    # Python lowers a dotted capital I to an i with a second dot.
    return _nfc(text.upper() if case.endswith("upper") else text.replace(_DOTTED_I, "i").lower())


@functools.cache
def _word_pattern(letters: str) -> re.Pattern[str]:
    marks = "".join(mark for mark in f".,:{_JOINERS}" if mark not in letters)
    letter = rf"[^\s{re.escape(marks)}]"
    in_number = r"(?<=\d)[.,:](?=\d)"
    in_initials = rf"(?<={letter})(?<!{letter}{{2}})\.(?={letter}(?!{letter}))"
    return re.compile(rf"{letter}+(?:(?:[{_JOINERS}]|{in_number}|{in_initials}){letter}+)*")


@functools.cache
def _clean(character: str) -> str:
    """What stands for a character before the text is cut into words."""
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    category = unicodedata.category(character)
    if category[0] in "LMN" or category == "Sc" or character in f".,:{_JOINERS}{_SPOKEN_SYMBOLS}":
        return character
    return "" if category == "Cf" else " "


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
