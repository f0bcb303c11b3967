"""make-fbank and make-mfcc: a data dir's features."""

from dataclasses import dataclass
from pathlib import Path

from asrtrain.features.making import make_features
from asrtrain.features.options import FbankOptions, KaldiMakingOptions, MfccOptions
from asrtrain.steps.step import Step


@dataclass(frozen=True)
class MakeFbankOptions:
    features: FbankOptions = FbankOptions()
    making: KaldiMakingOptions = KaldiMakingOptions()


@Step
def make_fbank(data: Path, options: MakeFbankOptions) -> None:
    """Compute log mel filterbank features and their CMVN statistics.

    DATA is a data dir with audio. It gains feats.scp, utt2num_frames, cmvn.scp and the archives in
    DATA/feats. Give DATA/feats.conf as --config to make matching features for another data dir.
    """
    make_features(data, options.features, options.making)


@dataclass(frozen=True)
class MakeMfccOptions:
    features: MfccOptions = MfccOptions()
    making: KaldiMakingOptions = KaldiMakingOptions()


@Step
def make_mfcc(data: Path, options: MakeMfccOptions) -> None:
    """Compute MFCC features and their CMVN statistics.

    DATA is a data dir with audio. It gains feats.scp, utt2num_frames, cmvn.scp and the archives in
    DATA/feats. Give DATA/feats.conf as --config to make matching features for another data dir.
    """
    make_features(data, options.features, options.making)
