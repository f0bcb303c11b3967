"""The statistics of each state of each phone in each context that alignments show."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.features.feature_set import KALDI_FRAME_SHIFT, read_frame_shift
from asrtrain.features.streams import MAX_FRAME_GAP
from asrtrain.features.transforms import resample
from asrtrain.gmm.alignment_jobs import Speech, open_speech
from asrtrain.gmm.am_diag_gmm import moments_of
from asrtrain.gmm.model import read_spec
from asrtrain.gmm.training import Workspace, read_arrays
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.transitions import TransitionModel, phone_starts
from asrtrain.jobs.arrays import run_jobs, split_evenly
from asrtrain.jobs.options import JobOptions
from asrtrain.lang.lang_dir import LangDir

log = logging.getLogger(__name__)

_FOLD_ROWS = 100_000


class TreeStats(NamedTuple):
    """A row for each (left phone, phone, right phone, pdf class), with the sum of its moments.

    A neighbour is named by the first phone of its set, and silence has no neighbours.
    """

    contexts: np.ndarray
    sums: np.ndarray


def gather_tree_stats(
    speech: Speech, alignments: AlignmentDir, work: Workspace, jobs: JobOptions
) -> TreeStats:
    """Uses the input pipeline in the exp dir."""
    numbers = range(len(alignments.archives))
    shared = {"location": speech.location, "ali": alignments.path, "exp": work.exp}
    groups = split_evenly(numbers, jobs.count(len(numbers)))
    tasks = [{**shared, "archives": group} for group in groups]
    used = sum(run_jobs(count_contexts, tasks, jobs, work.exp / "log", "tree_stats"))
    if not used:
        raise UserError(
            f"{alignments.path} aligns no utterance of {speech.data}. "
            "Run asrtrain align on this data first."
        )
    log.info("The tree grows from %d aligned utterances of %d.", used, len(speech.keys))
    files = (work.file("contexts", number) for number in numbers)
    return _total(TreeStats(*read_arrays(path)) for path in files)


def count_contexts(location: list[str], ali: str, exp: str, archives: list[int]) -> int:
    """Write the statistics of each archive, and return the number of utterances in them."""
    counter = _TreeAccumulator(open_speech(*location), AlignmentDir(Path(ali)), Path(exp))
    for number in archives:
        np.savez(Workspace(Path(exp)).file("contexts", number), *_total(counter.read(number)))
    return counter.utterances


class _TreeAccumulator:
    def __init__(self, speech: Speech, alignments: AlignmentDir, exp: Path) -> None:
        self.utterances = 0
        self._speech, self._alignments, self._pipeline = speech, alignments, read_spec(exp).pipeline
        self._keys = set(speech.keys)
        shift = read_frame_shift(alignments.path) or KALDI_FRAME_SHIFT
        self._labels_per_frame = speech.data.frame_shift / shift
        self._contexts = Contexts(speech.lang, alignments.transitions)

    def read(self, number: int) -> Iterator[TreeStats]:
        archive = self._alignments.archives[number]
        for key, ids in self._alignments.read_archive(archive):
            if key not in self._keys or not len(ids):
                continue
            frames = self._pipeline.read(self._speech.data, key)
            contexts, ratio = self._contexts(ids), self._labels_per_frame
            fits = ratio != 1 and abs(len(ids) / ratio - len(frames)) <= MAX_FRAME_GAP
            if fits and len(ids) != len(frames):
                contexts = resample(contexts, ratio, len(frames))
            if len(frames) != len(contexts):
                raise UserError(
                    f"{archive}: {key} has {len(ids)} labels, and its features have {len(frames)} "
                    "frames. Align these features again."
                )
            self.utterances += 1
            starts = np.flatnonzero(np.diff(contexts, axis=0, prepend=-1).any(axis=1))
            sums = np.add.reduceat(moments_of(frames), starts, dtype=np.float64)
            yield TreeStats(contexts[starts], sums)


class Contexts:
    """Turns transition ids into a row of `TreeStats.contexts` for each frame."""

    def __init__(self, lang: LangDir, transitions: TransitionModel) -> None:
        self._transitions = transitions
        hmms = transitions.topology.hmms
        classes = [hmms[t.phone][t.hmm_state].forward_class for t in transitions.tied_states]
        self._class_of = np.array(classes)[transitions.tied_state_of]
        self._first_in_set = np.arange(max(hmms) + 1)
        for phones in lang.phone_sets:
            self._first_in_set[phones] = phones[0]
        self._is_speech = ~np.isin(np.arange(max(hmms) + 1), lang.silence_phones)

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        starts = phone_starts(self._transitions, ids)
        phones = self._transitions.phone_of[ids[starts]]
        around, speech = np.pad(self._first_in_set[phones], 1), self._is_speech[phones]
        windows = np.column_stack([around[:-2] * speech, phones, around[2:] * speech])
        windows = np.repeat(windows, np.diff(starts, append=len(ids)), axis=0)
        return np.column_stack([windows, self._class_of[ids]])


def _total(parts: Iterator[TreeStats]) -> TreeStats:
    """Sum the rows of equal contexts, often enough that few unsummed rows are held."""
    held: list[TreeStats] = []
    rows = 0
    for part in parts:
        if len(part.contexts):
            held.append(part)
            rows += len(part.contexts)
        if rows > _FOLD_ROWS:
            held, rows = [_fold(held)], 0
    return _fold(held) if held else TreeStats(np.zeros((0, 4), int), np.zeros((0, 0)))


def _fold(parts: list[TreeStats]) -> TreeStats:
    contexts, sums = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort(contexts.T)
    starts = np.flatnonzero(np.diff(contexts[order], axis=0, prepend=-1).any(axis=1))
    return TreeStats(contexts[order[starts]], np.add.reduceat(sums[order], starts))
