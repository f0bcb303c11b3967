"""A grapheme-to-phoneme model: training it, pronouncing words, and its file."""

import io
import json
import unicodedata
import zipfile
import zlib
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import kaldialign
import numpy as np

from asrtrain.base.errors import UserError, counted
from asrtrain.base.files import atomic_write, check_format
from asrtrain.corpus.normalise import is_tag
from asrtrain.g2p.alignment import Graphone, align
from asrtrain.g2p.trie import NgramTrie
from asrtrain.lang.lexicon import Lexicon
from asrtrain.lang.phone_set import SILENCE, SPOKEN_NOISE
from asrtrain.lm.kneser_ney import END, START, estimate_tables

MIN_WORDS = 200
MAX_PHONE_ERROR = 0.4

_KIND, _VERSION = "G2P model", 1
_ORDER = 8
# Words to be guessed are less like the known ones than Kneser-Ney's own estimate supposes.
_DISCOUNT_SCALE = 1.1
_FIRST_LABEL = END + 1
# The model is checked on every fifth word, or on fewer, up to this many.
_CHECKED_WORDS = 200


class TooSmall(ValueError):
    """The lexicon is too small or too irregular to learn from."""


class G2p:
    """An n-gram model of graphones, which reads each word from its end."""

    def __init__(self, graphones: Sequence[Graphone], trie: NgramTrie) -> None:
        self._graphones, self._trie = graphones, trie
        # The graphones are sorted, so each letter has a range of labels.
        self._choices: dict[str, tuple[int, int]] = {}
        for label, (letter, _) in enumerate(graphones, _FIRST_LABEL):
            self._choices[letter] = self._choices.get(letter, (label,))[0], label + 1

    @classmethod
    def train(cls, lexicon: Lexicon) -> "G2p":
        entries = sorted(
            (_letters(word), phones)
            for word, variants in lexicon.items()
            for phones in variants
            if not is_tag(word) and {SILENCE, SPOKEN_NOISE}.isdisjoint(phones)
        )
        words = list(dict.fromkeys(word for word, _ in entries))
        if len(words) < MIN_WORDS:
            raise TooSmall(
                f"The lexicon has {counted(len(words), 'word')}, and learning pronunciations "
                f"takes at least {MIN_WORDS}."
            )
        aligned = list(zip(entries, align(entries), strict=True))
        held_out: dict[str, list[tuple[str, ...]]]
        held_out = {word: [] for word in words[:: max(5, len(words) // _CHECKED_WORDS)]}
        for word, phones in entries:
            if word in held_out:
                held_out[word].append(phones)
        rest = [graphones for (word, _), graphones in aligned if word not in held_out]
        # Trigrams show whether letters tell the phones, in a fraction of the time.
        error = cls._estimate(rest, 3)._phone_error(held_out) if any(rest) else 1
        if error > MAX_PHONE_ERROR:
            raise TooSmall(
                f"The lexicon's {len(words)} words are too few or too irregular to learn "
                f"pronunciations from: {min(error, 1):.0%} of the phones of held-out words "
                "came out wrong."
            )
        return cls._estimate([graphones for _, graphones in aligned], _ORDER)

    @classmethod
    def _estimate(cls, alignments: Sequence[list[Graphone] | None], order: int) -> "G2p":
        words = [word for word in alignments if word]
        graphones = sorted(set(chain.from_iterable(words)))
        labels = {graphone: label for label, graphone in enumerate(graphones, _FIRST_LABEL)}
        sequences = ([START, *map(labels.__getitem__, reversed(word)), END] for word in words)
        tokens = np.fromiter(chain.from_iterable(sequences), np.int32)
        num_labels = _FIRST_LABEL + len(graphones)
        tables = estimate_tables(tokens, order, num_labels, _DISCOUNT_SCALE, quiet=True)
        return cls(graphones, NgramTrie.of(tables))

    def _phone_error(self, truths: dict[str, list[tuple[str, ...]]]) -> float:
        errors = 0
        for word, variants in truths.items():
            guess = self.pronounce(word) or ()
            errors += min(kaldialign.edit_distance(phones, guess)["total"] for phones in variants)
        return errors / sum(len(variants[0]) for variants in truths.values())

    def pronounce(self, word: str) -> tuple[str, ...] | None:
        """The likeliest phones, or None if a letter is unknown or all of them are silent."""
        letters = "".join(map(self._nearest_known, _letters(word)))
        if not all(letter in self._choices for letter in letters):
            return None
        paths, _ = self._trie.best_paths([self._choices[letter] for letter in reversed(letters)])
        for path in paths[:, ::-1] - _FIRST_LABEL:
            if phones := tuple(phone for index in path for phone in self._graphones[index][1]):
                return phones
        return None

    def _nearest_known(self, letter: str) -> str:
        """The letter, or else its other case or its plain form. Unknown punctuation is silent."""
        if letter in self._choices:
            return letter
        if unicodedata.category(letter)[0] in "PC" or unicodedata.combining(letter):
            return ""
        parts = unicodedata.normalize("NFKD", letter)
        plain = "".join(part for part in parts if not unicodedata.combining(part))
        # Unicode does not decompose a letter with a stroke, but its name tells the plain one.
        name = unicodedata.name(letter, "").split()
        if name[:1] == ["LATIN"] and name[4:5] == ["WITH"] and len(name[3]) == 1:
            plain = name[3] if letter.isupper() else name[3].lower()
        for form in (letter, plain):
            for cased in (form, form.lower(), form.upper(), form.casefold()):
                if all(part in self._choices for part in cased):
                    return cased
        return letter

    def save(self, path: Path) -> None:
        """Write a NumPy .npz archive, whose first member is a description in JSON."""
        header = {"format": f"asrtrain {_KIND}", "version": _VERSION, "graphones": self._graphones}
        encoded = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with atomic_write(path) as stream:
            np.savez_compressed(stream, header=encoded, **self._trie.pack())  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Path) -> "G2p":
        try:
            with zipfile.ZipFile(path) as archive:
                # Reading a whole member tests its checksum, before any of it is believed.
                members = {name: archive.read(name) for name in archive.namelist()}
            arrays = {name[:-4]: np.load(io.BytesIO(data)) for name, data in members.items()}
            header = check_format(json.loads(arrays.pop("header").tobytes()), path, _KIND, _VERSION)
            graphones = [(letter, tuple(phones)) for letter, phones in header["graphones"]]
            return cls(graphones, NgramTrie.unpack(**arrays))
        except OSError as error:
            raise UserError(f"Cannot read the {_KIND} {path}: {error.strerror}.") from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            RuntimeError,
            TypeError,
            ValueError,
        ):
            raise UserError(
                f"{path} is damaged, or is not a {_KIND}. Restore it or make it again."
            ) from None


def _letters(word: str) -> str:
    """The word with accents joined to their letters, and Hangul syllables split into theirs."""
    return "".join(
        unicodedata.normalize("NFD", letter) if "\uac00" <= letter <= "\ud7a3" else letter
        for letter in unicodedata.normalize("NFC", word)
    )
