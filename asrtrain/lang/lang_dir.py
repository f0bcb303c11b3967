"""Reading a lang dir, made by prepare-lang or by Kaldi."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, read_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.corpus.normalise import Case, case_of
from asrtrain.corpus.orthography import Orthography
from asrtrain.lang.phone_set import is_disambiguation
from asrtrain.lang.texts import Spelling
from asrtrain.tables.symbols import SymbolTable

T = TypeVar("T")

LANG_VERSION = 2
G2P_FILE = "g2p.npz"
SILENCE_PROBABILITY = 0.5

Pronunciations = dict[int, list[tuple[float, tuple[int, ...]]]]


@dataclass(frozen=True)
class LangDir:
    """Kaldi's data/lang: words, phones and pronunciations, all by id."""

    path: Path
    words: SymbolTable
    phones: SymbolTable
    pronunciations: Pronunciations
    oov_id: int
    silence_phones: list[int]
    optional_silence: int
    silence_probability: float
    phone_sets: list[list[int]]
    extra_questions: list[list[int]]
    word_boundary: dict[int, str]
    case: Case
    word_counts: dict[int, int]  # in the training text; Kaldi records none
    orthography: Orthography = field(default_factory=Orthography)

    @classmethod
    def load(cls, path: Path) -> "LangDir":
        if not (path / "words.txt").is_file() or not (path / "phones").is_dir():
            raise UserError(f"{path} is not a lang dir. Make one with asrtrain prepare-lang.")
        if not (path / "phones/word_boundary.int").exists():
            raise UserError(
                f"{path} has no phones/word_boundary.int. Make it again with word-position "
                "phones, as asrtrain prepare-lang does."
            )
        ours = (path / "lang.json").exists()
        facts = read_json(path / "lang.json", "lang dir", LANG_VERSION) if ours else {}
        counts = _rows(path / "word_counts.int", _pair) if ours else []
        words = SymbolTable.read(path / "words.txt")
        pronunciations = _read_pronunciations(path, ours)
        if not pronunciations or not pronunciations.keys() <= set(map(words.id_of, words)):
            raise UserError(f"{path / 'words.txt'} does not fit the lexicon. Restore the lang dir.")
        return cls(
            path=path,
            words=words,
            phones=SymbolTable.read(path / "phones.txt"),
            pronunciations=pronunciations,
            oov_id=_only_id(path / "oov.int"),
            silence_phones=_rows(path / "phones/silence.int", lambda row: int(row[0])),
            optional_silence=_only_id(path / "phones/optional_silence.int"),
            silence_probability=facts.get("silence_probability", SILENCE_PROBABILITY),
            phone_sets=_rows(path / "phones/sets.int", _ids),
            extra_questions=_rows(path / "phones/extra_questions.int", _ids),
            word_boundary=dict(
                _rows(path / "phones/word_boundary.int", lambda row: (int(row[0]), row[1]))
            ),
            case=facts.get("case") or case_of(words),
            word_counts=dict(counts),
            orthography=Orthography.from_record(facts, path / "lang.json"),
        )

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.case, self.words, self.orthography)

    def find(self, word: str) -> int | None:
        """The id of a word that has a pronunciation, as it is written or else normalised."""
        for spelling in (str, Spelling(self.case, (), self.orthography).word):
            if (symbol := spelling(word)) in self.words:
                word_id = self.words.id_of(symbol)
                if word_id in self.pronunciations:
                    return word_id
        return None

    def word_ids(self, words: Iterable[str]) -> list[int]:
        """One id for each word: the unknown word's if it has no pronunciation."""
        return [self.find(word) or self.oov_id for word in words]

    @property
    def disambiguation_phones(self) -> list[int]:
        return [self.phones.id_of(symbol) for symbol in self.phones if is_disambiguation(symbol)]

    @property
    def has_costs_in_fst(self) -> bool:
        """Whether this is Kaldi's, whose tables have no probabilities."""
        return (self.path / "L.fst").exists() and not (self.path / "lang.json").exists()

    @cached_property
    def fingerprint(self) -> str:
        """Covers all but the word counts, which no model depends on."""
        tables = ("align_lexicon", "lexiconp", "sets", "extra_questions", "optional_silence")
        return fingerprint(
            *(self.path / name for name in ("words.txt", "phones.txt", "topo", "oov.int")),
            *(self.path / "phones" / f"{name}.int" for name in tables),
            str(self.silence_probability),
            *[self.path / "L.fst"] * self.has_costs_in_fst,
        )


def _read_pronunciations(path: Path, weighted: bool) -> Pronunciations:
    def parse(row: list[str]) -> tuple[int, float, tuple[int, ...]]:
        return int(row[0]), float(row[1]) if weighted else 1.0, tuple(_ids(row[2:]))

    table = path / "phones" / ("lexiconp.int" if weighted else "align_lexicon.int")
    pronunciations: Pronunciations = {}
    for word, probability, phones in _rows(table, parse):
        if word != 0:  # Kaldi lists the optional silence under epsilon
            pronunciations.setdefault(word, []).append((probability, phones))
    return pronunciations


def _rows(path: Path, parse: Callable[[list[str]], T]) -> list[T]:
    rows = []
    for number, line in read_lines(path):
        try:
            rows.append(parse(line.split()))
        except (ValueError, IndexError):
            raise UserError(f"{path}:{number} is damaged. Make the lang dir again.") from None
    return rows


def _ids(row: list[str]) -> list[int]:
    return [int(field) for field in row]


def _pair(row: list[str]) -> tuple[int, int]:
    return int(row[0]), int(row[1])


def _only_id(path: Path) -> int:
    ids = _rows(path, lambda row: int(row[0]))
    if len(ids) != 1:
        raise UserError(f"{path} should hold one id. Make the lang dir again.")
    return ids[0]
