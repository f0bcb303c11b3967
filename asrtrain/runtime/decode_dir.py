"""The directory that `decode` makes: as its jobs fill it, and as later commands read it."""

import itertools
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import BinaryIO

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, read_lines, write_json, write_lines
from asrtrain.base.options import from_record, to_record
from asrtrain.base.outputs import fingerprint
from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.decoder.word_times import TimedWord
from asrtrain.graph.spelt_words import first_piece, whole_words
from asrtrain.jobs.arrays import numbered_archives
from asrtrain.lattice.codec import LATTICE
from asrtrain.lattice.lattice import Lattice
from asrtrain.lattice.weights import Weights
from asrtrain.tables.reading import read_archive
from asrtrain.tables.symbols import SymbolTable

log = logging.getLogger(__name__)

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
        self.words = SymbolTable.read(path / "words.txt")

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
        return list(read_transcripts(text)) if text.exists() else [k for k, _ in self._entries()]

    def lattices(self) -> Iterator[tuple[str, Lattice]]:
        first = first_piece(self.words)
        for key, lattice in self._entries():
            if lattice is None:
                log.warning("The lattice of %s in %s is empty, so it has no words.", key, self.path)
            else:
                yield key, replace(lattice, first_piece=first)

    def _entries(self) -> Iterator[tuple[str, Lattice | None]]:
        for archive in self._archives:
            yield from read_archive(archive, LATTICE)

    def spell(self, words: Iterable[int]) -> list[str]:
        return whole_words(self.symbols(words))

    def symbols(self, words: Iterable[int]) -> list[str]:
        try:
            return [self.words.symbol_of(word) for word in words]
        except KeyError as error:
            raise UserError(
                f"{self.path / 'words.txt'} lacks the lattices' word {error}. Copy the graph's."
            ) from None

    def write_best_words(
        self, lattices: Iterable[tuple[str, Lattice]], weights: Weights, path: Path
    ) -> dict[str, list[str]]:
        """Write a text of the best paths, and return it. An utterance with no lattice is empty."""
        found: dict[str, list[str]] = {key: [] for key in self.utterances()}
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


def write_result(stream: BinaryIO, key: str, words: list[str], timed: list[TimedWord]) -> None:
    stream.write(f"{json.dumps([key, words, list(map(astuple, timed))])}\n".encode())


class JobResults:
    """An index into the jobs' files, so that results can be read in any order."""

    def __init__(self, parts: Sequence[Path]) -> None:
        self._places: dict[str, tuple[Path, int]] = {}
        for part in parts:
            with part.open("rb") as stream:
                offset = 0
                for line in stream:
                    self._places[json.loads(line)[0]] = part, offset
                    offset += len(line)

    def text_lines(self, data: DataDir) -> Iterator[str]:
        return (" ".join([key, *self._read(key)[0]]) for key in data.utterances)

    def confidences(self, data: DataDir) -> Iterator[tuple[str, list[float]]]:
        return ((key, [word.confidence for word in self._read(key)[1]]) for key in data.utterances)

    def ctm_lines(self, data: DataDir, channels: dict[str, tuple[str, str]]) -> Iterator[str]:
        """In recording time, and in sclite's order: by recording, channel and start."""

        def track_of(key: str) -> tuple[str, str]:
            recording = data.utterances[key].recording
            return channels.get(recording, (recording, "1"))

        for track, keys in itertools.groupby(sorted(data.utterances, key=track_of), track_of):
            words = [
                replace(word, start=word.start + (data.utterances[key].start or 0.0))
                for key in keys
                for word in self._read(key)[1]
            ]
            for word in sorted(words, key=lambda timed: timed.start):
                yield word.ctm_line(*track)

    def _read(self, key: str) -> tuple[list[str], list[TimedWord]]:
        if key not in self._places:
            return [], []
        part, offset = self._places[key]
        with part.open("rb") as stream:
            stream.seek(offset)
            _, words, timed = json.loads(stream.readline())
        return words, [TimedWord(*fields) for fields in timed]


def read_channels(path: Path) -> dict[str, tuple[str, str]]:
    """Each recording's file and channel from a reco2file_and_channel, which need not exist."""
    channels = {}
    for number, line in read_lines(path) if path.exists() else ():
        if len(fields := line.split()) != 3:
            raise UserError(f"{path}:{number}: expected a recording, a file and a channel.")
        channels[fields[0]] = fields[1], fields[2]
    return channels
