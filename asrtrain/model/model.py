"""The model: feature extractor + input pipeline + scorer + units."""

import pkgutil
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.full_install import import_for
from asrtrain.base.onnx_runtime import EXPORT_AGAIN, ONNX_FILE
from asrtrain.base.outputs import MODEL_FILE, fingerprint
from asrtrain.decoder.aligner import Decodable
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.pipeline import InputPipeline
from asrtrain.features.streams import Stream, Streams, streams_in
from asrtrain.features.transforms import interpolated, resample, steps_in
from asrtrain.model.chain import CHAIN_FILE, ChainUnits
from asrtrain.model.ctc.tokens import RECORD_FILE, TOKENS_FILE
from asrtrain.model.ctc.units import CtcUnits
from asrtrain.model.folder import NETWORK, SETTINGS_FILE, ModelFolder
from asrtrain.model.hmm import HmmUnits
from asrtrain.model.network_header import source_files
from asrtrain.model.options import check_device_name
from asrtrain.model.scorer import SCORERS, Scorer, ScorerSpec, log_priors
from asrtrain.model.units import Units

# By the file that marks a kind. The first that a directory holds decides.
UNITS: dict[str, Callable[[Path], Units]] = {
    RECORD_FILE: CtcUnits,
    CHAIN_FILE: ChainUnits,
    "final.mdl": HmmUnits,
    TOKENS_FILE: CtcUnits,
}

_BLOCK, _BLOCK_CONTEXT = 30.0, 1.0  # in seconds


