"""Options of the recurrent language model, apart from the task so that --help needs no torch."""

from dataclasses import dataclass

from asrtrain.base.options import auto, option, with_values
from asrtrain.jobs.options import RunnerOptions
from asrtrain.training.options import TrainingOptions

_DEFAULT_TRAINING = with_values(
    TrainingOptions(),
    {
        "learning_rate": 0.005,
        "weight_decay": 0.1,
        "clip_norm": 1.0,
        "average_decay": 0.99,
        "decay_improvement": 0.001,
        "schedule": "threshold",
        "min_learning_rate": 0.0005,
        "max_epochs": 40,
        "precision": "float32",
    },
)
_SMALL_TEXT, _LARGE_TEXT = 200_000, 5_000_000


@dataclass(frozen=True)
class RnnlmOptions:
    """Recurrent language model."""

    min_count: int = option(2, "rarer words share one unknown token", at_least=1)
    layers: int = option(1, "LSTM layers", at_least=1, at_most=100)
    width: int = option(256, "units in each layer and in the embedding", at_least=1, at_most=65536)
    dropout: float | None = auto(
        "chance that a unit is dropped; auto is from 0.65 on a small text to 0.1 on a large one",
        at_least=0,
        below=1,
    )
    minibatch_size: int | None = auto(
        "tokens in a minibatch, with padding; auto is from 384 on a small text to 4096", at_least=1
    )
    training: TrainingOptions = _DEFAULT_TRAINING
    runner: RunnerOptions = RunnerOptions()

    def dropout_and_minibatch_size(self, tokens: int) -> tuple[float, int]:
        """Resolve the options that are auto, for a text of this many tokens."""
        usual = (0.65, 384)
        if tokens > _SMALL_TEXT:
            usual = (0.1, 4096) if tokens > _LARGE_TEXT else (0.3, 1536)
        return usual[0] if self.dropout is None else self.dropout, self.minibatch_size or usual[1]
