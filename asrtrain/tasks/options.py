"""The options of each task, apart from it so that --help needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrtrain.base.options import auto, option, with_values
from asrtrain.features.options import PipelineOptions, StreamOptions
from asrtrain.jobs.options import RunnerOptions
from asrtrain.loading.labels import MAX_PDFS
from asrtrain.loading.options import AugmentOptions, ChunkOptions, RoomOptions
from asrtrain.loading.plans import Batching
from asrtrain.nnet.options import NetworkOptions
from asrtrain.training.options import TrainingOptions

_FRAMES_DEFAULTS = with_values(
    TrainingOptions(),
    {
        "learning_rate": 0.003,
        "warmup_steps": 200,
        "weight_decay": 0.05,
        "clip_norm": 2.0,
        "average_decay": 0.995,
        "stop_improvement": 0.002,
        "min_decays": 3,
        "max_epochs": 100,
    },
)

# Not newbob: the error stays at 100% while a new network gives only blanks, and later the loss
# can rise while the error still falls.
_CTC_DEFAULTS = with_values(
    _FRAMES_DEFAULTS, {"schedule": "cosine", "criterion": "valid-error", "max_epochs": 30}
)

_CHAIN_DEFAULTS = with_values(
    _FRAMES_DEFAULTS, {"learning_rate": 0.002, "criterion": "valid-error"}
)

_PRETRAINING_DEFAULTS = with_values(
    TrainingOptions(),
    {
        "optimiser": "sgd",
        "momentum": 0.9,
        "learning_rate": 0.01,
        "schedule": "constant",
        "max_epochs": 5,
    },
)

_RNNLM_DEFAULTS = with_values(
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

_ADAPTATION_DEFAULTS = with_values(
    TrainingOptions(),
    {
        "learning_rate": 0.0001,
        "warmup_steps": 5,
        "clip_norm": 1.0,
        "schedule": "cosine",
        "max_epochs": 1,
        "precision": "float32",
    },
)


@dataclass(frozen=True)
class WeightOptions:
    """Weights of frames."""

    frame_weights: str | None = option(
        None, "an rspecifier of vectors that weight each frame's loss", affects_result=False
    )


@dataclass(frozen=True)
class FrameOptions:
    """Frame-level training."""

    window: int | None = auto(
        "most consecutive frames in an example, 1 for shuffled frames; auto is 1 for mlp, else 192",
        at_least=1,
    )
    minibatch_size: int | None = auto(
        "frames in a minibatch; auto is 256 for shuffled frames, else 1536", at_least=1
    )
    label_smoothing: float = option(
        0.0, "share of each training target that is spread over all pdfs", at_least=0, below=1
    )
    num_pdfs: int | None = auto(
        "outputs of the network; auto is the alignment model's pdfs, or the largest label plus 1",
        at_least=1,
        at_most=MAX_PDFS,
    )
    init: Path | None = option(
        None,
        "start from this model folder or experiment, whose shape is the default for the network",
        affects_result=False,
    )
    prior_bias: bool = option(True, "start the output layer's bias at the pdfs' log priors")
    weights: WeightOptions = WeightOptions()
    streams: StreamOptions = StreamOptions()
    network: NetworkOptions = NetworkOptions()
    pipeline: PipelineOptions = PipelineOptions()
    augmentation: AugmentOptions = AugmentOptions()
    rooms: RoomOptions = RoomOptions(noise_chance=0.5, reverb_chance=0.25, narrow_band_chance=0.15)
    chunks: ChunkOptions = ChunkOptions()
    training: TrainingOptions = _FRAMES_DEFAULTS
    runner: RunnerOptions = RunnerOptions()

    def inherited_defaults(self) -> dict[str, Any]:
        from asrtrain.tasks.init import shape_defaults  # numba would slow --help

        return shape_defaults(self.init, self.network) if self.init else {}

    @property
    def batching(self) -> Batching:
        window = self.window or (1 if self.network.network == "mlp" else 192)
        return Batching(window, self.minibatch_size or (256 if window == 1 else 1536))


def with_held_epochs(
    training: TrainingOptions, seconds: float, share: float = 1.0
) -> TrainingOptions:
    """Settle `--hold-epochs=auto`: 24 for 40 minutes of speech, 13 for 3 hours, 3 for 100.

    Under augmentation the held-out loss falls slowly and unevenly, so plain newbob stops too soon.
    """
    if training.schedule_options.hold_epochs is not None:
        return training
    epochs = round(24 * (2400 / seconds) ** 0.4)
    return with_values(training, {"hold_epochs": round(share * min(epochs, 40))})


@dataclass(frozen=True)
class CtcOptions:
    """CTC training."""

    # The content of these three is fingerprinted instead of their paths.
    lang: Path | None = option(
        None,
        "train on the phones of this lang dir's lexicon; with none, on letters",
        affects_result=False,
    )
    tokens: Path | None = auto(
        "a symbol table of the outputs, with the blank as 0", affects_result=False
    )
    init: Path | None = option(
        None,
        "start from this model folder or experiment, and take its shape and input pipeline",
        affects_result=False,
    )
    minibatch_size: int = option(1536, "frames in a minibatch of whole utterances", at_least=1)
    streams: StreamOptions = StreamOptions()
    network: NetworkOptions = NetworkOptions()
    pipeline: PipelineOptions = PipelineOptions()
    augmentation: AugmentOptions = AugmentOptions()
    chunks: ChunkOptions = ChunkOptions()
    training: TrainingOptions = _CTC_DEFAULTS
    runner: RunnerOptions = RunnerOptions()


@dataclass(frozen=True)
class LfMmiOptions:
    """The LF-MMI objective."""

    tolerance: float = option(
        0.05, "seconds by which a phone may lie outside its alignment", at_least=0, at_most=10
    )
    boost: float = option(
        0.5,
        "the margin, at each step, by which the numerator should beat other paths",
        at_least=0,
        at_most=10,
    )
    leaky_hmm_coefficient: float = option(
        0.1,
        "chance of a jump to any state of the denominator, at each step",
        at_least=1e-6,
        below=1,
    )
    xent_regularize: float = option(
        0.1, "weight of the cross-entropy, on a second output layer", at_least=0
    )
    l2_regularize: float = option(5e-5, "weight of half the squared outputs", at_least=0)


@dataclass(frozen=True)
class ChainOptions:
    """Chain training. Here --subsampling=auto gives steps of about 30 ms."""

    init: Path | None = option(
        None,
        "start from this model folder or experiment, and take its shape and input pipeline",
        affects_result=False,
    )
    window: int = option(192, "most consecutive frames in an example", at_least=8, at_most=3000)
    minibatch_size: int = option(1536, "frames in a minibatch", at_least=1)
    objective: LfMmiOptions = LfMmiOptions()
    streams: StreamOptions = StreamOptions()
    network: NetworkOptions = NetworkOptions()
    pipeline: PipelineOptions = PipelineOptions()
    augmentation: AugmentOptions = AugmentOptions()
    rooms: RoomOptions = FrameOptions.rooms
    chunks: ChunkOptions = ChunkOptions()
    training: TrainingOptions = _CHAIN_DEFAULTS
    runner: RunnerOptions = RunnerOptions()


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
    training: TrainingOptions = _PRETRAINING_DEFAULTS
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
    training: TrainingOptions = _RNNLM_DEFAULTS
    runner: RunnerOptions = RunnerOptions()

    def dropout_and_minibatch_size(self, tokens: int) -> tuple[float, int]:
        """Resolve the options that are auto, for a text of this many tokens."""
        usual = (0.65, 384)
        if tokens > _SMALL_TEXT:
            usual = (0.1, 4096) if tokens > _LARGE_TEXT else (0.3, 1536)
        return usual[0] if self.dropout is None else self.dropout, self.minibatch_size or usual[1]


@dataclass(frozen=True)
class AdaptationOptions:
    """Adapting a pretrained language model."""

    minibatch_size: int = option(256, "tokens in a minibatch, with padding", at_least=1)
    training: TrainingOptions = _ADAPTATION_DEFAULTS
    runner: RunnerOptions = RunnerOptions()
