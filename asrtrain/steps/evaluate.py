"""evaluate: a stored network's loss and frame accuracy on labelled data."""

from dataclasses import dataclass
from pathlib import Path

from asrtrain.features.options import StreamOptions
from asrtrain.features.streams import parse_stream_flags
from asrtrain.model.options import DeviceOptions
from asrtrain.steps.step import Step
from asrtrain.tasks.options import WeightOptions


@dataclass(frozen=True)
class EvaluateOptions:
    """Evaluation."""

    hardware: DeviceOptions = DeviceOptions()
    weights: WeightOptions = WeightOptions()
    streams: StreamOptions = StreamOptions()


@dataclass(frozen=True)
class Evaluation:
    """The loss is in nats for each frame, and the accuracy is a fraction."""

    loss: float
    accuracy: float
    frames: int

    def __str__(self) -> str:
        return f"loss {self.loss:.4f} accuracy {self.accuracy:.2%} over {self.frames} frames"


@Step
def evaluate(exp: Path, data: Path, ali: str, options: EvaluateOptions) -> Evaluation:
    """Run the validation pass alone, and print its cross-entropy and frame accuracy.

    EXP   a directory that train-dnn or import-nnet1 wrote
    DATA  a data dir with features
    ALI   its labels: an alignment dir, or an rspecifier of pdf ids or posteriors
    """
    from asrtrain.model.model import Model
    from asrtrain.nnet.device import choose_device
    from asrtrain.tasks.frames import evaluate_frames

    model = Model.load(exp, streams=parse_stream_flags(options.streams.stream))
    device = choose_device(options.hardware.device)
    return Evaluation(*evaluate_frames(model, data, ali, options.weights, device))
