"""The ways in which a number in digits may be read aloud. Alignment picks the one that was."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from asrtrain.base.errors import UserError

_CURRENCIES = {"$": "USD", "£": "GBP", "€": "EUR"}
_PER_CENT = {
    "en": "percent", "de": "Prozent", "fr": "pour cent", "es": "por ciento", "pt": "por cento",
    "it": "per cento", "nl": "procent", "da": "procent", "sv": "procent", "pl": "procent",
}  # fmt: skip
_NUMBER = re.compile(r"([$£€]?\d+(?:[.,:]\d+)*(?:[$£€%]|[^\W\d_]+)?)")
_NUMBER_PARTS = re.compile(r"(\D?)(.*\d)(\D*)")
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])(\d{2,3}\1)*\d{3}")
_YEARS = range(1100, 2100)
_MOST_DIGITS, _MOST_READINGS = 15, 8


def is_number(word: str) -> bool:
    """Such as 1987, $5 or 3rd. A digit after a letter may be a tone."""
    return re.match(r"\W?\d", word) is not None


def language_code(given: str) -> str:
    """num2words' name for a language such as en, en-GB or pt_BR."""
    from num2words import CONVERTER_CLASSES

    language, _, region = given.replace("-", "_").partition("_")
    for code in (f"{language.lower()}_{region.upper()}", language.lower()):
        if code in CONVERTER_CLASSES:
            return code
    known = ", ".join(sorted(CONVERTER_CLASSES))
    raise UserError(
        f"--language {given}: numbers can be spoken only in {known}. "
        "Leave it out, and write numbers as words."
    )


def readings(word: str, language: str) -> list[str]:
    """A word with its digits written out, the likeliest way first. Empty if it has none."""
    parts = _NUMBER.split(word)
    if len(parts) == 1:
        return []
    ways = [
        dict.fromkeys(map(str.strip, _Reader(language).read(part))) if position % 2 else [part]
        for position, part in enumerate(parts)
    ]
    return [" ".join(" ".join(way).split()) for way in islice(product(*ways), _MOST_READINGS)]


class _Reader:
    """Each method gives the readings that the language has, which may be none."""

    def __init__(self, language: str) -> None:
        self._language = language

    def read(self, written: str) -> Iterator[str]:
        ((before, number, after),) = _NUMBER_PARTS.findall(written)
        if currency := _CURRENCIES.get(before or after):
            yield from self._money(number, currency)
            after = "" if after in _CURRENCIES else after
        elif after == "%":
            after = _PER_CENT.get(self._language[:2], after)
        elif number.isdecimal() and (ordinals := self._ordinal(int(number[:99]), after.lower())):
            yield from ordinals
            if after:
                return
        for said in self._plain(number):
            yield f"{said} {after}"
            if after.isalpha() and len(after) == 1 and len(number) > 1:  # the 1980s
                yield said + after

    def _plain(self, number: str) -> list[str]:
        """1.500 may be a decimal or be in thousands, and 10.30 a time."""
        groups = re.split("[.,:]", number)
        if len(groups) == 1:
            return self._whole(number)
        ways = []
        if ":" not in number and (len(groups) == 2 or _IN_THOUSANDS.fullmatch(number[:-3])):
            ways = self._say(float(f"{''.join(groups[:-1])}.{groups[-1]}"))
        if _IN_THOUSANDS.fullmatch(number):
            return self._cardinal("".join(groups)) + ([] if int(groups[-1]) == 0 else ways)
        for spoken in ([group for group in groups if group != "00"], groups):
            ways += [" ".join(way) for way in islice(product(*map(self._whole, spoken)), 3) if way]
        return ways

    def _whole(self, digits: str) -> list[str]:
        # Japanese years come out as those of an emperor.
        is_year = len(digits) == 4 and int(digits) in _YEARS and self._language != "ja"
        years = self._say(int(digits), to="year") if is_year else []
        cardinals, singly = self._cardinal(digits), self._digits(digits)
        if digits[0] == "0" or not cardinals:
            return list(dict.fromkeys([*singly, *cardinals]))
        return [*years, *cardinals, *(singly if len(digits) > 2 and not is_year else [])]

    def _cardinal(self, digits: str) -> list[str]:
        ways = self._say(int(digits)) if len(digits) <= _MOST_DIGITS else []
        if self._language.startswith("en"):
            ways += [way.replace(" and ", " ") for way in ways]
        if self._language == "de":  # eins stands only alone
            ways += ["ein" for way in ways if way == "eins"]
        return ways

    def _digits(self, digits: str) -> list[str]:
        said = " ".join(word for digit in digits for word in self._say(int(digit)))
        return [said, said.replace("zero", "oh")] if self._language.startswith("en") else [said]

    def _ordinal(self, number: int, ending: str) -> list[str]:
        """If the ending shows one. Where a dot does, the normaliser has taken that away."""
        short, ways = self._say(number, to="ordinal_num"), self._say(number, to="ordinal")
        if not ending:
            is_day = 0 < number <= 31 and short == [f"{number}."]
            return [*self._cardinal(str(number)), *ways] if is_day else []
        is_marked = short == [f"{number}{ending}"] or ending in "\u00ba\u00aa"
        return [way for way in ways if is_marked or way.endswith(ending)]

    def _money(self, number: str, currency: str) -> Iterator[str]:
        whole, cents = re.findall(r"^(.*?)(?:[.,](\d\d))?$", number)[0]
        if not (whole.isdecimal() or _IN_THOUSANDS.fullmatch(whole)) or len(whole) > _MOST_DIGITS:
            return
        amount = float(f"{re.sub('[.,]', '', whole)}.{cents or 0}")
        for said in self._say(amount, to="currency", currency=currency, separator="|"):
            units, _, rest = said.replace(" sterling", "").partition("|")
            if amount.is_integer():
                yield units
            else:
                yield from (f"{units} {way}" for way in [*self._cardinal(cents), rest])
                yield from self._say(amount, to="currency", currency=currency)

    def _say(self, number: float, **how: Any) -> list[str]:
        from num2words import num2words

        try:
            said = str(num2words(number, lang=self._language, **how))
        except Exception:  # each of its languages fails in its own way on what it lacks
            return []
        return [said] if said else []
