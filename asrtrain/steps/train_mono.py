"""train-mono: a monophone GMM-HMM and its alignments, from a flat start."""

from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from asrtrain.base.destinations import ALIGNMENT_DIR
from asrtrain.base.options import option
from asrtrain.base.outputs import Output
from asrtrain.gmm.alignment_jobs import (
    ALIGNMENT_FILES,
    CorpusAlignmentOptions,
    Speech,
    using_speech,
)
from asrtrain.gmm.flat_start import flat_start
from asrtrain.gmm.pipeline import new_pipeline, write_pipeline
from asrtrain.gmm.training import Pass, begin, growth, short_sample, train, workspace
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.tree import Tree
from asrtrain.steps.step import Step


@dataclass(frozen=True)
class TrainMonoOptions:
    """Monophone training."""

    num_gaussians: int | None = option(
        None,
        "Gaussians in all; auto grows with the data",
        at_least=1,
        unset="auto",
        alias="totgauss",
    )
    num_passes: int = option(
        16, "passes of alignment and re-estimation", at_least=1, alias="num-iters"
    )
    sample_hours: float = option(
        1.0, "all passes but the last use only this much, from the shorter utterances", above=0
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
    with using_speech([data], lang) as speech, threadpool_limits(1, user_api="blas"):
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
        passes = _plan(speech, sample, tree.num_pdfs, options)
        with (
            output.rebuilding(model_file="final.mdl") as going_on,
            workspace(exp, going_on) as work,
        ):
            if not work.model_file.exists():
                write_pipeline(pipeline, exp)
                begin(speech, topology, tree, gmm, work)
            train(speech, passes, work, options.alignment, options.seed)


def _plan(speech: Speech, sample: list[str], pdfs: int, options: TrainMonoOptions) -> list[Pass]:
    final = options.num_gaussians or round(1000 * speech.hours(sample) ** 0.5)
    *sizes, last = growth(pdfs, final, options.num_passes)
    shards = speech.shards(sample)
    passes = [Pass(shards, realign=True, num_gaussians=size) for size in sizes]
    return [*passes, Pass(speech.shards(speech.keys), realign=True, num_gaussians=last)]
