"""Data dirs opened for their features and transcripts, whether asrtrain or Kaldi made them."""

import logging
from collections import defaultdict
from contextlib import suppress
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import read_lines, write_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.extractor import ExtractorOptions
from asrtrain.features.feature_type import ARCHIVE_FOLDER, RECORD_FILE, FeatureRecord, FeatureType
from asrtrain.tables.codecs import DOUBLE_MATRIX, MATRIX
from asrtrain.tables.scp import ScpEntry, read_scp, split_line

log = logging.getLogger(__name__)

KALDI_FRAME_SHIFT = 0.01


class _Index(NamedTuple):
    """The tables of one data dir."""

    directory: Path
    options: ExtractorOptions | None
    features: dict[str, ScpEntry]
    stats: dict[str, ScpEntry]
    speakers: dict[str, str]


class FeatureSet:
    """The utterances that have features, in one or more data dirs. Reading is thread-safe.

    `keys` are sorted within each dir. Only the index is held in memory.
    """

    def __init__(self, *directories: Path) -> None:
        self.directories = directories
        self._indexes = [_read_index(directory) for directory in directories]
        self._index_of: dict[str, _Index] = {}
        for index in self._indexes:
            for key in index.features:
                if self._index_of.setdefault(key, index) is not index:
                    raise UserError(
                        f"{key} is in both {self.directory_of(key)} and {index.directory}. "
                        "Give each utterance its own id, and name each data dir once."
                    )
        self.keys = list(self._index_of)
        self._stats: dict[tuple[Path, str], CmvnStats] = {}
        for index in self._indexes[1:]:
            self.check_alike(_type_of(index), index.directory)

    def __str__(self) -> str:
        return ", ".join(map(str, self.directories))

    @cached_property
    def type(self) -> FeatureType:
        return _type_of(self._indexes[0])

    @cached_property
    def frame_shift(self) -> float:
        """In seconds."""
        options = self._indexes[0].options
        usual = options.seconds_per_frame if options else KALDI_FRAME_SHIFT
        return read_frame_shift(self.directories[0]) or usual

    @cached_property
    def num_frames(self) -> dict[str, int]:
        """From the archives' headers, because utt2num_frames may be stale."""
        return {key: self._check_shape(key, self._entry(key).shape())[0] for key in self.keys}

    @cached_property
    def transcripts(self) -> dict[str, tuple[str, ...]]:
        """All of each dir's `text`, which every dir must have, so some may lack features."""
        found: dict[str, tuple[str, ...]] = {}
        for index in self._indexes:
            path = index.directory / "text"
            lines = read_transcripts(path) if path.exists() else {}
            if lines.keys().isdisjoint(index.features):
                raise UserError(f"This needs transcripts of the features. Put them in {path}.")
            found |= {key: lines[key] for key in lines if self._index_of.get(key, index) is index}
        return found

    @cached_property
    def fingerprints(self) -> list[str]:
        """Each dir's changes with its features, statistics and speakers, not with their place."""
        return list(map(_fingerprint, self._indexes))

    def check_alike(self, other: FeatureType, name: object) -> None:
        """Refuse other features that one model is to read beside these."""
        if difference := other.difference(self.type):
            raise UserError(
                f"{name} has {difference[0]}, and {self.directories[0]} has {difference[1]}. "
                "Make them with the same options."
            )

    def directory_of(self, key: str) -> Path:
        return self._index_of[key].directory

    def speaker_of(self, key: str) -> str:
        return self._index_of[key].speakers[key]

    def read(self, key: str) -> np.ndarray:
        """The stored float32 frames of an utterance, not normalised."""
        entry = self._entry(key)
        matrix = entry.read(MATRIX)
        if not np.isfinite(matrix).all():
            raise UserError(f"{entry.place}: the features hold NaN or infinity. Make them again.")
        return matrix.reshape(self._check_shape(key, matrix.shape))

    def speaker_stats(self, key: str) -> CmvnStats:
        """The CMVN statistics of the speaker of an utterance."""
        speaker = self.directory_of(key), self.speaker_of(key)
        if speaker not in self._stats:
            self._stats[speaker] = self._load_stats(self._index_of[key], speaker[1])
        return self._stats[speaker]

    def _entry(self, key: str) -> ScpEntry:
        return self._index_of[key].features[key]

    def _check_shape(self, key: str, shape: tuple[int, ...]) -> tuple[int, int]:
        if shape[0] and shape[1] != self.type.dim:
            raise UserError(
                f"{self._entry(key).place}: the features have {shape[1]} dimensions, and earlier "
                f"ones in {self} have {self.type.dim}. Make them all with the same options."
            )
        return shape[0], self.type.dim

    @cached_property
    def _keys_of(self) -> dict[tuple[Path, str], list[str]]:
        keys = defaultdict(list)
        for key in self.keys:
            keys[self.directory_of(key), self.speaker_of(key)].append(key)
        return dict(keys)

    def _load_stats(self, index: _Index, speaker: str) -> CmvnStats:
        if (entry := index.stats.get(speaker)) is None:
            keys = self._keys_of[index.directory, speaker]
            return reduce(add, (CmvnStats.of(self.read(key)) for key in keys))
        matrix, dim = entry.read(DOUBLE_MATRIX), self.type.dim
        if matrix.shape != (2, dim + 1) or not np.isfinite(matrix).all() or matrix[0, -1] < 1:
            raise UserError(
                f"{entry.place}: these are not CMVN statistics of {dim}-dimensional features. "
                f"Delete {index.directory / 'cmvn.scp'} to have them computed as needed."
            )
        return CmvnStats(matrix)


