"""Viterbi training: passes over the data that align, re-estimate and add Gaussians."""

import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from asrtrain.base.files import copy_file
from asrtrain.base.logs import progress
from asrtrain.base.options import to_record
from asrtrain.base.outputs import JobsFailed, Output
from asrtrain.base.seeds import seeded
from asrtrain.features.feature_set import write_frame_shift
from asrtrain.gmm.alignment_jobs import CorpusAlignmentOptions, Report, Shard, Speech, run_shards
from asrtrain.gmm.am_diag_gmm import AmDiagGmm
from asrtrain.gmm.estimation import reestimated
from asrtrain.gmm.model import write_final_mdl
from asrtrain.gmm.passes import Stats, Workspace, open_cache, read_arrays, run_pass
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.jobs.arrays import jobs_as_processes

log = logging.getLogger(__name__)


class Pass(NamedTuple):
    shards: list[Shard]
    realign: bool
    num_gaussians: int  # to aim at afterwards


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


def begin(speech: Speech, topology: Topology, tree: Tree, gmm: AmDiagGmm, work: Workspace) -> None:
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
) -> tuple[Report, Stats]:
    search = to_record(options.search)
    arguments = {"exp": work.exp, "realign": plan.realign, "last": last, "search": search}
    log_path = work.exp / "log" / f"pass{number}"
    report = run_shards(run_pass, speech, plan.shards, arguments, options.jobs, log_path)
    parts = (read_arrays(work.file("stats", shard.number)) for shard in plan.shards)
    totals = next(parts)
    for arrays in parts:
        for total, array in zip(totals, arrays, strict=True):
            total += array
    return report, Stats(*totals)
