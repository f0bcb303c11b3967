"""A model's search scores a hop at a time, with online CMVN."""

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.features.cmvn import CmvnStats, OnlineCmvn
from asrtrain.features.extractor import OnlineFraming
from asrtrain.features.online import OnlineFeatures
from asrtrain.features.transforms import steps_in
from asrtrain.model.folder import SETTINGS_FILE
from asrtrain.model.model import Model
from asrtrain.runtime.live.gate import Hop

_MOST_AHEAD = 0.2  # seconds. Training cuts utterances into windows, so a network copes with that.
_DELTA_REACH = 2  # frames for each order

Scored = tuple[np.ndarray, np.ndarray]  # a row for each step, and its number in the stream


class OnlineScorer:
    """Scores each hop together with its context, all normalised by the latest statistics.

    So a scorer keeps no state, and CMVN gains from the frames that the scorer waits for anyway.
    """

    def __init__(self, model: Model, framing: OnlineFraming, context: tuple[int, int]) -> None:
        settings, shift = model.folder.settings, framing.options.seconds_per_frame
        self._model, self._features = model, OnlineFeatures(framing)
        self._shift_samples = framing.shift_samples
        self._keeps_digital_silence = settings.trained_on_digital_silence
        self._subtracts_mean = settings.features.extractor().subtracts_mean
        dim, prior = model.pipeline.features.dim, settings.cmvn_prior
        if prior is not None and len(prior.mean) != dim:
            raise UserError(
                f"The cmvn_prior in {model.folder.path / SETTINGS_FILE} has {len(prior.mean)} "
                f"dimensions, and the features have {dim}. Remove it, or export the model again."
            )
        self._cmvn = OnlineCmvn(dim, prior, shift)
        deltas = _DELTA_REACH * model.pipeline.options.delta_order
        self._before = context[0] + deltas
        ahead = min(context[1] + deltas, round(_MOST_AHEAD / shift))
        self._ahead = ahead + model.spec.subsampling - 1
        # The utterance's frames with their context, and their numbers in the stream.
        self._frames = np.zeros((0, dim), np.float32)
        self._numbers = np.zeros(0, np.int64)
        self._next_sample = self._next_number = 0
        # These count only the frames that were kept.
        self._first_frame = self._first_step = self._steps_done = 0

    def accept(self, hop: Hop) -> Scored:
        if hop.first != self._next_sample:
            self._features.restart()
            self._next_number = round(hop.first / self._shift_samples)
        features, is_silent = self._features.accept(hop.samples)
        numbers = self._next_number + np.arange(len(features))
        self._next_sample, self._next_number = hop.end, self._next_number + len(features)
        if not self._keeps_digital_silence:
            features, numbers = features[~is_silent], numbers[~is_silent]
        self._frames = np.concatenate([self._frames, features])
        self._numbers = np.concatenate([self._numbers, numbers])
        self._cmvn.add(features)
        return self._next_steps(self._ahead)

    def flush(self) -> Scored:
        """The steps that were waiting for what follows them."""
        return self._next_steps(0)

    def whole_utterance(self) -> np.ndarray:
        """Its steps so far, scored again as a file's are: with its own statistics."""
        stats = CmvnStats.of(self._frames[int(self._frame_of(self._first_step)) :])
        return self._scores(self._first_step, self._steps_done, stats)

    def begin_utterance(self, steps_kept: int) -> None:
        """It begins with so many of the steps that are done."""
        self._first_step = self._steps_done - steps_kept
        spent = self._context_start(self._first_step)
        self._frames, self._numbers = self._frames[spent:], self._numbers[spent:]
        self._first_frame += spent
        self._cmvn.begin_utterance()

    def _next_steps(self, ahead: int) -> Scored:
        per_step, first = self._model.frames_per_step, self._steps_done
        end = steps_in(self._first_frame + len(self._frames) - ahead, per_step)
        if end <= first:
            return np.zeros((0, self._model.units.num_outputs), np.float32), self._numbers[:0]
        self._steps_done = end
        frames, fractions = np.divmod(self._frame_of(first) + per_step * np.arange(end - first), 1)
        numbers = (self._numbers[frames.astype(np.intp)] + fractions) / per_step
        return self._scores(first, end, self._cmvn.stats()), numbers.astype(np.int64)

    def _scores(self, first_step: int, end_step: int, stats: CmvnStats) -> np.ndarray:
        model, start = self._model, self._context_start(first_step)
        frames = self._frames[start:]
        if model.pipeline.options.cmvn != "none":
            frames = model.pipeline.normalise(frames, stats)
        elif self._subtracts_mean:
            frames = stats.apply(frames)
        rows = model.log_likelihoods(model.pipeline.expand(frames))
        steps, offset = end_step - first_step, self._frame_of(first_step) - start
        return np.array(model.for_search(rows, model.spec.subsampling, steps, offset), np.float32)

    def _frame_of(self, step: int) -> float:
        """Its place among the frames that are held."""
        return step * self._model.frames_per_step - self._first_frame + 1e-6

    def _context_start(self, step: int) -> int:
        """The first frame that a step's scores need, or the one before at which a row begins."""
        needed = min(int(self._frame_of(step)), len(self._frames)) - self._before
        return max(0, needed) // self._model.spec.subsampling * self._model.spec.subsampling
