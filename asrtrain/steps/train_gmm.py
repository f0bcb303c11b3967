"""train-mono and train-tri: a GMM-HMM and its alignments, from a flat start or earlier ones."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrtrain.base.destinations import ALIGNMENT_DIR
from asrtrain.base.errors import UserError
from asrtrain.base.options import auto, option
from asrtrain.base.outputs import Output
from asrtrain.gmm.alignment_jobs import (
    ALIGNMENT_FILES,
    CorpusAlignmentOptions,
    Speech,
    using_speech,
)
from asrtrain.gmm.am_diag_gmm import AmDiagGmm
from asrtrain.gmm.estimation import single_gaussians
from asrtrain.gmm.flat_start import flat_start
from asrtrain.gmm.model import new_pipeline, write_pipeline
from asrtrain.gmm.training import (
    Pass,
    Workspace,
    growth,
    short_sample,
    train,
    workspace,
    write_first_model,
)
from asrtrain.gmm.tree_building import build_tree, gather_tree_stats, phone_questions
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.tree import Tree
from asrtrain.model.hmm import check_phones
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


_PASSES_PER_ALIGNMENT = 5
_ANNEALING = 0.02, 0.2  # the acoustic scales of the first pass and of the last


@dataclass(frozen=True)
class TrainMonoOptions:
    """Monophone training."""

    num_gaussians: int | None = auto(
        "Gaussians in all; auto grows with the data", at_least=1, alias="totgauss"
    )
    num_passes: int = option(
        16, "passes of alignment and re-estimation", at_least=1, alias="num-iters"
    )
    sample_hours: float = option(
        1.0, "all passes but the last use only this much, from the shorter utterances", above=0
    )
    annealing: bool = option(
        False,
        "train by annealed Baum-Welch and not by Viterbi, for more exact boundaries; auto "
        "is then one Gaussian a pdf",
    )
    seed: int = option(0, "the seed of the directions in which Gaussians split", at_least=0)
    alignment: CorpusAlignmentOptions = CorpusAlignmentOptions()


@Step
def train_mono(data: Path, lang: Path, exp: Path, options: TrainMonoOptions) -> None:
    """Train a monophone GMM-HMM from a flat start.

    DATA is a data dir with features and text, and LANG a lang dir that can pronounce its words.
    EXP receives the model and the alignments of DATA.
    """
    ALIGNMENT_DIR.check(exp)
    with using_speech([data], lang) as speech:
        output = Output(exp, "train-mono", options, speech.inputs(), ALIGNMENT_FILES)
        if output.is_current():
            return
        speech.check_vocabulary()
        sample = short_sample(speech, options.sample_hours)
        topology = Topology.read(lang / "topo")
        topology.check_covers(speech.lang)
        tree = Tree.monophone(speech.lang.phone_sets, topology)
        pipeline = new_pipeline(speech.data, sample)
        gmm = flat_start(speech, sample, pipeline, tree, topology)
        passes = _mono_passes(speech, sample, tree.num_pdfs, options)
        with workspace(output) as work:
            if not work.model_file.exists():
                write_pipeline(pipeline, exp)
                write_first_model(speech, topology, tree, gmm, work)
            train(speech, passes, work, options.alignment, options.seed)


def _mono_passes(
    speech: Speech, sample: list[str], pdfs: int, options: TrainMonoOptions
) -> list[Pass]:
    usual = pdfs if options.annealing else round(1000 * speech.hours(sample) ** 0.5)
    final = options.num_gaussians or usual
    *sizes, last = growth(pdfs, final, options.num_passes)
    shards = speech.shards(sample)
    passes = [Pass(shards, realign=True, num_gaussians=size) for size in sizes]
    passes.append(Pass(speech.shards(speech.keys), realign=True, num_gaussians=last))
    return _annealed(passes, pdfs) if options.annealing else passes


def _annealed(passes: list[Pass], pdfs: int) -> list[Pass]:
    """Gaussians split only once the boundaries have settled, or they would learn the wrong ones."""
    single = len(passes) // 2
    sizes = [pdfs] * single + growth(pdfs, passes[-1].num_gaussians, len(passes) - single)
    scales = np.geomspace(*_ANNEALING, len(passes)).tolist()
    return [
        plan._replace(num_gaussians=size, posterior_scale=scale)
        for plan, size, scale in zip(passes, sizes, scales, strict=True)
    ]


@dataclass(frozen=True)
class TrainTriOptions:
    """Triphone training."""

    num_leaves: int | None = auto(
        "the most pdfs to split into; auto grows with the data", at_least=1
    )
    num_gaussians: int | None = auto(
        "Gaussians in all; auto grows with the data", at_least=1, alias="totgauss"
    )
    num_passes: int = option(
        16, "passes of re-estimation; every fifth also aligns", at_least=1, alias="num-iters"
    )
    seed: int = option(0, "the seed of the directions in which Gaussians split", at_least=0)
    alignment: CorpusAlignmentOptions = CorpusAlignmentOptions()


@Step
def train_tri(data: Path, lang: Path, ali: Path, exp: Path, options: TrainTriOptions) -> None:
    """Build a context tree and train a triphone GMM-HMM.

    DATA is a data dir with features and text, and LANG a lang dir. ALI holds alignments of DATA,
    from train-mono, train-tri, align or Kaldi. EXP receives the model and new alignments of DATA.
    """
    ALIGNMENT_DIR.check(exp, [ali])
    alignments = AlignmentDir(ali)
    with using_speech([data], lang) as speech:
        inputs = {**speech.inputs(), "the alignments": alignments.fingerprint}
        output = Output(exp, "train-tri", options, inputs, ALIGNMENT_FILES)
        if output.is_current():
            return
        check_phones(speech.lang, ali)
        speech.check_vocabulary()
        with workspace(output) as work:
            if not work.model_file.exists():
                write_first_model(speech, *_first_model(speech, alignments, work, options), work)
            passes = _tri_passes(speech, Tree.read(exp / "tree").num_pdfs, options)
            train(speech, passes, work, options.alignment, options.seed)


def _first_model(
    speech: Speech, alignments: AlignmentDir, work: Workspace, options: TrainTriOptions
) -> tuple[Topology, Tree, AmDiagGmm]:
    lang, topology = speech.lang, Topology.read(speech.lang.path / "topo")
    topology.check_covers(lang)
    if not topology.has_states_of(alignments.transitions.topology):
        raise UserError(
            f"{alignments.path} has other phones or HMM states than {lang.path / 'topo'}. "
            "Use the lang dir that the alignments were made with."
        )
    pipeline = new_pipeline(speech.data, short_sample(speech, hours=1))
    write_pipeline(pipeline, work.exp)
    stats = gather_tree_stats(speech, alignments, work, options.alignment.jobs)
    questions = phone_questions(stats, lang.phone_sets, pipeline.dim)
    questions += map(frozenset, lang.extra_questions)
    # A small vocabulary has few contexts to tell apart, however much speech there is.
    usual = round(min(1000 * speech.hours(speech.keys) ** 0.4, len(stats.sums) / 18))
    leaves = options.num_leaves or usual
    tree, sums = build_tree(stats, lang.phone_sets, topology, questions, leaves, pipeline.dim)
    log.info("The tree ties %d states in context into %d pdfs.", len(stats.sums), tree.num_pdfs)
    return topology, tree, single_gaussians(sums, pipeline.dim)


def _tri_passes(speech: Speech, pdfs: int, options: TrainTriOptions) -> list[Pass]:
    final = options.num_gaussians or round(4000 * speech.hours(speech.keys) ** 0.55)
    shards, last = speech.shards(speech.keys), options.num_passes - 1
    return [
        Pass(shards, realign=n % _PASSES_PER_ALIGNMENT == 0 or n == last, num_gaussians=size)
        for n, size in enumerate(growth(pdfs, final, options.num_passes))
    ]
