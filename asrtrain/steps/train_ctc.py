"""train-ctc: a network over letters or phones from features and transcripts."""

import logging
from dataclasses import replace
from pathlib import Path

from asrtrain.base.destinations import NETWORK_DIR
from asrtrain.base.options import to_record
from asrtrain.steps.step import Step
from asrtrain.steps.submitting import submit
from asrtrain.tasks.ctc.options import CtcOptions
from asrtrain.training.status import TrainingResult

log = logging.getLogger(__name__)


@Step
def train_ctc(train: list[Path], cv: Path | None, exp: Path, options: CtcOptions) -> TrainingResult:
    """Train a network on letters or phones, with no alignments. The same command again resumes.

    TRAIN  one or more data dirs with features and text, asrtrain's or Kaldi's
    CV     a data dir of held-out speakers, whose errors choose the best model, or none
    EXP    the directory for the model, its tokens.txt, its checkpoints and its history
    """
    if options.runner.cmd.strip():
        return TrainingResult(**submit("train_ctc", [train, cv], exp, options))
    from asrtrain.tasks.ctc.task import ctc_task
    from asrtrain.tasks.init import agreed_shape
    from asrtrain.training import run
    from asrtrain.training.ranks import join

    ranks = join(options.training.hardware.device)
    NETWORK_DIR.check(exp, [options.init])
    if options.init is not None:
        network, pipeline = agreed_shape(options.init, options.network, options.pipeline)
        options = replace(options, network=network, pipeline=pipeline)
    run.prepare(options.training)
    task = ctc_task(train, cv, options)
    result = run.train(task, options.training, exp, to_record(options, result_only=True), ranks)
    last = result.history[-1]
    if (last["valid"] or last["train"]).get("deletions", 0) > 0.5:
        log.warning(
            "The network still gives mostly blanks. Raise --max-epochs, as a small corpus needs, "
            "or start from a frame-level network with --init."
        )
    return result
