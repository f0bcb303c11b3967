"""Viterbi training: passes over the data that align, re-estimate and add Gaussians."""

import functools
import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asrtrain.base.files import copy_file
from asrtrain.base.logs import progress
from asrtrain.base.options import from_record, to_record
from asrtrain.base.outputs import JobsFailed, Output
from asrtrain.base.seeds import seeded
from asrtrain.decoder.aligner import (
    FIT_STRIDE,
    AlignmentError,
    AlignmentOptions,
    Fit,
    HmmAligner,
    check_length,
)
from asrtrain.features.feature_set import write_frame_shift
from asrtrain.gmm.alignment_jobs import (
    AlignmentReport,
    CorpusAlignmentOptions,
    Shard,
    Speech,
    open_speech,
    run_shards,
)
from asrtrain.gmm.am_diag_gmm import AmDiagGmm, moments_of
from asrtrain.gmm.baum_welch import accumulate_posteriors
from asrtrain.gmm.estimation import reestimated, with_smoothed_variances
from asrtrain.gmm.model import read_spec, write_final_mdl
from asrtrain.graph.training_graphs import GraphCompiler, TrainingGraph
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.jobs.arrays import cancellable, jobs_as_processes
from asrtrain.tables.codecs import INT_VECTOR
from asrtrain.tables.reading import read_archive
from asrtrain.tables.writing import writing_archive

log = logging.getLogger(__name__)


_CACHE_BYTES = 128 << 20


class Workspace:
    """The files through which training and its jobs talk."""

    def __init__(self, exp: Path) -> None:
        self.exp = exp
        self.path = exp / ".work"
        self.first_transitions = self.path / "transitions.mdl"
        self.model_file = self.path / "model.npz"

    def file(self, name: str, shard: int) -> Path:
        return self.path / f"{name}.{shard}.npz"

    def write_model(self, number: int, gmm: AmDiagGmm, transitions: TransitionModel) -> None:
        parts = gmm.offsets, gmm.weights, gmm.means, gmm.variances
        np.savez(self.model_file, number, transitions.log_probs, *parts)

    def read_model(self) -> tuple[int, AmDiagGmm, np.ndarray]:
        """The pass under way, its gmm, and the log probabilities of its transitions."""
        number, log_probs, *parts = read_arrays(self.model_file)
        return int(number), AmDiagGmm(*parts), log_probs


def read_arrays(path: Path) -> list[np.ndarray]:
    with np.load(path) as arrays:
        return list(arrays.values())


class Pass(NamedTuple):
    shards: list[Shard]
    realign: bool
    num_gaussians: int  # to aim at afterwards
    posterior_scale: float | None = None  # the acoustic scale of Baum-Welch, if not Viterbi


class GmmAccs(NamedTuple):
    gaussians: np.ndarray
    transitions: np.ndarray
    log_likelihood: np.ndarray


