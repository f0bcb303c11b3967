"""The simulated rooms of a training set, with any noises and impulse responses of the user's."""

from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.options import from_record
from asrtrain.base.outputs import fingerprint
from asrtrain.corpus.audio import AudioSource, read_audio
from asrtrain.features.options import FbankOptions
from asrtrain.loading.examples import Examples
from asrtrain.loading.options import RoomOptions
from asrtrain.loading.rooms import Rooms
from asrtrain.runtime.audio_inputs import audio_files

_MOST_NOISE, _LONGEST_RESPONSE = 4 * 3600, 1.0  # in seconds
_AS_POWER = {"use-log-fbank": False, "dither": 0, "subtract-mean": False}


def add_rooms(examples: Examples, options: RoomOptions) -> dict[str, str]:
    """Returns the fingerprints of the user's sounds."""
    data, folders = examples.data, (options.noises, options.room_responses)
    if options.noises and not options.noise_chance:
        raise UserError("--noises has no effect while --noise-chance is 0. Raise that.")
    if options.room_responses and not options.reverb_chance:
        raise UserError("--room-responses has no effect while --reverb-chance is 0. Raise that.")
    made_with = data.type.options.essentials() if data.type.options else {}
    is_log_fbank = examples.pipeline.options.feature_kind == "fbank" and (
        made_with.get("use-log-fbank", True) and not made_with.get("use-energy")
    )
    if any(folders) and not (is_log_fbank and data.type.kind == "fbank"):
        raise UserError(
            f"--noises and --room-responses need log filterbanks from make-fbank, without energy, "
            f"and {data} has other features. Leave them out."
        )
    if not is_log_fbank or not (
        options.noise_chance or options.reverb_chance or options.narrow_band_chance
    ):
        return {}

    def speech(rng: np.random.Generator) -> np.ndarray:
        return data.read(examples.keys[rng.integers(len(examples.keys))])

    noise_files, response_files = map(_files_in, folders)
    noises, responses = [], []
    if any(folders):
        fbank = from_record(FbankOptions, made_with | _AS_POWER)
        noises = [_noise(path, fbank, _MOST_NOISE / len(noise_files)) for path in noise_files]
        responses = [_response(path, fbank) for path in response_files]
    rate = data.type.options.sample_rate if data.type.options else 16000
    examples.rooms = Rooms(options, data.frame_shift, speech, noises, responses, rate)
    named = {"the noises": noise_files, "the room responses": response_files}
    return {name: fingerprint(*files) for name, files in named.items() if files}


def _files_in(folder: Path | None) -> list[Path]:
    files, faults = audio_files([folder] if folder else [])
    if faults:
        raise UserError(faults[0])
    return files


def _noise(path: Path, fbank: FbankOptions, most_seconds: float) -> np.ndarray:
    samples = _samples(path, fbank)[: round(most_seconds * fbank.sample_rate)]
    return fbank.extractor()(np.resize(samples, max(len(samples), fbank.sample_rate)), "")


def _response(path: Path, fbank: FbankOptions) -> np.ndarray:
    """How each filter's power spreads over time. The direct sound is the middle of frame 0."""
    samples, length = _samples(path, fbank), round(_LONGEST_RESPONSE * fbank.sample_rate)
    peak, extractor = int(np.abs(samples).argmax()), fbank.extractor()
    padded = np.pad(samples, (fbank.frame_samples // 2, length))[peak : peak + length]
    click = np.arange(length) == fbank.frame_samples // 2
    return extractor(padded, "") / extractor(click.astype(np.float32), "")[0]


def _samples(path: Path, fbank: FbankOptions) -> np.ndarray:
    if not (samples := read_audio(AudioSource(path), fbank.sample_rate)[0]).any():
        raise UserError(f"{path} has no sound. Remove it.")
    return samples
