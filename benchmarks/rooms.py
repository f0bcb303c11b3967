"""The WER of model folders on a data dir's audio, each file alone, under worse conditions.

    python benchmarks/rooms.py DATA MODEL... [--noises FOLDER]

The conditions are applied to the samples, so they share nothing with the simulation in training.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soxr
from scipy.signal import fftconvolve

import asrtrain
from asrtrain.corpus.audio import INT16_SCALE, AudioSource, read_audio
from asrtrain.corpus.data_dir import DataDir
from asrtrain.runtime.audio_inputs import audio_files
from asrtrain.scoring.errors import ErrorCounts, count_errors

RATE = 16000
Condition = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def at_10_db(speech: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return speech + noise * speech.std() / noise.std() / np.sqrt(10)


def pink_noise(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    spectrum = np.fft.rfft(rng.normal(size=len(speech)))
    hertz = np.fft.rfftfreq(len(speech), 1 / RATE)
    return at_10_db(speech, np.fft.irfft(spectrum / np.sqrt(np.maximum(hertz, 20)), len(speech)))


def recorded_noise(folder: Path) -> Condition:
    noises = [read_audio(AudioSource(path), RATE)[0] for path in audio_files([folder])[0]]

    def add(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = noises[rng.integers(len(noises))]
        return at_10_db(speech, np.resize(np.roll(noise, rng.integers(len(noise))), len(speech)))

    return add


def reverberation(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The tail falls by 60 dB in 0.3 s, and has as much energy as the direct sound."""
    response = rng.normal(size=round(0.3 * RATE)) * np.logspace(0, -3, round(0.3 * RATE))
    response /= np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(speech, response / np.sqrt(2))[: len(speech)]


def tones() -> Iterator[np.ndarray]:
    """A ring tone, beeps and a tune, of 6 s each, over a faint hiss."""
    times, rng = np.arange(6 * RATE) / RATE, np.random.default_rng(0)
    pitches = 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12], 15).repeat(round(0.4 * RATE)) / 12)
    tune = sum(np.sin(2 * np.pi * n * pitches * times) / n for n in range(1, 5))
    ring = np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times)
    beeps = np.sin(2 * np.pi * 1000 * times) * (times % 0.5 < 0.2)
    for sound in ring * (times % 1.5 < 1), beeps, tune * np.exp(-5 * (times % 0.4)):
        yield 0.1 * sound + rng.normal(0, 3e-4, len(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--noises", type=Path)
    arguments = parser.parse_args()
    conditions: dict[str, Condition] = {
        "As recorded": lambda speech, _: speech,
        "Pink noise at 10 dB": pink_noise,
        **({"Real noises at 10 dB": recorded_noise(arguments.noises)} if arguments.noises else {}),
        "Reverberation of 0.3 s": reverberation,
        "From 8 kHz": lambda x, _: soxr.resample(soxr.resample(x, RATE, 8000), 8000, RATE),
        "After a ring tone": lambda speech, _: np.append(next(tones()) * INT16_SCALE, speech),
        "40 dB quieter, in 16 bits": lambda speech, _: np.round(speech / 100),
    }
    data = DataDir.load(arguments.data)
    said = [
        (utt.words or (), read_audio(data.recordings[utt.recording], RATE, utt.start, utt.end)[0])
        for utt in data.utterances.values()
    ]
    recognisers = [asrtrain.Recogniser(model) for model in arguments.models]
    print("| Condition |", " | ".join(map(str, arguments.models)), "|")
    for name, condition in conditions.items():
        rng, totals = np.random.default_rng(0), [ErrorCounts() for _ in recognisers]
        for words, speech in said:
            audio = condition(speech, rng) / INT16_SCALE
            for number, recogniser in enumerate(recognisers):
                totals[number] += count_errors(
                    words, recogniser.transcribe(audio, RATE).text.split()
                )
        print(
            f"| {name} |",
            " | ".join(f"{100 * total.rate:.1f}" for total in totals),
            "|",
            flush=True,
        )
    words = (sum(len(r.transcribe(sound, RATE).words) for sound in tones()) for r in recognisers)
    print("| Words found in 18 s of tones and music |", " | ".join(map(str, words)), "|")


if __name__ == "__main__":
    main()
