"""make-feats: a copy of a data dir, with the features of a pretrained encoder or a model."""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus import splitting
from asrtrain.corpus.data_dir import DATA_FILES, PRODUCTS, DataDir, claim_output
from asrtrain.corpus.kaldi_dir import CHANNELS_FILE
from asrtrain.features.encoder import CARD_FILE, EncoderOptions
from asrtrain.features.extractor import ExtractorOptions
from asrtrain.features.feature_type import ARCHIVE_FOLDER
from asrtrain.features.options import MakingOptions
from asrtrain.model.options import DeviceOptions
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MakeFeatsOptions:
    hardware: DeviceOptions = DeviceOptions()
    making: MakingOptions = MakingOptions(compress=True)


@Step
def make_feats(model: Path, data: Path, out: Path, options: MakeFeatsOptions) -> None:
    """Compute an encoder's states, or a model's features. The same command again resumes.

    MODEL is a folder that import-encoder wrote, or a model folder. DATA is a data dir with audio,
    which keeps any features of its own. OUT becomes a copy of it with the new features.
    """
    from asrtrain.features.making import make_features  # numba would slow --help

    features, source = _features_of(model.resolve(), options.hardware.device), DataDir.load(data)
    claim_output(out, [data, model])
    _copy_data_dir(source, out)
    check_room = partial(_check_room, source, out, features, options.making.compress)
    make_features(out, features, options.making, check_room)


def _features_of(model: Path, device: str) -> ExtractorOptions:
    from asrtrain.model.model import Model

    if (model / CARD_FILE).exists():
        return EncoderOptions.of(model, device)
    features = Model.load(model, device).folder.settings.features.for_training()
    return replace(features, allow_downsample=True, allow_upsample=True)


def _copy_data_dir(source: DataDir, out: Path) -> None:
    files = (source.path / name for name in (*DATA_FILES, CHANNELS_FILE))
    audio = (recording.entry() for recording in source.recordings.values())
    inputs = {"the data dir": fingerprint(*files, *audio, source.case)}
    inputs |= source.orthography.as_input()
    output = Output(out, "make-feats", DeviceOptions(), inputs, (*PRODUCTS, CHANNELS_FILE))
    if not output.is_current():
        with output.rebuilding():
            replace(source, path=out).write(source.case, splitting.durations(source))


def _check_room(source: DataDir, out: Path, features: ExtractorOptions, compress: bool) -> None:
    frames = sum(splitting.weights(source).values()) / features.seconds_per_frame
    dim = features.extractor().dim
    # A compressed matrix has a byte for each value, and eight more for each column.
    needed = dim * (frames + 8 * len(source.utterances) if compress else 4 * frames)
    log.info("The features of %s will take about %.0f MB.", out, needed / 1e6)
    written = sum(path.stat().st_size for path in (out / ARCHIVE_FOLDER).rglob("*.ark"))
    if needed - written > (free := shutil.disk_usage(out).free):
        raise UserError(f"{out} has {free / 1e6:.0f} MB free. Make room, or name another place.")
