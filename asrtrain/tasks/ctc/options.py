"""Options of CTC training, apart from the task so that --help needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.options import auto, option, with_values
from asrtrain.features.options import PipelineOptions, StreamOptions
from asrtrain.jobs.options import RunnerOptions
from asrtrain.loading.options import AugmentOptions, ChunkOptions
from asrtrain.nnet.options import NetworkOptions
from asrtrain.tasks.frames.options import FrameOptions
from asrtrain.training.options import TrainingOptions

# Not newbob: the error stays at 100% while a new network gives only blanks, and later the loss
# can rise while the error still falls.
_DEFAULT_TRAINING = with_values(
    FrameOptions().training, {"schedule": "cosine", "criterion": "valid-error", "max_epochs": 30}
)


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
    training: TrainingOptions = _DEFAULT_TRAINING
    runner: RunnerOptions = RunnerOptions()
