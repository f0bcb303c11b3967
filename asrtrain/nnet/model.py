"""An acoustic network, together with everything that decides what its input is."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asrtrain.base.errors import UserError
from asrtrain.base.files import copy_file, write_lines
from asrtrain.base.options import to_record
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.features.pipeline import InputPipeline
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.model.network_header import KIND, VERSION, spec_from_json
from asrtrain.nnet.networks import InputLayout, TdnnShape, build_network
from asrtrain.nnet.options import LSTMS, TDNNS, NetworkOptions, with_absolute_file
from asrtrain.nnet.retiming import retimed
from asrtrain.nnet.splicing import Splicing
from asrtrain.nnet.weight_files import load_matching, read_weights, write_weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NetworkSpec:
    """All that is needed to build a network again."""

    network: NetworkOptions
    pipeline: InputPipeline
    outputs: int
    tdnn: TdnnShape = field(default_factory=TdnnShape)
    frames_per_label: float = 1.0

    @property
    def layout(self) -> InputLayout:
        pipeline = self.pipeline
        planes = (sum(self.network.context) + 1) * (pipeline.options.delta_order + 1)
        return InputLayout(planes, pipeline.features.dim, sum(pipeline.streams.values()))

    @property
    def splicing(self) -> Splicing:
        return Splicing(*self.network.context, self.layout.extra)

    def to_json(self) -> dict[str, Any]:
        network = replace(self.network.settled(), network=with_absolute_file(self.network.network))
        return {
            "network": to_record(network),
            "front_end": to_record(self.pipeline.options),
            "feature_dim": self.pipeline.features.dim,
            "features": self.pipeline.features.to_json(),
            "frames_per_label": self.frames_per_label,
            "outputs": self.outputs,
            "streams": self.pipeline.streams,
            **({"tdnn": self.tdnn._asdict()} if network.network in TDNNS else {}),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], directory: Path) -> "NetworkSpec":
        """A network's source file may be named relative to the model's `directory`."""
        pipeline, _, frames_per_label, _ = spec_from_json(stored)
        network = NetworkOptions.from_stored(stored["network"], directory)
        tdnn = TdnnShape(**stored.get("tdnn", {}))
        return cls(network, pipeline, stored["outputs"], tdnn, frames_per_label)


class NetworkModel(nn.Module):
    """Spliced inputs to logits. It also holds the training counts that give the pdfs' priors."""

    shift: Tensor
    scale: Tensor
    counts: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("shift", torch.zeros(spec.layout.size))
        self.register_buffer("scale", torch.ones(spec.layout.size))
        self.register_buffer("counts", torch.zeros(spec.outputs))
        self.network = build_network(spec.layout, spec.outputs, spec.network, spec.tdnn)

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.network((inputs + self.shift) * self.scale, lengths)

    def output_layer(self) -> nn.Linear | None:
        """A user's own network may have none that can be told."""
        layers = [module for module in self.modules() if isinstance(module, nn.Linear)]
        return layers[-1] if layers and layers[-1].out_features == self.spec.outputs else None

    def standardise(self, mean: np.ndarray, deviation: np.ndarray) -> None:
        """Set the global transform from the statistics of unspliced inputs."""
        splice = self.spec.splicing.whole
        self.shift.copy_(splice(torch.from_numpy(-mean)[None]).flatten())
        self.scale.copy_(splice(torch.from_numpy(1 / deviation)[None]).flatten())

    def start_from(self, directory: Path, keep_output: bool = True) -> None:
        """Take another model's transform, and those of its layers that fit."""
        tensors, description = read_weights(directory, KIND, VERSION)
        counts = tensors.pop("counts")
        strides = description["network"]["subsampling"], self.spec.network.frames_per_step
        if strides[0] != strides[1] and self.spec.network.network in TDNNS + LSTMS:
            tensors = retimed(tensors, *strides)
        if not keep_output:
            # In a user's own network, these are whatever has as many rows as there are outputs.
            owned = (self.output_layer() or self).parameters()
            fresh = {id(tensor) for tensor in owned if tensor.shape[:1] == (self.spec.outputs,)}
            for name, tensor in self.named_parameters():
                if id(tensor) in fresh:
                    tensors.pop(name, None)
        elif counts.shape == self.counts.shape and counts.any():
            # The output layer still knows pdfs that the new data lacks, so both give the priors.
            self.counts.lerp_(counts * (self.counts.sum() / counts.sum()), 0.5)
        load_matching(self, tensors, directory)
        # These change no tensor's shape, so the layers fit and yet mean something else.
        before, now = (
            {**spec["front_end"], **spec["network"]} for spec in (description, self.spec.to_json())
        )
        keys = ("cmvn", "norm-vars", "activation")
        if flags := [
            f"--{key}={str(before[key]).lower()}" for key in keys if before[key] != now[key]
        ]:
            log.warning("%s was trained with %s, unlike this network.", directory, " ".join(flags))

    def save(self, directory: Path) -> None:
        write_weights(directory, self, KIND, VERSION, self.spec.to_json())

    @classmethod
    def load(cls, directory: Path) -> "NetworkModel":
        tensors, description = read_weights(directory, KIND, VERSION)
        if description.get("pretrained"):
            raise UserError(
                f"{directory} holds pretrained layers, with no output layer. "
                f"Train a network from them with train-dnn --init {directory}."
            )
        model = cls(NetworkSpec.from_json(description, directory))
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            raise UserError(
                f"The weights in {directory / MODEL_FILE} do not fit {model.spec.network.network}. "
                f"Restore that class to what it was in training.\n{error}"
            ) from None
        if not model.scale.any():  # among the last of the file's tensors
            raise UserError(f"{directory / MODEL_FILE} is damaged. Restore it or train again.")
        return model.eval()


def write_kaldi_files(exp: Path, model: NetworkModel, hmm_dir: Path | None) -> None:
    """What Kaldi expects beside a network. `hmm_dir` has the model whose pdfs it predicts."""
    options = model.spec.pipeline.options
    means = options.cmvn != "none"
    flags = f"--norm-means={means} --norm-vars={means and options.norm_vars}"
    write_lines(exp / "cmvn_opts", [flags.lower()])
    if options.delta_order:
        write_lines(exp / "delta_opts", [f"--delta-order={options.delta_order}"])
    counts = " ".join(f"{count:.9g}" for count in model.counts.tolist())
    write_lines(exp / "ali_train_pdf.counts", [f" [ {counts} ]"])
    if hmm_dir is None or hmm_dir.samefile(exp):
        return
    TransitionModel.read(hmm_dir / "final.mdl").write(exp / "final.mdl")
    for name in ("tree", "phones.txt"):
        if (hmm_dir / name).is_file():
            copy_file(hmm_dir / name, exp / name)
