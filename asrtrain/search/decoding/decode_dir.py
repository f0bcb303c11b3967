"""The directory that `decode` makes, as later commands read it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.options import from_record, to_record
from asrtrain.base.outputs import fingerprint
from asrtrain.jobs.archives import numbered_archives
from asrtrain.search.decoding_options import Weights
from asrtrain.search.lattices.codec import LATTICE
from asrtrain.search.lattices.lattice import Lattice
from asrtrain.tables.reading import read_archive
from asrtrain.tables.symbols import SymbolTable

WEIGHTS_RECORD = "decode.json"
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


def record_weights(directory: Path, weights: Weights) -> None:
    write_json(directory / WEIGHTS_RECORD, "decode record", _VERSION, to_record(weights))
