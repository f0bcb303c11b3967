"""train-rnnlm: a recurrent language model from transcripts and plain text."""

from pathlib import Path

from asrtrain.base.destinations import NETWORK_DIR
from asrtrain.base.options import to_record
from asrtrain.steps.step import Step
from asrtrain.steps.submitting import submit
from asrtrain.tasks.rnnlm.options import RnnlmOptions
from asrtrain.training.status import TrainingResult


@Step
def train_rnnlm(
    text: list[Path], cv: Path | None, exp: Path, options: RnnlmOptions
) -> TrainingResult:
    """Train an LSTM to predict the next word. The same command again resumes the run.

    TEXT  one or more data dirs, or plain texts with a sentence on each line
    CV    held-out text of either kind, whose perplexity drives the schedule, or none
    EXP   the directory for the model, which rescore takes, its checkpoints and its history
    """
    if options.runner.cmd.strip():
        return TrainingResult(**submit("train_rnnlm", [text, cv], exp, options))
    from asrtrain.tasks.rnnlm.task import rnnlm_task
    from asrtrain.training import run
    from asrtrain.training.ranks import join

    ranks = join(options.training.hardware.device)
    NETWORK_DIR.check(exp)
    run.prepare(options.training)
    task = rnnlm_task(text, cv, options)
    return run.train(task, options.training, exp, to_record(options, result_only=True), ranks)