class Model:
    """An experiment dir or a model folder. Threads may share one.

    Each part is read when it is first used, so make-graph can take a Kaldi dir that has only
    units, and forward a network that has none.
    """

    def __init__(self, path: Path, device: str, streams: Mapping[str, str]) -> None:
        check_device_name(device)
        self.path, self._device, self._rspecifiers = path, device, streams
        self._scorer_files = [name for name in SCORERS if (path / name).exists()]
        self._units_file = next((name for name in UNITS if (path / name).exists()), None)
        self._folder: ModelFolder | None = None
        self._streams: dict[Path | None, Streams] = {}
        self._opening = threading.Lock()

    @classmethod
    def load(
        cls, path: Path, device: str = "cpu", streams: Mapping[str, str] | None = None
    ) -> Self:
        """`streams` has rspecifiers by name. Others are looked for in each data dir."""
        is_folder = (path / SETTINGS_FILE).is_file()
        model = cls(path / NETWORK if is_folder else path, device, streams or {})
        if model.path.name == NETWORK and (model.path.parent / SETTINGS_FILE).is_file():
            model._folder = folder = ModelFolder(model.path.parent, device)
            _ = model.spec, model.units  # a newer file says so, and is not called damaged
            folder.check_intact("" if is_folder else NETWORK)
        return model

    @property
    def folder(self) -> ModelFolder:
        if self._folder is None:
            raise UserError(
                f"{self.path} is not a model folder: it has no {SETTINGS_FILE}. Name the folder "
                "`model` in a recipe's work dir, or make one with asrtrain export-model."
            )
        return self._folder

    @cached_property
    def scorer_files(self) -> list[str]:
        """The forms of its scorer. ONNX is out of date once the network's source is edited."""
        edited = self._folder is not None and self._folder.has_edited_network()
        return [name for name in self._scorer_files if name != ONNX_FILE or not edited]

    @cached_property
    def scorer_file(self) -> str | None:
        """The one that runs. Only torch uses a GPU."""
        on_gpu = self._device.startswith("cuda")
        return next((name for name in self.scorer_files if name != ONNX_FILE or not on_gpu), None)

    @cached_property
    def spec(self) -> ScorerSpec:
        spec: ScorerSpec = pkgutil.resolve_name(self._scorer_kind()[0])(self.path)
        if self._folder is None:
            return spec
        options = self._folder.settings.features
        features = FeatureType(spec.pipeline.features.dim, options.kind, options)
        return spec._replace(pipeline=replace(spec.pipeline, features=features))

    @property
    def pipeline(self) -> InputPipeline:
        return self.spec.pipeline

    @cached_property
    def scorer(self) -> Scorer:
        otherwise = "use the CPU" if ONNX_FILE in self.scorer_files else EXPORT_AGAIN
        kind = import_for(self._scorer_kind()[1], f"The network in {self.path}", otherwise)
        return kind(self.path, self._device)

    @cached_property
    def units(self) -> Units:
        return UNITS[self._units_file or "final.mdl"](self.path)

    @property
    def units_identity(self) -> dict[str, str]:
        """Empty for a network that was trained on a bare table of labels."""
        return self.units.identity if self._units_file else {}

    @cached_property
    def frames_per_step(self) -> float:
        """Input frames for each step of a search. HMMs keep the rate that they were trained at."""
        return self.units.frames_per_step or (self.spec.frames_per_label if self.scorer_file else 1)

    @property
    def frames_per_table_row(self) -> int:
        return self.units.frames_per_table_row if self._units_file else 1

    @property
    def fingerprint(self) -> str:
        code = source_files(self.path) if self.scorer_file == MODEL_FILE else []
        return fingerprint(*(self.path / name for name in (MODEL_FILE, "final.mdl", "tree")), *code)

    def check_features(self, features: FeatureType, place: object) -> None:
        if difference := features.difference(self.pipeline.features):
            raise UserError(
                f"{place} has {difference[0]}, but the model in {self.path} takes {difference[1]}. "
                "Make them with the feats.conf of its training data, or train again."
            )

    def inputs(self, data: FeatureSet, key: str) -> np.ndarray:
        """An utterance, prepared as in training. Call `check_features` first."""
        return self.pipeline.read(data, key, self.streams(data.directory_of(key)))

    def streams(self, data_dir: Path | None) -> Streams:
        with self._opening:
            if data_dir not in self._streams:
                self._streams[data_dir] = self._open_streams(data_dir)
            return self._streams[data_dir]

    def stream_fingerprints(self, data_dir: Path) -> dict[str, str]:
        """Of the streams in a data dir. Scoring reports any that are missing."""
        found = streams_in(data_dir, self.pipeline.streams).items()
        return {f"the stream {name}": Stream(name, source).fingerprint for name, source in found}

    @cached_property
    def log_priors(self) -> np.ndarray | float:
        return 0.0 if self.scorer.counts is None else log_priors(self.scorer.counts)

    def log_likelihoods(
        self, inputs: np.ndarray, priors: np.ndarray | float | None = None, softmax: bool = True
    ) -> np.ndarray:
        """A row for each of the scorer's output frames, less the model's log priors or these."""
        if not len(inputs):
            return np.zeros((0, self.scorer.num_outputs), np.float32)
        return self.scorer.scores(inputs, softmax) - (self.log_priors if priors is None else priors)

    def search_scores(self, inputs: np.ndarray) -> np.ndarray:
        """A row for each step of a search."""
        steps = steps_in(len(inputs), self.frames_per_step)
        return self.for_search(self.log_likelihoods(inputs), self.spec.subsampling, steps)

    def for_search(
        self, rows: np.ndarray, frames_per_row: int, steps: int, first_frame: float = 0.0
    ) -> np.ndarray:
        """Log-likelihoods at the rate and the scale of a search."""
        if rows.shape[1] != (units := self.units).num_outputs:
            raise UserError(
                f"there are {rows.shape[1]} log-likelihoods a frame, and "
                f"{units.path / units.files[0]} has {units.num_outputs} outputs. "
                "Use the one that belongs with them."
            )
        ratio, first = self.frames_per_step / frames_per_row, first_frame / frames_per_row
        rows = resample(rows, ratio, steps, first)
        return rows if units.scale == 1 else units.scale * rows

    def search_blocks(
        self, normalised: np.ndarray, frame_shift: float, interpolate: bool = False
    ) -> Iterator[np.ndarray]:
        """As `search_scores` in flat memory, for features of any length that have had CMVN.

        A frame of several steps, such as an encoder's, was trained on the label of its first. So
        repeating its scores makes boundaries late and coarse, which `interpolate` avoids.
        """
        size, context = round(_BLOCK / frame_shift), round(_BLOCK_CONTEXT / frame_shift)
        for start in range(0, len(normalised), size):
            first, end = max(0, start - context), min(start + size, len(normalised))
            rows = self.log_likelihoods(self.pipeline.expand(normalised[first : end + context]))
            done, reached = (steps_in(frame, self.frames_per_step) for frame in (start, end))
            offset = done * self.frames_per_step - first
            stride, steps = self.spec.subsampling, reached - done
            scores = self.for_search(rows, stride, steps, offset)
            if interpolate and self.frames_per_step < 1:
                frames = offset + self.frames_per_step * np.arange(steps)
                scores = self.units.scale * interpolated(rows, (frames - (stride - 1) / 2) / stride)
            yield scores

    def decodable(self, inputs: np.ndarray) -> Decodable:
        return self.scorer.decodable(inputs) or Decodable.of(self.search_scores(inputs))

    def _scorer_kind(self) -> tuple[str, str]:
        if self.scorer_file is not None:
            return SCORERS[self.scorer_file]
        cure = (
            "A GMM needs the front_end.json of train-mono or train-tri, and a network the "
            f"{MODEL_FILE} that its training leaves. For a model that Kaldi trained, give its "
            "scores to decode --log-likelihoods."
        )
        if (self.path / "final.nnet").exists():
            cure = "Convert Kaldi's network with import-nnet1 first."
        raise UserError(f"{self.path} holds no model that asrtrain can run. {cure}")

    def _open_streams(self, data_dir: Path | None) -> Streams:
        wanted = self.pipeline.streams
        available = {**(streams_in(data_dir, wanted) if data_dir else {}), **self._rspecifiers}
        for name in wanted:
            if name not in available:
                raise UserError(
                    f"The network in {self.path} needs the stream {name}. Put {name}.scp in the "
                    f"data dir, or give --stream {name}=RSPECIFIER to forward or evaluate."
                )
        streams = Streams({name: available[name] for name in wanted} | available)
        if streams.dims != wanted:
            raise UserError(
                f"The network in {self.path} takes the streams and dimensions {wanted}, "
                f"not {streams.dims}. Give those that it was trained with."
            )
        return streams
