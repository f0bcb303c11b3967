"""Feature options, with Kaldi's names and defaults."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.options import auto, option
from asrtrain.features.extractor import Extractor, ExtractorOptions, OnlineFraming
from asrtrain.jobs.options import JobOptions

WindowType = Literal["povey", "hamming", "hanning", "rectangular", "sine", "blackman"]

# A model can score features that differ in these from its own, as Kaldi's recipes have it do.
_INESSENTIAL = ("dither", "seed", "snip-edges", "vtln-warp", "vtln-low", "vtln-high")


@dataclass(frozen=True)
class SpectralOptions(ExtractorOptions):
    """What filterbanks and MFCCs have in common."""

    frame_length: float = option(25.0, "frame length in ms", above=0, at_most=1000)
    frame_shift: float = option(10.0, "frame shift in ms", above=0, at_most=1000)
    snip_edges: bool = option(True, "keep only frames that fit; if false, the ends are mirrored")
    dither: float = option(
        1.0, "deviation of added noise, on the 16-bit scale", at_least=0, at_most=32768
    )
    seed: int = option(0, "seed of the dither")
    remove_dc_offset: bool = option(True, "subtract each frame's mean")
    preemphasis_coefficient: float = option(0.97, "pre-emphasis", at_least=0, at_most=1)
    window_type: WindowType = option("povey", "window function")
    blackman_coeff: float = option(0.42, "constant term of the Blackman window")
    round_to_power_of_two: bool = option(True, "pad frames to a power of two for the FFT")
    num_mel_bins: int = option(23, "number of mel filters", at_least=3, at_most=1024)
    low_freq: float = option(20.0, "low edge of the mel filters in Hz", at_least=0)
    high_freq: float = option(0.0, "high edge in Hz; if 0 or less, an offset from Nyquist")
    vtln_warp: float = option(1.0, "warp factor of the frequency axis", above=0)
    vtln_low: float = option(100.0, "lower bend of the warp in Hz")
    vtln_high: float = option(-500.0, "upper bend in Hz; if negative, an offset from Nyquist")
    use_energy: bool = option(False, "add log energy as the first column")
    raw_energy: bool = option(True, "measure energy before pre-emphasis and the window")
    energy_floor: float = option(0.0, "least energy, before the log", at_least=0)
    htk_compat: bool = option(False, "put energy or C0 last, scaled as HTK does")
    subtract_mean: bool = option(False, "subtract each utterance's mean from its features")

    @property
    def high_edge(self) -> float:
        """Of the mel filters, in Hz."""
        return self.high_freq if self.high_freq > 0 else self.sample_rate / 2 + self.high_freq

    @property
    def frame_samples(self) -> int:
        return self._samples(self.frame_length)

    @property
    def shift_samples(self) -> int:
        return self._samples(self.frame_shift)

    @property
    def seconds_per_frame(self) -> float:
        """The true shift, which at 22050 Hz and some other rates is less than was asked."""
        return self.shift_samples / self.sample_rate

    def framing(self) -> dict[str, Any]:
        names = ("frame_length", "frame_shift", "snip_edges", "round_to_power_of_two")
        return {name: getattr(self, name) for name in names}

    def online(self) -> OnlineFraming:
        plain = replace(self, snip_edges=True, dither=0.0, subtract_mean=False)
        return OnlineFraming(plain, self.frame_samples, self.shift_samples, self.dither)

    def essentials(self) -> dict[str, Any]:
        unused = () if self.use_energy else ("raw-energy", "energy-floor")
        values = super().essentials() | {"high-freq": self.high_edge}
        return {key: values[key] for key in values if key not in (*_INESSENTIAL, *unused)}

    def _samples(self, milliseconds: float) -> int:
        # Kaldi holds the length in single precision, which decides how some products round down.
        return int(self.sample_rate * 0.001 * float(np.float32(milliseconds)))


@dataclass(frozen=True)
class FbankOptions(SpectralOptions):
    """Filterbank features."""

    kind: ClassVar[str] = "fbank"

    use_log_fbank: bool = option(True, "take the log of each filter's output")
    use_power: bool = option(True, "filter the power spectrum; if false, the magnitude")

    def extractor(self) -> Extractor:
        from asrtrain.features.spectral import Fbank  # numba would slow --help

        return Fbank(self)


@dataclass(frozen=True)
class MfccOptions(SpectralOptions):
    """MFCC features."""

    kind: ClassVar[str] = "mfcc"

    use_energy: bool = option(True, "replace C0 with log energy")
    num_ceps: int = option(13, "number of cepstra, C0 included", at_least=1)
    cepstral_lifter: float = option(22.0, "liftering coefficient, or 0 for none", at_least=0)

    def __post_init__(self) -> None:
        if self.num_ceps > self.num_mel_bins:
            raise UserError(
                f"--num-ceps is {self.num_ceps}, more than --num-mel-bins ({self.num_mel_bins}). "
                "Lower the first or raise the second."
            )

    def extractor(self) -> Extractor:
        from asrtrain.features.spectral import Mfcc

        return Mfcc(self)


@dataclass(frozen=True)
class KaldiOnlyOptions:
    """Accepted so that Kaldi's conf files load."""

    channel: Literal[-1] = option(-1, "channels are averaged; choose one in wav.scp")
    output_format: Literal["kaldi"] = option("kaldi", "the format of the archives")
    debug_mel: bool = option(False, "no effect", affects_result=False)
    max_feature_vectors: int = option(-1, "no effect", affects_result=False)


@dataclass(frozen=True)
class MakingOptions:
    """Reading audio and storing features."""

    compress: bool = option(False, "store about a byte a value instead of four, at a small loss")
    min_duration: float = option(0.0, "drop utterances shorter than this, in seconds", at_least=0)
    max_dropped: float = option(
        0.3,
        "fail if more than this fraction of the utterances get no features",
        at_least=0,
        at_most=1,
    )
    allow_commands: bool = option(True, "run the commands in wav.scp", affects_result=False)
    jobs: JobOptions = JobOptions()


@dataclass(frozen=True)
class KaldiMakingOptions(MakingOptions):
    """Reading audio and storing features."""

    kaldi_only: KaldiOnlyOptions = KaldiOnlyOptions()


@dataclass(frozen=True)
class PipelineOptions:
    """What happens to features before the network."""

    cmvn: Literal["speaker", "utterance", "none"] = option(
        "speaker", "whose mean is removed; a global shift and scale always follows"
    )
    norm_vars: bool = option(False, "also divide by that speaker's or utterance's deviation")
    delta_order: int = option(0, "orders of deltas to append", at_least=0, at_most=3)
    feature_kind: Literal["fbank", "other"] | None = auto(
        "only filterbanks are warped, masked and convolved along frequency"
    )


@dataclass(frozen=True)
class StreamOptions:
    """Further inputs."""

    stream: tuple[str, ...] = option(
        (),
        "NAME=RSPECIFIER: a vector for each speaker or utterance, or a matrix with a row a frame",
        repeated=True,
        affects_result=False,  # its content is fingerprinted instead
    )
