"""The commands that run the training loop."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import asrtrain
from asrtrain.base.destinations import NETWORK_DIR
from asrtrain.base.errors import UserError
from asrtrain.base.options import to_record
from asrtrain.base.outputs import MODEL_FILE, first_free_name
from asrtrain.features.feature_set import KALDI_FRAME_SHIFT, read_frame_shift
from asrtrain.jobs.arrays import run_jobs
from asrtrain.jobs.options import JobOptions
from asrtrain.steps.step import Step
from asrtrain.tasks.options import (
    AdaptationOptions,
    ChainOptions,
    CtcOptions,
    FrameOptions,
    PretrainOptions,
    RnnlmOptions,
    with_held_epochs,
)
from asrtrain.training.options import TrainingOptions
from asrtrain.training.status import TrainingResult, as_begun

log = logging.getLogger(__name__)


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
        return TrainingResult(**_submit("train_dnn", [train, cv, ali], exp, options))
    from asrtrain.tasks.frames import frame_task

    run_task = _prepare(exp, options.training, options.init)
    options, later = as_begun(options, exp)
    task = frame_task(train, cv, ali, options)
    seconds = _seconds_in(task.size, train[0])
    return run_task(task, options, with_held_epochs(options.training, seconds), later)


@Step
def train_ctc(train: list[Path], cv: Path | None, exp: Path, options: CtcOptions) -> TrainingResult:
    """Train a network on letters or phones, with no alignments. The same command again resumes.

    TRAIN  one or more data dirs with features and text, asrtrain's or Kaldi's
    CV     a data dir of held-out speakers, whose errors choose the best model, or none
    EXP    the directory for the model, its tokens.txt, its checkpoints and its history
    """
    if options.runner.cmd.strip():
        return TrainingResult(**_submit("train_ctc", [train, cv], exp, options))
    from asrtrain.tasks.ctc.task import ctc_task
    from asrtrain.tasks.init import agreed_shape

    run_task = _prepare(exp, options.training, options.init)
    if options.init is not None:
        network, pipeline = agreed_shape(options.init, options.network, options.pipeline)
        options = replace(options, network=network, pipeline=pipeline)
    result = run_task(ctc_task(train, cv, options), options)
    last = result.history[-1]
    if (last["valid"] or last["train"]).get("deletions", 0) > 0.5:
        log.warning(
            "The network still gives mostly blanks. Raise --max-epochs, as a small corpus needs, "
            "or start from a frame-level network with --init."
        )
    return result


@Step
def train_chain(
    train: list[Path], cv: Path | None, ali: Path, tree: Path, exp: Path, options: ChainOptions
) -> TrainingResult:
    """Train a chain model with lattice-free MMI. The same command again resumes the run.

    TRAIN  one or more data dirs with features, asrtrain's or Kaldi's
    CV     a data dir of held-out speakers, whose score drives the schedule, or none
    ALI    an alignment dir for both
    TREE   the directory that build-chain-tree wrote
    EXP    the directory for the model, its checkpoints and its history
    """
    if options.runner.cmd.strip():
        return TrainingResult(**_submit("train_chain", [train, cv, ali, tree], exp, options))
    from asrtrain.tasks.chain.task import chain_task

    run_task = _prepare(exp, options.training, options.init, ali, tree)
    task = chain_task(train, cv, ali, tree, options)
    seconds = _seconds_in(task.size, train[0])
    share = 0.6 if options.init else 1.0  # its layers have had their own long run
    return run_task(task, options, with_held_epochs(options.training, seconds, share))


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
        return TrainingResult(**_submit("train_rnnlm", [text, cv], exp, options))
    from asrtrain.tasks.rnnlm.task import rnnlm_task

    run_task = _prepare(exp, options.training)
    return run_task(rnnlm_task(text, cv, options), options)


@Step
def adapt_lm(
    lm: Path, text: list[Path], cv: Path | None, exp: Path, options: AdaptationOptions
) -> TrainingResult:
    """Train a pretrained language model on your text. The same command again resumes the run.

    LM    a folder that import-lm wrote
    TEXT  one or more data dirs, or plain texts with a sentence on each line
    CV    held-out text of either kind, on which to report the perplexity, or none
    EXP   the directory for the model, which rescore takes as --pretrained-lm
    """
    if options.runner.cmd.strip():
        return TrainingResult(**_submit("adapt_lm", [lm, text, cv], exp, options))
    from asrtrain.tasks.lm_adaptation import adaptation_task

    run_task = _prepare(exp, options.training, lm)
    return run_task(adaptation_task(lm, text, cv, options), options)


@Step
def pretrain(train: list[Path], cv: Path | None, exp: Path, options: PretrainOptions) -> str:
    """Train sigmoid layers one by one, from features alone. The same command again resumes.

    TRAIN  one or more data dirs with features; they need no transcripts
    CV     a data dir of held-out speakers, whose loss picks each layer's best epoch, or none
    EXP    the directory for the layers, which train-dnn --init takes, and a run for each
    """
    if options.runner.cmd.strip():
        return _submit("pretrain", [train, cv], exp, options)
    from asrtrain.tasks.pretraining import pretrain_layers
    from asrtrain.training.ranks import check_single_process

    check_single_process("pretrain")
    NETWORK_DIR.check(exp)
    layers = pretrain_layers(train, cv, exp, options)
    return "\n".join(f"Layer {number}. {result}" for number, result in enumerate(layers, 1))


def _seconds_in(frames: int | None, data: Path) -> float:
    assert frames is not None
    return frames * (read_frame_shift(data) or KALDI_FRAME_SHIFT)


def _prepare(exp: Path, training: TrainingOptions, *inputs: Path | None) -> Callable[..., Any]:
    """Set torch up for building a task. Returns the function that then trains it in `exp`."""
    from asrtrain.training import run
    from asrtrain.training.ranks import join

    ranks = join(training.hardware.device)
    NETWORK_DIR.check(exp, inputs)
    run.prepare(training)
    return lambda task, options, training=training, unrecorded=(): run.train(
        task, training, exp, to_record(options, result_only=True), ranks, unrecorded
    )


def _submit(function: str, inputs: Sequence[Any], exp: Path, options: Any) -> Any:
    """Run a command as a runner's job. Its log lies beside EXP, which may be moved aside."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise UserError(
            "Each rank would submit a job. Leave out --cmd, and submit torchrun itself."
        )
    record = to_record(options)
    if (exp / MODEL_FILE).exists():
        from asrtrain.training.run import only_if_finished

        # That needs no place in a queue. Whatever fails here is left to the job, to do or report.
        with suppress(UserError), only_if_finished():
            return training_job(function, [*inputs, exp], record | {"cmd": "", "device": "cpu"})
    job = {"function": function, "arguments": [*inputs, exp], "options": record | {"cmd": ""}}
    logs, name = exp.resolve().parent / "log", exp.resolve().name
    if (earlier := logs / f"{name}.1.log").exists():
        earlier.rename(first_free_name(earlier))
    log.info("%s trains through %s, and logs to %s/%s.1.log.", exp, record["cmd"], logs, name)
    return run_jobs(training_job, [job], JobOptions(cmd=record["cmd"]), logs, name)[0]


def training_job(function: str, arguments: list[Any], options: dict[str, Any]) -> Any:
    result = getattr(asrtrain, function)(*arguments, **options)
    return result if isinstance(result, str) else asdict(result)
