"""Options of the loader."""

from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.options import option


@dataclass(frozen=True)
class RoomOptions:
    """Simulated rooms and lines, for log filterbanks. --augment=false turns them off too."""

    noise_chance: float = option(0.0, "of added noise, at 0 to 25 dB SNR", at_least=0, at_most=1)
    reverb_chance: float = option(0.0, "of reverberation", at_least=0, at_most=1)
    narrow_band_chance: float = option(0.0, "of a telephone's bandwidth", at_least=0, at_most=1)
    # The content of these two is fingerprinted instead of their paths.
    noises: Path | None = option(
        None,
        "a folder of noise recordings, which then give half of the noise",
        affects_result=False,
    )
    room_responses: Path | None = option(
        None,
        "a folder of impulse responses, which then give half of the reverberation",
        affects_result=False,
    )


@dataclass(frozen=True)
class AugmentOptions:
    """Augmentation, drawn afresh for each utterance in each epoch."""

    augment: bool = option(True, "false turns all of this group off")
    time_stretch: float = option(
        0.15, "largest relative change of duration", at_least=0, at_most=0.5
    )
    frequency_warp: float = option(
        0.04, "largest shift along frequency, as a fraction of the bins", at_least=0, at_most=0.25
    )
    time_masks: float = option(0.3, "masks in time for each second", at_least=0, at_most=20)
    time_mask_frames: int = option(10, "longest mask in time, in frames of 10 ms", at_least=1)
    frequency_masks: int = option(1, "masks along frequency", at_least=0, at_most=20)
    frequency_mask_width: float = option(
        0.15, "widest mask along frequency, as a fraction of the bins", at_least=0, at_most=1
    )
    utterance_cmvn: float = option(
        0.4,
        "chance that an utterance is normalised by its own statistics, as a lone file will be",
        at_least=0,
        at_most=1,
    )

    @property
    def stretch_in_use(self) -> float:
        return self.time_stretch if self.augment else 0.0


@dataclass(frozen=True)
class ChunkOptions:
    """Chunked loading."""

    chunk_bytes: int = option(
        16_000_000, "size of the features that are read and shuffled together", at_least=1
    )
    queued_chunks: int = option(2, "chunks read ahead", at_least=1, affects_result=False)
