"""Growing a triphone tree: statistics of states in context, questions, then greedy splits."""

import heapq
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.features.pipeline import InputPipeline
from asrtrain.features.streams import MAX_FRAME_GAP
from asrtrain.features.transforms import resample
from asrtrain.gmm.alignment_jobs import Speech, open_speech
from asrtrain.gmm.am_diag_gmm import means_and_variances, moments_of
from asrtrain.gmm.estimation import variance_floor
from asrtrain.gmm.model import read_spec
from asrtrain.gmm.training import Workspace, read_arrays
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel, phone_starts
from asrtrain.hmm.tree import PDF_CLASS, Node, Split, Table, Tree
from asrtrain.jobs.arrays import run_jobs, split_evenly
from asrtrain.jobs.options import JobOptions
from asrtrain.lang.lang_dir import LangDir

log = logging.getLogger(__name__)


_FOLD_ROWS = 100_000

LEFT, CENTRE, RIGHT, CLASS = range(4)
_MIN_LEAF_FRAMES = 100
# Scripts with thousands of letters have too many to cluster, and most are too rare to ask about.
_MAX_CLUSTERED_SETS = 256

Questions = list[frozenset[int]]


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
    check_some_aligned(used, speech, alignments)
    files = (work.file("contexts", number) for number in numbers)
    return summed(TreeStats(*read_arrays(path)) for path in files)


def check_some_aligned(used: int, speech: Speech, alignments: AlignmentDir) -> None:
    if not used:
        raise UserError(
            f"{alignments.path} aligns no utterance of {speech.data}. "
            "Run asrtrain align on this data first."
        )
    log.info("The tree grows from %d aligned utterances of %d.", used, len(speech.keys))


def count_contexts(location: list[str], ali: str, exp: str, archives: list[int]) -> int:
    """Write the statistics of each archive, and return the number of utterances in them."""
    speech, alignments = open_speech(*location), AlignmentDir(Path(ali))
    contexts = Contexts(speech.lang, alignments.transitions)
    counter = TreeAccumulator(speech, alignments, read_spec(Path(exp)).pipeline, contexts)
    for number in archives:
        np.savez(Workspace(Path(exp)).file("contexts", number), *summed(counter.read(number)))
    return counter.utterances


