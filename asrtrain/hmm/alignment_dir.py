"""A directory of alignments, written by asrtrain or by Kaldi."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import fingerprint
from asrtrain.features.feature_set import KALDI_FRAME_SHIFT, read_frame_shift
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.jobs.arrays import numbered_archives
from asrtrain.tables.codecs import INT_VECTOR
from asrtrain.tables.reading import read_archive


class AlignmentDir:
    """Holds final.mdl, num_jobs, and ali.1.gz onwards with a transition id for each frame."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.archives = numbered_archives(path, "ali", "train-mono, train-tri, align or Kaldi")
        if not (path / "final.mdl").is_file():
            raise UserError(
                f"{path} lacks final.mdl, which gives its alignments their meaning. "
                "Copy it from the model that made them."
            )

    @cached_property
    def transitions(self) -> TransitionModel:
        return TransitionModel.read(self.path / "final.mdl")

    @cached_property
    def frame_shift(self) -> float:
        """The seconds in a label. Kaldi records none."""
        return read_frame_shift(self.path) or KALDI_FRAME_SHIFT

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.path / "final.mdl", *self.archives)

    def transition_ids(self) -> Iterator[tuple[str, np.ndarray]]:
        for archive in self.archives:
            yield from self.read_archive(archive)

    def pdfs(self) -> Iterator[tuple[str, np.ndarray]]:
        for key, ids in self.transition_ids():
            yield key, self.transitions.pdf_of[ids]

    def read_archive(self, archive: Path) -> Iterator[tuple[str, np.ndarray]]:
        """The transition ids in one of `archives`."""
        largest = len(self.transitions.pdf_of) - 1
        for key, ids in read_archive(archive, INT_VECTOR):
            if len(ids) and not 1 <= ids.min() <= ids.max() <= largest:
                raise UserError(
                    f"{archive}: {key} has ids from {ids.min()} to {ids.max()}, but the transition "
                    f"ids of {self.path / 'final.mdl'} run from 1 to {largest}. Align again, or "
                    "restore the model that made these alignments."
                )
            yield key, ids
