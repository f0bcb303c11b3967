"""train-dnn: a hybrid acoustic model from features and alignments."""

from pathlib import Path

from asrtrain.base.destinations import NETWORK_DIR
from asrtrain.base.options import to_record
from asrtrain.steps.step import Step
from asrtrain.steps.submitting import submit
from asrtrain.tasks.frames.options import FrameOptions, with_held_epochs
from asrtrain.training.status import TrainingResult


@Step
def train_dnn(
    train: list[Path], cv: Path | None, ali: str, exp: Path, options: FrameOptions
) -> TrainingResult:
    """Train a network to tell each frame's pdf. The same command again resumes the run.

    TRAIN  one or more data dirs with features, asrtrain's or Kaldi's
    CV     a data dir of held-out speakers, whose score drives the schedule, or none
    ALI    labels for both: an alignment dir, or an rspecifier of pdf ids or posteriors
    EXP    the directory for the model, its checkpoints and its history
    """
    if options.runner.cmd.strip():
        return TrainingResult(**submit("train_dnn", [train, cv, ali], exp, options))
    from asrtrain.features.feature_set import KALDI_FRAME_SHIFT, read_frame_shift
    from asrtrain.tasks.frames.task import frame_task
    from asrtrain.training import run
    from asrtrain.training.ranks import join

    ranks = join(options.training.hardware.device)
    NETWORK_DIR.check(exp, [options.init])
    run.prepare(options.training)
    task = frame_task(train, cv, ali, options)
    assert task.size is not None
    seconds = task.size * (read_frame_shift(train[0]) or KALDI_FRAME_SHIFT)
    training = with_held_epochs(options.training, seconds)
    return run.train(task, training, exp, to_record(options, result_only=True), ranks)
