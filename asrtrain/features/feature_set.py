"""The features of a data dir, whether asrtrain or Kaldi made them."""

import logging
from collections import defaultdict
from contextlib import suppress
from functools import cached_property, reduce
from operator import add
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.outputs import fingerprint
from asrtrain.base.text_files import read_lines
from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.options import FbankOptions, MfccOptions
from asrtrain.features.record import ARCHIVE_FOLDER, RECORD_FILE, FeatureRecord
from asrtrain.tables.codecs import DOUBLE_MATRIX, MATRIX
from asrtrain.tables.scp import ScpEntry, read_scp, split_line

log = logging.getLogger(__name__)

_USUAL_FRAME_SHIFT = 0.01


class FeatureSet:
    """An index of the utterances that have features. Reading is thread-safe."""

    def __init__(self, data_dir: Path) -> None:
        self.directory = data_dir
        scp = data_dir / "feats.scp"
        if not scp.is_file():
            raise UserError(f"{scp} does not exist. Check the path, or run asrtrain make-fbank.")
        self._record = FeatureRecord.read(data_dir) if (data_dir / RECORD_FILE).exists() else None
        self._entries = read_scp(scp)
        if not self._entries:
            raise UserError(f"{scp} is empty. Make the features again.")
        self.options = self._recorded_options()
        self.kind = self.options.kind if self.options else "unknown"
        self._entries = self._relocated(self._entries)
        self.keys = sorted(self._entries)
        self._speakers = self._read_speakers()
        self._stats: dict[str, CmvnStats] = {}

    @cached_property
    def num_frames(self) -> dict[str, int]:
        """From the archives' headers, because utt2num_frames may be stale."""
        shapes = ((key, self._entries[key].shape()) for key in self.keys)
        return {key: self._check_shape(key, shape)[0] for key, shape in shapes}

    @cached_property
    def dim(self) -> int:
        for key in self.keys:
            if columns := self._entries[key].shape()[1]:
                return columns
        raise UserError(f"Every matrix in {self.directory}/feats.scp is empty. Make them again.")

    @cached_property
    def frame_shift(self) -> float:
        """In seconds."""
        return read_frame_shift(self.directory, self.options)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the features, statistics and speakers, and not with their location."""
        entries = [*(self._entries[key] for key in self.keys), *self._stats_entries.values()]
        sources = {(entry.source, entry.is_command) for entry in entries}
        digests = {name: fingerprint(name if command else Path(name)) for name, command in sources}
        lines = (
            f"{each.key} {digests[each.source]} {each.offset} {each.rows} {each.columns}"
            for each in entries
        )
        return fingerprint(*lines, *(self._speakers[key] for key in self.keys))

    def speaker_of(self, key: str) -> str:
        return self._speakers[key]

    def read(self, key: str) -> np.ndarray:
        """The stored float32 frames of an utterance, not normalised."""
        entry = self._entries[key]
        matrix = entry.read(MATRIX)
        if not np.isfinite(matrix).all():
            raise UserError(f"{entry.place}: the features hold NaN or infinity. Make them again.")
        return matrix.reshape(self._check_shape(key, matrix.shape))

    def speaker_stats(self, key: str) -> CmvnStats:
        """The statistics of the speaker of an utterance."""
        speaker = self._speakers[key]
        if speaker not in self._stats:
            self._stats[speaker] = self._load_stats(speaker)
        return self._stats[speaker]

    def global_stats(self) -> CmvnStats:
        """The statistics of all speakers together."""
        return reduce(add, (self.speaker_stats(keys[0]) for keys in self._keys_of.values()))

    def _check_shape(self, key: str, shape: tuple[int, ...]) -> tuple[int, int]:
        if shape[0] and shape[1] != self.dim:
            raise UserError(
                f"{self._entries[key].place}: the features have {shape[1]} dimensions, and earlier "
                f"ones in {self.directory} have {self.dim}. Make them all with the same options."
            )
        return shape[0], self.dim

    def _recorded_options(self) -> FbankOptions | MfccOptions | None:
        """Nothing, if feats.scp has since been pointed at other features or at some columns."""
        if self._record is None:
            return None
        folder = self._record.made_in / ARCHIVE_FOLDER
        sources = {entry.source for entry in self._entries.values()}
        ours = all(Path(source).parent == folder for source in sources)
        whole = all(entry.columns == slice(None) for entry in self._entries.values())
        return self._record.options if ours and whole else None

    def _relocated(self, entries: dict[str, ScpEntry]) -> dict[str, ScpEntry]:
        """A moved or copied dir reads its own archives, not those at the paths in its indexes."""
        if self._record is None or self._record.made_in == self.directory.resolve():
            return entries
        old, new = self._record.made_in / ARCHIVE_FOLDER, self.directory / ARCHIVE_FOLDER
        sources = {Path(source) for source in {entry.source for entry in entries.values()}}
        moved = {
            str(source): str(new / source.name)
            for source in sources
            if source.parent == old and (new / source.name).is_file()
        }
        return {
            key: entry._replace(source=moved.get(entry.source, entry.source))
            for key, entry in entries.items()
        }

    def _read_speakers(self) -> dict[str, str]:
        path = self.directory / "utt2spk"
        if not path.exists():
            log.warning("%s does not exist, so each utterance counts as a speaker.", path)
            return {key: key for key in self.keys}
        speakers = dict(split_line(line, f"{path}:{number}") for number, line in read_lines(path))
        if missing := [key for key in self.keys if key not in speakers]:
            raise UserError(
                f"{path} lacks {first_few(missing)}, which feats.scp has. "
                "Add them, or make the features again."
            )
        return speakers

    @cached_property
    def _keys_of(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key in self.keys:
            keys[self._speakers[key]].append(key)
        return dict(keys)

    @cached_property
    def _stats_entries(self) -> dict[str, ScpEntry]:
        path = self.directory / "cmvn.scp"
        return self._relocated(read_scp(path)) if path.exists() else {}

    def _load_stats(self, speaker: str) -> CmvnStats:
        entry = self._stats_entries.get(speaker)
        if entry is None:
            return reduce(add, (CmvnStats.of(self.read(key)) for key in self._keys_of[speaker]))
        matrix = entry.read(DOUBLE_MATRIX)
        if matrix.shape != (2, self.dim + 1) or not np.isfinite(matrix).all() or matrix[0, -1] < 1:
            raise UserError(
                f"{entry.place}: these are not CMVN statistics of {self.dim}-dimensional features. "
                f"Delete {self.directory / 'cmvn.scp'} to have them computed as needed."
            )
        return CmvnStats(matrix)


def read_frame_shift(data: Path, options: FbankOptions | MfccOptions | None = None) -> float:
    """In seconds: as the data dir states it, or else as its features' options do."""
    path = data / "frame_shift"
    if not path.exists():
        return options.seconds_per_frame if options else _USUAL_FRAME_SHIFT
    text = " ".join(line for _, line in read_lines(path))
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise UserError(f"{path} must hold the frame shift in seconds, such as 0.01.")
