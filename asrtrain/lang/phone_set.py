"""Base phones, and the numbered word-position phones that models and graphs use."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.lang.words import EPSILON
from asrtrain.tables.symbols import SymbolTable

SILENCE = "SIL"
SPOKEN_NOISE = "SPN"
POSITIONS = {"_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}

# Stress or tone: a digit after ARPAbet or pinyin, or IPA's stress marks and tone letters.
_PROSODY = re.compile(r"(?<=[^\W\d])\d$|[\u02c8\u02cc\u02e5-\u02e9]")


@dataclass(frozen=True)
class PhoneSet:
    """Kaldi's silence and nonsilence phones. The first silence phone is the optional silence."""

    silence: tuple[str, ...]
    speech: tuple[str, ...]

    @classmethod
    def of(cls, phones: Iterable[str]) -> "PhoneSet":
        silence = (SILENCE, SPOKEN_NOISE)
        return cls(silence, tuple(sorted(set(phones).difference(silence))))

    @classmethod
    def read(cls, path: Path) -> "PhoneSet":
        """The phone set that gives the ids in a phones.txt."""
        symbols = read_phone_symbols(path)
        bases = [symbol.removesuffix("_B") for symbol in symbols if symbol.endswith("_B")]
        silence = tuple(base for base in bases if base in symbols)
        phones = cls(silence, tuple(base for base in bases if base not in silence))
        if not silence or phones.symbols != symbols:
            raise UserError(
                f"{path} does not list silence phones and then the others, each with _B, _E, _I "
                "and _S. Use the phones.txt of a model with word-position phones."
            )
        return phones

    @property
    def noise(self) -> str:
        """The phone of unknown words and noises."""
        return SPOKEN_NOISE if SPOKEN_NOISE in self.silence else self.silence[0]

    @property
    def symbols(self) -> list[str]:
        """The phones in order of id, from 1."""
        return self.variants(self.silence + self.speech)

    def variants(self, bases: Iterable[str]) -> list[str]:
        return [
            base + suffix
            for base in bases
            for suffix in (["", *POSITIONS] if base in self.silence else POSITIONS)
        ]

    def word_boundary(self) -> dict[str, str]:
        return {
            symbol: "nonword" if symbol in self.silence else POSITIONS[symbol[-2:]]
            for symbol in self.symbols
        }

    def roots(self) -> list[list[str]]:
        """Sets of phones that differ only in position, stress or tone, and share a tree root."""
        families = defaultdict(list)
        for base in self.speech:
            families[_PROSODY.sub("", base)].append(base)
        groups = [[base] for base in self.silence] + list(families.values())
        return [self.variants(group) for group in groups]

    def extra_questions(self) -> list[list[str]]:
        """What a tree must be able to ask in order to tell apart the phones of one root."""
        by_prosody = defaultdict(list)
        for base in self.speech:
            by_prosody["".join(_PROSODY.findall(base))].append(base)
        return [
            self.variants(self.silence),
            *(self.variants(bases) for _, bases in sorted(by_prosody.items())),
            *([base + suffix for base in self.speech] for suffix in POSITIONS),
            *([base + suffix for base in self.silence] for suffix in ["", *POSITIONS]),
        ]


def with_positions(phones: Sequence[str]) -> list[str]:
    if len(phones) == 1:
        return [f"{phones[0]}_S"]
    return [f"{phones[0]}_B", *(f"{phone}_I" for phone in phones[1:-1]), f"{phones[-1]}_E"]


def is_disambiguation(symbol: str) -> bool:
    return re.fullmatch(r"#\d+", symbol) is not None


def read_phone_symbols(path: Path) -> list[str]:
    """The real phones of a phones.txt, in order of id."""
    table = SymbolTable.read(path)
    real = (symbol for symbol in table if symbol != EPSILON and not is_disambiguation(symbol))
    return sorted(real, key=table.id_of)
