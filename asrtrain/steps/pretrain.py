"""pretrain: an MLP's hidden layers as stacked denoising autoencoders."""

from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.destinations import NETWORK_DIR
from asrtrain.steps.step import Step
from asrtrain.steps.submitting import submit
from asrtrain.tasks.pretraining.options import PretrainOptions
from asrtrain.training.status import TrainingResult


@dataclass(frozen=True)
class PretrainingResult:
    layers: list[TrainingResult]

    def __str__(self) -> str:
        return "\n".join(f"Layer {number}. {each}" for number, each in enumerate(self.layers, 1))


@Step
def pretrain(
    train: list[Path], cv: Path | None, exp: Path, options: PretrainOptions
) -> PretrainingResult:
    """Train sigmoid layers one by one, from features alone. The same command again resumes.

    TRAIN  one or more data dirs with features; they need no transcripts
    CV     a data dir of held-out speakers, whose loss picks each layer's best epoch, or none
    EXP    the directory for the layers, which train-dnn --init takes, and a run for each
    """
    if options.runner.cmd.strip():
        layers = submit("pretrain", [train, cv], exp, options)["layers"]
        return PretrainingResult([TrainingResult(**each) for each in layers])
    from asrtrain.tasks.pretraining.task import pretrain_layers
    from asrtrain.training.ranks import refuse_ranks

    refuse_ranks("pretrain")
    NETWORK_DIR.check(exp)
    return PretrainingResult(pretrain_layers(train, cv, exp, options))
