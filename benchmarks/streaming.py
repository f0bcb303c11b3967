"""Streaming beside file transcription: WER, how soon words appear, CPU time and memory.

    python benchmarks/streaming.py MODEL DATA [--every N] [--hours H]

Each utterance of the data dir is transcribed as a file, and fed to a new stream in blocks of 20 ms.
Then all of them, joined with pauses, go through both again. With --hours, one more stream hears so
many hours of that audio and of silence, and its memory and its time for a block are shown.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import kaldialign
import numpy as np

import asrtrain
from asrtrain.corpus.audio import INT16_SCALE, read_audio
from asrtrain.corpus.data_dir import DataDir
from asrtrain.runtime.transcripts import end_of
from asrtrain.scoring.errors import ErrorCounts, count_errors

RATE = 16000
BLOCK = RATE // 50
PAUSE = np.zeros(RATE)
TARGET = 0.5  # seconds


class Said(NamedTuple):
    words: Sequence[str]
    samples: np.ndarray


class Streamed(NamedTuple):
    words: list[asrtrain.TimedWord]
    delays: list[float]  # for each word, from its end until the stream first showed it
    final_delays: list[float]  # for each utterance, from its last word until it was reported


def stream(recogniser: asrtrain.Recogniser, samples: np.ndarray) -> Streamed:
    """A second of silence follows, as a microphone goes on after the speaker stops."""
    live, found = recogniser.stream(RATE), Streamed([], [], [])
    shown: dict[tuple[str, float, float], float] = {}
    for block in blocks_of(np.append(samples, PAUSE)):
        so_far = live.accept(block)
        for word in so_far.words:
            shown.setdefault((word.word, word.start, end_of(word)), so_far.duration)
        for utterance in live.take_utterances():
            found.words.extend(utterance.words)
            found.final_delays.append(so_far.duration - end_of(utterance.words[-1]))
    last = live.finish()
    found.words.extend(last.words)
    sightings: dict[str, list[tuple[float, float, float]]] = {}
    for (name, start, end), when in shown.items():
        sightings.setdefault(name, []).append((start, end, when))
    for word in found.words:
        times = [
            when
            for start, end, when in sightings.get(word.word, ())
            if start < end_of(word) and word.start < end
        ]
        found.delays.append(min(times, default=last.duration) - end_of(word))
    return found


def blocks_of(samples: np.ndarray) -> Iterator[np.ndarray]:
    return (samples[at : at + BLOCK] for at in range(0, len(samples), BLOCK))


def compare(name: str, recogniser: asrtrain.Recogniser, recordings: Sequence[Said]) -> None:
    as_files, as_streams, seconds = ErrorCounts(), ErrorCounts(), np.zeros(2)
    delays, final_delays = [], []
    for said in recordings:
        started = time.process_time()
        as_files += count_errors(said.words, recogniser.transcribe(said.samples, RATE).text.split())
        between = time.process_time()
        found = stream(recogniser, said.samples)
        seconds += between - started, time.process_time() - between
        heard = [word.word for word in found.words]
        as_streams += count_errors(said.words, heard)
        pairs = [pair for pair in kaldialign.align(said.words, heard, "") if pair[1]]
        delays += [
            delay for (true, its), delay in zip(pairs, found.delays, strict=True) if true == its
        ]
        final_delays += found.final_delays
    audio = sum(len(said.samples) for said in recordings) / RATE
    print(
        f"| {name} | {100 * as_files.rate:.2f} | {100 * as_streams.rate:.2f} "
        f"| {np.median(delays):.2f} | {np.quantile(delays, 0.9):.2f} "
        f"| {100 * np.mean(np.array(delays) <= TARGET):.1f}% "
        f"| {np.median(final_delays or [np.nan]):.2f} "
        f"| {seconds[0] / audio:.3f} | {seconds[1] / audio:.3f} |",
        flush=True,
    )


def endure(recogniser: asrtrain.Recogniser, clips: Sequence[Said], hours: float) -> None:
    """The same minute of unbroken speech opens every ten, and faint noise fills the rest."""
    speech = np.resize(np.concatenate([clip.samples for clip in clips]), 60 * RATE)
    noise = np.random.default_rng(0).normal(0, 1e-3, 60 * RATE)
    live, minutes = recogniser.stream(RATE), cycle([speech, *[noise] * 9])
    print(
        "\n| Minutes | Resident MB | CPU ms for a second of speech | of noise | Longest call, ms |"
    )
    print("|---|---|---|---|---|")
    for tens in range(1, round(6 * hours) + 1):
        seconds = np.zeros((10, 600))
        for minute in seconds:
            for number, block in enumerate(next(minutes).reshape(600, -1)):
                started = time.process_time()
                live.accept(block)
                minute[number] = time.process_time() - started
        costs = 10_000 * seconds[0].mean(), 10_000 * seconds[1:].mean(), 1000 * seconds.max()
        print(f"| {10 * tens} | {resident_mb():.0f} |", *(f"{x:.0f} |" for x in costs), flush=True)


def resident_mb() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use only every Nth utterance")
    parser.add_argument("--hours", type=float, default=0)
    arguments = parser.parse_args()
    data, recogniser = DataDir.load(arguments.data), asrtrain.Recogniser(arguments.model)
    clips = []
    for utt in list(data.utterances.values())[:: arguments.every]:
        samples, _ = read_audio(data.recordings[utt.recording], RATE, utt.start, utt.end)
        clips.append(Said(utt.words or (), samples / INT16_SCALE))
    joined = Said(
        [word for clip in clips for word in clip.words],
        np.concatenate([part for clip in clips for part in (clip.samples, PAUSE)]),
    )
    stream(recogniser, clips[0].samples)  # loads the kernels
    print(
        "| Audio | File WER | Stream WER | Delay of a correct word: median, s | 90th percentile "
        f"| Within {TARGET} s | Delay of an endpoint, median | CPU s a second: file | stream |"
    )
    print("|---" * 9 + "|")
    compare("Each utterance alone", recogniser, clips)
    compare("Joined", recogniser, [joined])
    if arguments.hours:
        endure(recogniser, clips, arguments.hours)


if __name__ == "__main__":
    main()