def read_frame_shift(directory: Path) -> float | None:
    """In seconds, if a data dir or an alignment dir states it."""
    path = directory / "frame_shift"
    if not path.exists():
        return None
    text = " ".join(line for _, line in read_lines(path))
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise UserError(f"{path} must hold the frame shift in seconds, such as 0.01.")


def write_frame_shift(directory: Path, seconds: float) -> None:
    write_lines(directory / "frame_shift", [f"{seconds:.10g}"])


def _read_index(directory: Path) -> _Index:
    scp, cmvn = directory / "feats.scp", directory / "cmvn.scp"
    if not scp.is_file():
        raise UserError(f"{scp} does not exist. Check the path, or run asrtrain make-fbank.")
    record = FeatureRecord.read(directory) if (directory / RECORD_FILE).exists() else None
    if not (features := dict(sorted(read_scp(scp).items()))):
        raise UserError(f"{scp} is empty. Make the features again.")
    options, stats = None, read_scp(cmvn) if cmvn.exists() else {}
    if record is not None:
        # feats.scp may since have been pointed at other features, or at some of the columns.
        folder = record.made_in / ARCHIVE_FOLDER
        sources = {(entry.source, entry.columns == slice(None)) for entry in features.values()}
        if all(whole and Path(source).parent == folder for source, whole in sources):
            options = record.options
        if record.made_in != directory.resolve():
            features, stats = (_relocated(table, folder, directory) for table in (features, stats))
    return _Index(directory, options, features, stats, _read_speakers(directory, list(features)))


def _relocated(entries: dict[str, ScpEntry], old: Path, directory: Path) -> dict[str, ScpEntry]:
    """A moved or copied dir reads its own archives, not those at the paths in its indexes."""
    new = directory / ARCHIVE_FOLDER
    sources = map(Path, {entry.source for entry in entries.values()})
    moved = {
        str(source): str(new / source.name)
        for source in sources
        if source.parent == old and (new / source.name).is_file()
    }
    return {
        key: entry._replace(source=moved.get(entry.source, entry.source))
        for key, entry in entries.items()
    }


def _read_speakers(directory: Path, keys: list[str]) -> dict[str, str]:
    path = directory / "utt2spk"
    if not path.exists():
        log.warning("%s does not exist, so each utterance counts as a speaker.", path)
        return {key: key for key in keys}
    speakers = dict(split_line(line, f"{path}:{number}") for number, line in read_lines(path))
    if missing := [key for key in keys if key not in speakers]:
        raise UserError(
            f"{path} lacks {first_few(missing)}, which feats.scp has. "
            "Add them, or make the features again."
        )
    return speakers


def _type_of(index: _Index) -> FeatureType:
    for entry in index.features.values():
        if dim := entry.shape()[1]:
            return FeatureType(
                dim, index.options.kind if index.options else "unknown", index.options
            )
    raise UserError(f"Every matrix in {index.directory}/feats.scp is empty. Make them again.")


def _fingerprint(index: _Index) -> str:
    entries = [*index.features.values(), *index.stats.values()]
    sources = {(entry.source, entry.is_command) for entry in entries}
    digests = {name: fingerprint(name if command else Path(name)) for name, command in sources}
    lines = (
        f"{entry.key} {digests[entry.source]} {entry.offset} {entry.rows} {entry.columns}"
        for entry in entries
    )
    return fingerprint(*lines, *(index.speakers[key] for key in index.features))
