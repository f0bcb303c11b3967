"""Named inputs beside the features, such as a vector for each speaker."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import fingerprint
from asrtrain.tables.array_store import ArrayStore
from asrtrain.tables.codecs import MATRIX_OR_VECTOR
from asrtrain.tables.reading import read_table

MAX_FRAME_GAP = 4


class Stream:
    """One table, keyed by utterance or by speaker. A single row serves for every frame."""

    def __init__(self, name: str, rspecifier: str) -> None:
        self.name = name
        self.dim = 0
        self._place = f"The stream {name} ({rspecifier})"
        self._store = ArrayStore(np.float32)
        for key, rows in read_table(rspecifier, MATRIX_OR_VECTOR):
            self.dim = self.dim or rows.shape[1]
            if not rows.size or rows.shape[1] != self.dim:
                raise UserError(
                    f"{self._place} has {rows.shape[1]} dimensions for {key}, and {self.dim} "
                    "before it. Give every entry the same number, and at least one."
                )
            if not np.isfinite(rows).all():
                raise UserError(f"{self._place} has NaN or infinity for {key}. Make it again.")
            self._store.add(key, rows)
        self.fingerprint = self._store.fingerprint

    def entry_for(self, utterance: str, speaker: str, frames: int) -> str:
        """The key that serves an utterance. It is an error if none does."""
        key = utterance if utterance in self._store else speaker
        if key not in self._store:
            raise UserError(
                f"{self._place} has no entry for {utterance} or its speaker {speaker}. Add one."
            )
        rows = self._store.shape(key)[0]
        if rows != 1 and abs(rows - frames) > MAX_FRAME_GAP:
            raise UserError(
                f"{self._place} has {rows} rows for {utterance}, which has {frames} frames. "
                "Give one row, or one for each frame."
            )
        return key

    def rows(self, utterance: str, speaker: str, frames: int) -> np.ndarray:
        rows = self._store.read(self.entry_for(utterance, speaker, frames))
        return rows[np.minimum(np.arange(frames), len(rows) - 1)]


class Streams:
    """Streams in the order in which their columns follow the features."""

    def __init__(self, rspecifiers: Mapping[str, str]) -> None:
        self._streams = [Stream(name, rspecifier) for name, rspecifier in rspecifiers.items()]
        self.dims = {stream.name: stream.dim for stream in self._streams}
        self.fingerprint = fingerprint(
            *(stream.name + stream.fingerprint for stream in self._streams)
        )

    def check(self, utterance: str, speaker: str, frames: int) -> None:
        for stream in self._streams:
            stream.entry_for(utterance, speaker, frames)

    def columns(self, utterance: str, speaker: str, frames: int) -> list[np.ndarray]:
        return [stream.rows(utterance, speaker, frames) for stream in self._streams]


def parse_stream_flags(flags: Sequence[str]) -> dict[str, str]:
    rspecifiers: dict[str, str] = {}
    for flag in flags:
        if not (parts := re.fullmatch(r"([\w-]+)=(.+)", flag, re.DOTALL)):
            raise UserError(f"--stream takes NAME=RSPECIFIER, as in ivector=scp:iv.scp: {flag!r}.")
        if parts[1] in rspecifiers:
            raise UserError(f"--stream names {parts[1]} twice. Give each stream its own name.")
        rspecifiers[parts[1]] = parts[2]
    return rspecifiers


def streams_in(data: Path, names: Iterable[str]) -> dict[str, str]:
    """The rspecifiers of those streams that a data dir has, as NAME.scp."""
    indexes = {name: data / f"{name}.scp" for name in names}
    return {name: f"scp:{index}" for name, index in indexes.items() if index.is_file()}
