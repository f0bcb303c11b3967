"""The directory that `decode` makes, as later commands read it."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json, write_lines
from asrtrain.base.options import from_record, to_record
from asrtrain.base.outputs import fingerprint
from asrtrain.base.text_files import read_lines
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.jobs.archives import numbered_archives
from asrtrain.lattice.codec import LATTICE
from asrtrain.lattice.lattice import Lattice
from asrtrain.lattice.weights import Weights
from asrtrain.tables.reading import read_archive
from asrtrain.tables.symbols import SymbolTable

WEIGHTS_RECORD = "decode.json"
_DATA_NOTE = "data_dir"
_VERSION = 1


class DecodeDir:
    """One of Kaldi's will do, once the graph's words.txt is copied into it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._archives = numbered_archives(path, "lat", "decode")
        if not (path / "words.txt").is_file():
            raise UserError(f"{path} has no words.txt. Copy the graph's into it.")
        self._words = SymbolTable.read(path / "words.txt")

    @property
    def fingerprint(self) -> str:
        return fingerprint(*self._archives, self.path / "words.txt", self.path / WEIGHTS_RECORD)

    @property
    def weights(self) -> Weights:
        """Those that the search ran with, or the defaults if nothing records them."""
        record = self.path / WEIGHTS_RECORD
        if not record.exists():
            return Weights()
        try:
            return from_record(Weights, read_json(record, "decode record", _VERSION))
        except ValueError as error:
            raise UserError(f"{record} is damaged: {error} Decode again.") from None

    def utterances(self) -> list[str]:
        """Those in `text`, which also has a line for any that has no lattice."""
        text = self.path / "text"
        return list(read_transcripts(text)) if text.exists() else [k for k, _ in self.lattices()]

    def lattices(self) -> Iterator[tuple[str, Lattice]]:
        for archive in self._archives:
            yield from read_archive(archive, LATTICE)

    def spell(self, words: Iterable[int]) -> list[str]:
        try:
            return [self._words.symbol_of(word) for word in words]
        except KeyError as error:
            raise UserError(
                f"{self.path / 'words.txt'} lacks the lattices' word {error}. Copy the graph's."
            ) from None

    def write_best_words(
        self, lattices: Iterable[tuple[str, Lattice]], weights: Weights, path: Path
    ) -> dict[str, list[str]]:
        """Write a text of the best paths, and return it. An utterance with no lattice is empty."""
        text = self.path / "text"
        listed = read_transcripts(text) if text.exists() else ()
        found: dict[str, list[str]] = {key: [] for key in listed}
        for key, lattice in lattices:
            found[key] = self.spell(lattice.hypothesis(lattice.best_path(weights)).words)
        write_lines(path, (" ".join([key, *words]) for key, words in sorted(found.items())))
        return found


def record_data_dir(directory: Path, data: Path) -> None:
    """For reports. It is no output's product, because moving the data changes no result."""
    write_lines(directory / _DATA_NOTE, [os.path.relpath(data.resolve(), directory.resolve())])


def recorded_data_dir(directory: Path) -> Path | None:
    lines = read_lines(note) if (note := directory / _DATA_NOTE).is_file() else ()
    return next((directory / line for _, line in lines), None)


def record_weights(directory: Path, weights: Weights) -> None:
    write_json(directory / WEIGHTS_RECORD, "decode record", _VERSION, to_record(weights))