class TreeAccumulator:
    def __init__(
        self,
        speech: Speech,
        alignments: AlignmentDir,
        pipeline: InputPipeline,
        contexts: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.utterances = 0
        self._speech, self._alignments, self._pipeline = speech, alignments, pipeline
        self._keys = set(speech.keys)
        self._labels_per_frame = speech.data.frame_shift / alignments.frame_shift
        self._contexts = contexts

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


def summed(parts: Iterator[TreeStats]) -> TreeStats:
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


def phone_questions(stats: TreeStats, phone_sets: Sequence[Sequence[int]], dim: int) -> Questions:
    """Every cluster met while merging the phone sets by their sound, once for each pdf class.

    A left neighbour matters by how it ends, and a right one by how it starts.
    """
    from scipy.cluster.hierarchy import linkage  # slow to import

    set_of = {phone: index for index, phones in enumerate(phone_sets) for phone in phones}
    sets = np.array([set_of[phone] for phone in stats.contexts[:, CENTRE].tolist()])
    deviations = np.sqrt(variance_floor(stats.sums.sum(axis=0), dim))
    questions: Questions = []
    for pdf_class in np.unique(stats.contexts[:, CLASS]):
        rows = stats.contexts[:, CLASS] == pdf_class
        seen, sums = _sum_by(sets[rows], stats.sums[rows])
        common = np.argsort(-sums[:, 0], kind="stable")[:_MAX_CLUSTERED_SETS]
        clusters = [frozenset(phone_sets[index]) for index in seen[common]]
        if len(clusters) > 1:
            means = means_and_variances(sums[common], dim)[0] / deviations
            for first, second in linkage(means, "ward")[:-1, :2].astype(int):
                clusters.append(clusters[first] | clusters[second])
        questions += clusters
    return list(dict.fromkeys(questions))


def build_tree(
    stats: TreeStats,
    phone_sets: Sequence[Sequence[int]],
    topology: Topology,
    questions: Questions,
    num_leaves: int,
    dim: int,
) -> tuple[Tree, np.ndarray]:
    """The tree, and the statistics of each of its pdfs.

    Each pdf class of each phone set starts as a leaf. The split that gains most likelihood comes
    next, until there are `num_leaves` or no split leaves enough frames on both sides.
    """
    splitter = _Splitter(stats, questions, max(topology.hmms) + 1, dim)
    roots = []
    for phones in phone_sets:
        rows = np.flatnonzero(np.isin(stats.contexts[:, CENTRE], phones))
        classes = range(max(map(topology.num_pdf_classes, phones)))
        roots.append([_Cluster(rows[stats.contexts[rows, CLASS] == number]) for number in classes])
    splitter.grow(list(itertools.chain(*roots)), num_leaves)
    leaf_sums: list[np.ndarray] = []

    def node_of(cluster: _Cluster) -> Node:
        if cluster.division is None:
            leaf_sums.append(stats.sums[cluster.rows].sum(axis=0))
            return len(leaf_sums) - 1
        key, question, yes, no = cluster.division
        return Split(key, questions[question], node_of(yes), node_of(no))

    tables = [Table(PDF_CLASS, tuple(map(node_of, clusters))) for clusters in roots]
    return Tree(3, CENTRE, _choose_set(phone_sets, tables)), np.array(leaf_sums)


def _choose_set(phone_sets: Sequence[Sequence[int]], nodes: Sequence[Node]) -> Node:
    """Halve the sets until one is left. A table of phones would store each node many times."""
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    yes = _choose_set(phone_sets[:half], nodes[:half])
    no = _choose_set(phone_sets[half:], nodes[half:])
    return Split(CENTRE, frozenset(itertools.chain(*phone_sets[:half])), yes, no)


class _Division(NamedTuple):
    key: int
    question: int
    yes: "_Cluster"
    no: "_Cluster"


@dataclass
class _Cluster:
    rows: np.ndarray
    division: _Division | None = None


class _Splitter:
    def __init__(self, stats: TreeStats, questions: Questions, num_phones: int, dim: int) -> None:
        self._stats, self._dim = stats, dim
        self._floor = variance_floor(stats.sums.sum(axis=0), dim)
        self._answers = np.zeros((len(questions), num_phones), bool)
        for row, phones in zip(self._answers, questions, strict=True):
            row[list(phones)] = True

    def grow(self, leaves: list[_Cluster], num_leaves: int) -> None:
        queue: list[tuple[float, int, int, int, _Cluster]] = []
        order = itertools.count()

        def consider(leaf: _Cluster) -> None:
            gain, key, question = max(self._best(leaf.rows, key) for key in (LEFT, CENTRE, RIGHT))
            if gain > 0:
                heapq.heappush(queue, (-gain, next(order), key, question, leaf))

        for leaf in leaves:
            consider(leaf)
        for _ in range(num_leaves - len(leaves)):
            if not queue:
                break
            _, _, key, question, leaf = heapq.heappop(queue)
            said_yes = self._answers[question, self._stats.contexts[leaf.rows, key]]
            yes, no = _Cluster(leaf.rows[said_yes]), _Cluster(leaf.rows[~said_yes])
            leaf.division = _Division(key, question, yes, no)
            consider(yes)
            consider(no)

    def _best(self, rows: np.ndarray, key: int) -> tuple[float, int, int]:
        """(gain in log-likelihood, key, question) for the best question about one position."""
        if len(rows) < 2:
            return 0.0, key, 0
        phones, sums = _sum_by(self._stats.contexts[rows, key], self._stats.sums[rows])
        answers, total = self._answers[:, phones].astype(np.float64), sums.sum(axis=0)
        frames = answers @ sums[:, 0]
        allowed = np.flatnonzero(np.minimum(frames, total[0] - frames) >= _MIN_LEAF_FRAMES)
        if not len(allowed):
            return 0.0, key, 0
        yes = answers[allowed] @ sums
        gains = self._fit(yes) + self._fit(total - yes) - self._fit(total)
        return float(gains.max()), key, int(allowed[gains.argmax()])

    def _fit(self, sums: np.ndarray) -> np.ndarray:
        """The log-likelihood of frames under their own Gaussian, less a constant for each."""
        variances = np.maximum(means_and_variances(sums, self._dim)[1], self._floor)
        return -sums[..., 0] * np.log(variances).sum(axis=-1) / 2


def _sum_by(labels: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return distinct, np.add.reduceat(sums[order], starts)
