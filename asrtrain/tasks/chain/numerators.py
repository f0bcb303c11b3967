"""Numerators: the aligned phones in their order, each free to move within a tolerance."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asrtrain.features.streams import MAX_FRAME_GAP
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.transitions import phone_starts
from asrtrain.hmm.tree import Tree
from asrtrain.tables.array_store import ArrayStore
from asrtrain.tasks.chain.denominator import STAY, PhoneLm

IMPOSSIBLE = -1e30  # finite, so that no gradient is NaN


class PhoneAlignments:
    """Each utterance's phones, and the frames of the features at which they start."""

    def __init__(self, alignments: AlignmentDir, frame_shift: float) -> None:
        self._store, transitions = ArrayStore(np.int32), alignments.transitions
        self._frames_per_label = alignments.frame_shift / frame_shift
        for key, ids in alignments.transition_ids():
            if len(ids):
                starts = phone_starts(transitions, ids)
                ends = np.append(starts[1:], len(ids))
                self._store.add(key, np.stack([transitions.phone_of[ids[starts]], ends]))

    @property
    def fingerprint(self) -> str:
        return self._store.fingerprint

    def phones(self, key: str) -> list[int]:
        return self._store.read(key)[0].tolist()

    def boundaries(self, key: str, frames: int) -> np.ndarray:
        """From 0 to `frames`, to which augmentation may have stretched the utterance."""
        ends = self._store.read(key)[1]
        return np.append(0.0, ends * float(frames) / ends[-1])

    def fault(self, key: str, frames: int, stride: int, stretch: float = 0.0) -> str | None:
        """Why an utterance cannot be used, if its frames may shrink by the fraction `stretch`."""
        if key not in self._store:
            return "no alignment"
        phones, ends = self._store.read(key)
        gap = abs(ends[-1] * self._frames_per_label - frames)
        if gap > MAX_FRAME_GAP * max(1, self._frames_per_label):
            return f"{frames} frames but {ends[-1]} labels"
        if len(phones) <= (steps := round(frames * (1 - stretch)) // stride):
            return None
        options = "--subsampling and --time-stretch leave" if stretch else "--subsampling leaves"
        return f"too short: it has {len(phones)} phones, and {options} {steps} steps"


class Window(NamedTuple):
    """Some frames of an utterance that has `total` frames."""

    key: str
    first: int
    frames: int
    total: int


class Numerators(NamedTuple):
    """A minibatch's chains of phones, each field [windows, phones]. Padding has no steps."""

    entry_pdfs: np.ndarray
    loop_pdfs: np.ndarray
    earliest: np.ndarray  # the first step that a phone may take
    end: np.ndarray  # the first that it may not
    entry_log_probs: np.ndarray  # from the phone before
    first_entry_log_probs: np.ndarray  # of starting the window with each of the two pdfs
    first_loop_log_probs: np.ndarray


class NumeratorBuilder(NamedTuple):
    """`stride` is the frames in a step, and `tolerance` is in frames too."""

    alignments: PhoneAlignments
    tree: Tree
    lm: PhoneLm
    first_log_probs: np.ndarray
    stride: int
    tolerance: float

    def build(self, windows: Sequence[Window]) -> Numerators:
        rows = [list(self._phones(window)) for window in windows]
        table = np.zeros((len(rows), max(map(len, rows)), len(Numerators._fields)))
        for padded, phones in zip(table, rows, strict=True):
            padded[: len(phones)] = phones
        fields = table.transpose(2, 0, 1).copy()
        return Numerators(*fields[:4].astype(np.int64), *fields[4:])

    def pdf_counts(self, keys: Sequence[str], lengths: np.ndarray) -> np.ndarray:
        """The steps that each pdf has in the alignments as they are."""
        counts = np.zeros(self.tree.num_pdfs)
        for key, frames in zip(keys, lengths, strict=True):
            phones = self.alignments.phones(key)
            entries, loops = zip(*map(self.tree.biphone_pdfs, [0, *phones], phones), strict=True)
            steps = np.diff(self.alignments.boundaries(key, frames)) / self.stride
            np.add.at(counts, list(entries), 1)
            np.add.at(counts, list(loops), np.maximum(steps - 1, 0))
        return counts

    def _phones(self, window: Window) -> Iterator[tuple[float, ...]]:
        phones = self.alignments.phones(window.key)
        earliest, end = self._steps(window)
        first = int(np.searchsorted(end, 0, side="right"))
        last = int(np.searchsorted(earliest, -(-window.frames // self.stride)))
        for i in range(first, last):
            biphone = phones[i - 1] if i else 0, phones[i]
            entry, loop = self.tree.biphone_pdfs(*biphone)
            log_prob = self.lm.log_prob(*biphone) + math.log(1 - STAY)
            may_enter = end[i - 1] >= 0 if i else earliest[0] == 0
            yield (
                *(entry, loop, earliest[i], end[i], log_prob),
                self.first_log_probs[entry] if may_enter else IMPOSSIBLE,
                self.first_log_probs[loop] if earliest[i] < 0 else IMPOSSIBLE,
            )

    def _steps(self, window: Window) -> np.ndarray:
        """For each phone of the utterance, `earliest` and `end`, from the window's first step."""
        boundaries = self.alignments.boundaries(window.key, window.total)
        # Each phone needs a step. Crowded ones spread out, so that there is always a path.
        soonest = self.stride * np.arange(len(boundaries))
        spare = window.total - soonest[-1]
        delays = np.maximum.accumulate(boundaries - soonest).clip(0, spare)
        starts = soonest[:-1] + np.maximum(delays[:-1] - self.tolerance, 0)
        ends = soonest[1:] + np.minimum(delays[1:] + self.tolerance, spare)
        steps = (np.stack([starts, ends]) - window.first) / self.stride
        return np.ceil(steps.round(6)).astype(np.int64)