def growth(first: int, final: int, num_passes: int) -> list[int]:
    """The Gaussians after each pass. The last quarter of the passes only settle them."""
    growing = max(1, num_passes * 3 // 4)
    return [first + (final - first) * min(n, growing) // growing for n in range(1, num_passes + 1)]


def short_sample(speech: Speech, hours: float) -> list[str]:
    """About this much speech, from all speakers, and not from the longest utterances."""
    frames = speech.data.num_frames
    keys = [key for key in speech.keys if frames[key]]
    by_length = sorted(keys, key=frames.__getitem__)
    ends = np.cumsum([frames[key] for key in by_length]) * speech.data.frame_shift / 3600
    # The very shortest repeat a few words, so half of the utterances always take part.
    pool = sorted(by_length[: max(len(keys) // 2, int(np.searchsorted(ends, 1.5 * hours)) + 1)])
    share = hours / max(speech.hours(pool), hours)
    return [key for n, key in enumerate(pool) if n * share % 1 < share] or speech.keys


@contextmanager
def workspace(output: Output) -> Iterator[Workspace]:
    """Rebuild an exp dir. The workspace outlasts failed jobs, so a rerun resumes at their pass."""
    with output.rebuilding(model_file="final.mdl") as resuming:
        work = Workspace(output.directory)
        if not resuming:
            shutil.rmtree(work.path, ignore_errors=True)
        work.path.mkdir(exist_ok=True)
        try:
            yield work
        finally:
            open_cache.cache_clear()
            if not isinstance(sys.exception(), JobsFailed):
                shutil.rmtree(work.path, ignore_errors=True)


def write_first_model(
    speech: Speech, topology: Topology, tree: Tree, gmm: AmDiagGmm, work: Workspace
) -> None:
    """Store the model that the first pass starts from. Its input pipeline is already there."""
    transitions = TransitionModel.from_tree(topology, tree)
    tree.write(work.exp / "tree")
    copy_file(speech.lang.path / "phones.txt", work.exp / "phones.txt")
    write_frame_shift(work.exp, speech.data.frame_shift)
    transitions.write(work.first_transitions)
    work.write_model(1, gmm, transitions)


@jobs_as_processes()
def train(
    speech: Speech,
    passes: Sequence[Pass],
    work: Workspace,
    options: CorpusAlignmentOptions,
    seed: int,
) -> None:
    """Fill the exp dir with the model and with the alignments of the last pass, which realigns."""
    exp = work.exp
    cache = open_cache(speech, exp)  # once, for all local jobs
    first, gmm, log_probs = work.read_model()
    transitions = cache.transitions.with_log_probs(log_probs)
    for number, plan in enumerate(progress(passes[first - 1 :], "Training", "passes"), first):
        report, stats = _gather(speech, plan, number, number == len(passes), work, options)
        frames = stats.transitions.sum()
        if frames:
            log.info(
                "Pass %d of %d: %d Gaussians, log-likelihood %.3f a frame over %d frames.",
                number, len(passes), len(gmm.weights), stats.log_likelihood / frames, frames,
            )  # fmt: skip
        if not frames or number == len(passes):
            report.finish(exp, len(plan.shards), options.max_failed)
        random = seeded(seed, "splitting", number)
        gmm = reestimated(gmm, stats.gaussians, plan.num_gaussians, random)
        if plan.posterior_scale is not None:
            seen = np.unique(transitions.pdf_of[stats.transitions > 0])
            gmm = with_smoothed_variances(gmm, seen)
        transitions = transitions.reestimated(stats.transitions)
        work.write_model(number + 1, gmm, transitions)
    write_final_mdl(exp, transitions, gmm)


def _gather(
    speech: Speech,
    plan: Pass,
    number: int,
    last: bool,
    work: Workspace,
    options: CorpusAlignmentOptions,
) -> tuple[AlignmentReport, GmmAccs]:
    search = to_record(options.search)
    arguments = {"exp": work.exp, "realign": plan.realign, "last": last, "search": search}
    arguments["posterior_scale"] = plan.posterior_scale
    log_path = work.exp / "log" / f"pass{number}"
    report = run_shards(run_pass, speech, plan.shards, arguments, options.jobs, log_path)
    parts = (read_arrays(work.file("stats", shard.number)) for shard in plan.shards)
    totals = next(parts)
    for arrays in parts:
        for total, array in zip(totals, arrays, strict=True):
            total += array
    return report, GmmAccs(*totals)


class PassCache:
    """What stays the same in every pass. As many utterances as fit in a small cache stay ready."""

    def __init__(self, speech: Speech, exp: Path) -> None:
        self.speech = speech
        self.tree = Tree.read(exp / "tree")
        self.transitions = TransitionModel.read(Workspace(exp).first_transitions)
        self._pipeline = read_spec(exp).pipeline
        self._compiler = GraphCompiler(speech.lang, self.tree, self.transitions)
        self._frames: dict[str, np.ndarray] = {}
        self._graphs: dict[str, TrainingGraph] = {}
        self._room = _CACHE_BYTES

    def moments(self, key: str) -> np.ndarray:
        if (frames := self._frames.get(key)) is None:
            frames = self._pipeline.read(self.speech.data, key)
            self._keep(self._frames, key, frames)
        return moments_of(frames)

    def graph(self, key: str, frames: int) -> TrainingGraph:
        if (graph := self._graphs.get(key)) is None:
            check_length(frames, self._compiler.min_frames(word_ids := self.speech.word_ids(key)))
            graph = self._compiler.compile(word_ids)
            self._keep(self._graphs, key, graph)
        return graph

    def _keep(self, cache: dict[str, Any], key: str, value: np.ndarray | TrainingGraph) -> None:
        if value.nbytes <= self._room:
            self._room -= value.nbytes
            cache[key] = value


open_cache = functools.lru_cache(maxsize=1)(PassCache)


def run_pass(
    location: list[str],
    shards: list[list[Any]],
    exp: str,
    realign: bool,
    last: bool,
    search: dict[str, Any],
    posterior_scale: float | None,
) -> dict[str, Any]:
    """Write each shard's statistics. The last pass also leaves its alignments in the exp dir."""
    cache = open_cache(open_speech(*location), Path(exp))
    job = _PassJob(cache, Workspace(Path(exp)), from_record(AlignmentOptions, search), last)
    for shard in shards:
        job.gather(Shard(*shard), realign, posterior_scale)
    return vars(job.report)


class _PassJob:
    def __init__(
        self, cache: PassCache, work: Workspace, options: AlignmentOptions, last: bool
    ) -> None:
        self.report = AlignmentReport()
        self._cache, self._work, self._last = cache, work, last
        _, self._gmm, log_probs = work.read_model()
        transitions = cache.transitions.with_log_probs(log_probs)
        self._aligner = HmmAligner(cache.speech.lang, cache.tree, transitions, options)

    def gather(self, shard: Shard, realign: bool, posterior_scale: float | None) -> None:
        gmm, pdf_of = self._gmm, self._cache.transitions.pdf_of
        gaussians, counts, total = gmm.empty_stats(), np.zeros(len(pdf_of), np.int64), 0.0
        for key, moments, ids in self._align(shard) if realign else self._read_alignments(shard):
            if posterior_scale is None:
                scores = gmm.accumulate(moments, pdf_of[ids], gaussians)
            else:
                scores = gmm.aligned_scores(moments, pdf_of[ids])
                accumulate_posteriors(gmm, moments, pdf_of[ids], posterior_scale, gaussians)
            counts += np.bincount(ids, minlength=len(counts))
            total += scores.sum(dtype=float)
            if self._last:
                best = gmm.best_gaussian_scores(moments[::FIT_STRIDE])
                self.report.fits[key] = Fit.of(scores, best)
        np.savez(
            self._work.file("stats", shard.number), *GmmAccs(gaussians, counts, np.array(total))
        )

    def _archive(self, shard: Shard) -> Path:
        name = f"ali.{shard.number}"
        return self._work.exp / f"{name}.gz" if self._last else self._work.path / name

    def _read_alignments(self, shard: Shard) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for key, ids in read_archive(self._archive(shard), INT_VECTOR):
            yield key, self._cache.moments(key), ids

    def _align(self, shard: Shard) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        with writing_archive(self._archive(shard), INT_VECTOR) as writer:
            for key in cancellable(shard.keys):
                moments = self._cache.moments(key)
                try:
                    graph = self._cache.graph(key, len(moments))
                    found = self._aligner.search(graph, self._gmm.advancing(moments), len(moments))
                except AlignmentError as error:
                    self.report.failures[key] = str(error)
                else:
                    writer.write(key, found.labels)
                    yield key, moments, found.labels
