"""Options of pretraining, apart from the task so that --help needs no torch."""

from dataclasses import dataclass

from asrtrain.base.options import option, with_values
from asrtrain.features.options import PipelineOptions, StreamOptions
from asrtrain.jobs.options import RunnerOptions
from asrtrain.loading.options import ChunkOptions
from asrtrain.nnet.options import NetworkOptions
from asrtrain.training.options import TrainingOptions

_DEFAULT_TRAINING = with_values(
    TrainingOptions(),
    {
        "optimiser": "sgd",
        "momentum": 0.9,
        "learning_rate": 0.01,
        "schedule": "constant",
        "max_epochs": 5,
    },
)


@dataclass(frozen=True)
class PretrainOptions:
    """Pretraining. The options of training apply to each layer in turn."""

    layers: int = option(
        6, "sigmoid layers; raise it to add more", at_least=1, at_most=100, affects_result=False
    )
    width: int = option(512, "units in each layer", at_least=1, at_most=65536)
    left_context: int = option(5, "earlier frames spliced on", at_least=0)
    right_context: int = option(5, "later frames spliced on", at_least=0)
    corruption: float = option(0.2, "chance that an input is zeroed", at_least=0, below=1)
    first_layer_factor: float = option(
        0.3, "times --learning-rate is the rate of the first layer, whose loss is steeper", above=0
    )
    minibatch_size: int = option(128, "frames in a minibatch", at_least=1)
    streams: StreamOptions = StreamOptions()
    pipeline: PipelineOptions = PipelineOptions()
    chunks: ChunkOptions = ChunkOptions()
    training: TrainingOptions = _DEFAULT_TRAINING
    runner: RunnerOptions = RunnerOptions()

    def network(self, layers: int) -> NetworkOptions:
        return NetworkOptions(
            network="mlp",
            layers=layers,
            width=self.width,
            activation="sigmoid",
            dropout=0,
            left_context=self.left_context,
            right_context=self.right_context,
        )

    def training_of(self, layer: int) -> TrainingOptions:
        """Layers count from 1. Each has its own weights, order of frames and noise."""
        rules, factor = self.training.schedule_options, self.first_layer_factor if layer == 1 else 1
        values = {
            "seed": self.training.seed + layer - 1,
            "learning_rate": rules.learning_rate * factor,
            "min_learning_rate": rules.min_learning_rate * factor,
        }
        return with_values(self.training, values)
