"""A pretrained encoder as ONNX: from samples to states, with its preprocessor inside."""

import logging
from pathlib import Path

import numpy as np
import torch

from asrtrain.features.encoder import RMS, EncoderCard
from asrtrain.nnet.encoders import Encoder
from asrtrain.nnet.int8 import quantised
from asrtrain.nnet.tracing import NotExportable, check_agreement, traced

log = logging.getLogger(__name__)

_FRAMES = (1, 38, 101)  # the lengths that are checked
_TOLERANCE, _INT8_TOLERANCE = 1e-3, 0.15


def encoder_as_onnx(folder: Path) -> bytes:
    """Raises NotExportable."""
    encoder, card = Encoder(folder, "cpu", torch.float32), EncoderCard.read(folder)
    first, *examples = (_voice(n * card.shift_samples, card.sample_rate) for n in (25, *_FRAMES))
    truths = {len(example): encoder(example) for example in examples}
    content = traced(encoder.from_samples(), torch.from_numpy(first), ("samples", "states"))
    check_agreement(content, lambda samples: truths[len(samples)], examples, _TOLERANCE)
    if encoder.family.bears_int8:
        try:
            small = quantised(content)
            check_agreement(small, lambda samples: truths[len(samples)], examples, _INT8_TOLERANCE)
            return small
        except NotExportable as error:
            log.info("The encoder stays in float32. In int8, %s.", error)
    return content


def _voice(samples: int, rate: int) -> np.ndarray:
    """A buzz that glides and swells, over faint noise, at the level that an encoder is given."""
    times = np.arange(samples) / rate
    buzz = (120 * times + 4 * np.sin(7 * times)) % 1 - 0.5
    sound = buzz * np.sin(9 * times + 1) ** 2 + np.random.default_rng(0).normal(0, 0.003, samples)
    return (sound * RMS / sound.std()).astype(np.float32)
