"""A model folder's VAD and scores, for audio that has no speaker statistics."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from asrtrain.features.gain import amplified
from asrtrain.features.silero import SileroVad
from asrtrain.features.transforms import moving_mean
from asrtrain.features.vad import EnergyVad, Frames
from asrtrain.model.model import Model

_CMVN_WINDOW = 3.0  # seconds

Scoring = Callable[[np.ndarray], Iterator[np.ndarray]]


class Acoustics:
    def __init__(self, model: Model, interpolate: bool = False) -> None:
        settings = model.folder.settings
        self.sample_rate = settings.features.sample_rate
        self.frame_shift = settings.features.seconds_per_frame
        self._model, self._extractor = model, settings.features.extractor()
        self._interpolate = interpolate
        self.vad = EnergyVad(self._extractor, settings.trained_on_digital_silence)
        _ = model.scorer  # so that a fault in it shows now, and not at the first file

    def speech_frames(self, blocks: Iterable[np.ndarray], silero_vad: bool) -> Iterator[Frames]:
        blocks = amplified(blocks, self.sample_rate)
        if not silero_vad:
            yield from self.vad.speech_frames(blocks)
            return
        silero = SileroVad(self.sample_rate)
        # The energy VAD holds its frames back for longer than Silero's needs to look ahead.
        for frames in self.vad.speech_frames(silero.listen(blocks)):
            yield frames[silero.is_speech(frames.numbers * self.frame_shift)]

    def score_phrase(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """Search scores, a block at a time, of frames normalised as a lone utterance is."""
        if self._extractor.subtracts_mean:
            features = features - features.mean(axis=0)
        normalised = self._model.pipeline.normalise(features)
        return self._model.search_blocks(normalised, self.frame_shift, self._interpolate)

    def score_roughly(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The same before the phrases are known, with sliding-window CMVN."""
        options, window = self._model.pipeline.options, round(_CMVN_WINDOW / self.frame_shift)
        if options.cmvn != "none" or self._extractor.subtracts_mean:
            features = features - moving_mean(features, window)
        if options.cmvn != "none" and options.norm_vars:
            features = features / np.sqrt(moving_mean(np.square(features), window) + 1e-10)
        return self._model.search_blocks(features, self.frame_shift, self._interpolate)
