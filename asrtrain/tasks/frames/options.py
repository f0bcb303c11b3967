"""Options of frame-level training, apart from the task so that --help needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrtrain.base.options import auto, option, with_values
from asrtrain.features.options import PipelineOptions, StreamOptions
from asrtrain.jobs.options import RunnerOptions
from asrtrain.loading.labels import MAX_PDFS
from asrtrain.loading.options import AugmentOptions, ChunkOptions
from asrtrain.loading.plans import Batching
from asrtrain.nnet.options import NetworkOptions
from asrtrain.training.options import TrainingOptions

_DEFAULT_TRAINING = with_values(
    TrainingOptions(),
    {
        "learning_rate": 0.003,
        "warmup_steps": 200,
        "weight_decay": 0.05,
        "clip_norm": 2.0,
        "average_decay": 0.995,
        "stop_improvement": 0.002,
        "max_epochs": 100,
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
    chunks: ChunkOptions = ChunkOptions()
    training: TrainingOptions = _DEFAULT_TRAINING
    runner: RunnerOptions = RunnerOptions()

    def inherited_defaults(self) -> dict[str, Any]:
        from asrtrain.tasks.init import shape_defaults  # numba would slow --help

        return shape_defaults(self.init, self.network) if self.init else {}

    @property
    def batching(self) -> Batching:
        window = self.window or (1 if self.network.network == "mlp" else 192)
        return Batching(window, self.minibatch_size or (256 if window == 1 else 1536))


def with_held_epochs(training: TrainingOptions, seconds: float) -> TrainingOptions:
    """Settle `--hold-epochs=auto`: 24 for 40 minutes of speech, 13 for 3 hours, 3 for 100.

    Under augmentation the held-out loss falls slowly and unevenly, so plain newbob stops too soon.
    """
    if training.schedule_options.hold_epochs is not None:
        return training
    epochs = round(24 * (2400 / seconds) ** 0.4)
    return with_values(training, {"hold_epochs": min(epochs, 40)})
