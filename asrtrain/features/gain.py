"""Automatic gain control (AGC) for quiet recordings."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

# A recording's level is the RMS that its loudest frames reach, so that a click does not set it.
_FRAME, _LOUDEST = 0.02, 10  # seconds, and frames
LEAST_LEVEL = 500.0  # on the int16 scale: that of a soft voice
_MOST_GAIN = 1000.0
_LOOK_AHEAD = 30.0  # seconds


def amplified(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Raises quiet audio well above the dither. CMVN takes care of any level from there up.

    The gain only ever falls, and does so well before a louder passage begins.
    """
    size, waiting, loudest = round(_FRAME * rate), deque[np.ndarray](), np.zeros(0)
    ahead, gain = 0, 1.0
    for block in blocks:
        frames = block[: len(block) // size * size].reshape(-1, size)
        loudest = np.sort(np.append(loudest, frames.std(axis=1)))[-_LOUDEST:]
        level = float(loudest[0]) if len(loudest) else LEAST_LEVEL
        gain = max(1.0, LEAST_LEVEL / max(level, LEAST_LEVEL / _MOST_GAIN))
        waiting.append(block)
        ahead += len(block)
        while ahead - len(waiting[0]) >= _LOOK_AHEAD * rate:
            ahead -= len(waiting[0])
            yield waiting.popleft() * gain
    yield from (block * gain for block in waiting)
