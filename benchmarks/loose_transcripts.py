"""usage: loose_transcripts.py MODEL DATA OTHER_DATA WORK [SEED [HOURS]]

Joins the clips of the data dir DATA into one recording, and aligns it to a text with no punctuation
that lacks 15% of the speech, at the start, the end and between. Passages from OTHER_DATA, which
nobody says, add 15% to the text. With HOURS the clips are repeated in new orders to fill that time.
"""

import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from asrtrain.corpus.audio import read_audio
from asrtrain.corpus.data_dir import DataDir

RATE, SHARE, LONGEST_PASSAGE = 16000, 0.15, 8
SLACK = 0.02  # seconds, for the rounding to frames


class Clip(NamedTuple):
    words: tuple[str, ...]
    start: float = np.nan  # if it is not spoken
    end: float = np.nan


def join(data: DataDir, keys: list[str], path: Path) -> list[Clip]:
    clips = []
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as sound:
        for utt in map(data.utterances.__getitem__, keys):
            samples, _ = read_audio(data.recordings[utt.recording], RATE, utt.start, utt.end)
            start = sound.frames / RATE
            sound.write(np.clip(samples, -32768, 32767).astype(np.int16))
            clips.append(Clip(utt.words or (), start, sound.frames / RATE))
    return clips


def loosened(clips: list[Clip], others: list[Clip], random: np.random.Generator) -> list[Clip]:
    """The clips whose words are in the text."""
    kept, seconds = np.ones(len(clips), bool), np.array([end - start for _, start, end in clips])
    kept[:LONGEST_PASSAGE] = kept[-LONGEST_PASSAGE:] = False
    while seconds[~kept].sum() < SHARE * seconds.sum():
        kept[random.integers(len(clips)) :][: random.integers(1, LONGEST_PASSAGE + 1)] = False
    text = [clip for clip, keep in zip(clips, kept, strict=True) if keep]
    wanted = SHARE * sum(len(clip.words) for clip in text)
    while wanted > 0:
        passage = others[random.integers(len(others)) :][: random.integers(1, LONGEST_PASSAGE + 1)]
        place = random.integers(len(text) + 1)
        text[place:place] = passage
        wanted -= sum(len(clip.words) for clip in passage)
    return text


def word_times(out: Path, count: int) -> np.ndarray:
    """The start and end of each word of the text, or NaN."""
    timed = np.ones(count, bool)
    for line in (out / "unspoken.txt").read_text().splitlines():
        *_, number, words = line.split("\t")
        timed[int(number) - 1 :][: len(words.split())] = False
    times = np.full((count, 2), np.nan)
    times[timed] = np.loadtxt(out / "words.ctm", usecols=(2, 3), comments=None).cumsum(axis=1)
    return times


def describe(text: list[Clip], times: np.ndarray) -> str:
    truth = np.array([(start, end) for words, start, end in text for _ in words])
    spoken, timed = ~np.isnan(truth[:, 0]), ~np.isnan(times[:, 0])
    inside = (times[:, 0] >= truth[:, 0] - SLACK) & (times[:, 1] <= truth[:, 1] + SLACK)
    wrong = timed & ~inside
    firsts = np.array([n == 0 for clip in text for n in range(len(clip.words))])
    early = firsts & (times[:, 0] < truth[:, 0] - SLACK)
    return (
        f"{spoken.sum()} spoken words: {inside.sum() / spoken.sum():.1%} inside their own clip, "
        f"{(spoken & ~timed).sum()} not found. Placed wrongly: {wrong.sum() / spoken.sum():.1%} as "
        f"many, with {(wrong & ~spoken).sum()} of the {(~spoken).sum()} unspoken words. "
        f"{early.sum()} of {(firsts & spoken).sum()} first words start before their clip."
    )


def main(model: Path, data: Path, other: Path, work: Path, seed: int, hours: float) -> None:
    random, corpus = np.random.default_rng(seed), DataDir.load(data)
    keys, length = list(corpus.utterances), np.loadtxt(data / "utt2dur", usecols=1).sum() / 3600
    for _ in range(round(hours / length) - 1):
        keys += [key for own in corpus.speakers.values() for key in random.permutation(own)]
    work.mkdir(parents=True, exist_ok=True)
    clips = join(corpus, keys, work / "joined.wav")
    others = [Clip(utt.words or ()) for utt in DataDir.load(other).utterances.values()]
    text = loosened(clips, others, random)
    (work / "joined.txt").write_text(" ".join(word for clip in text for word in clip.words))
    command = ["-m", "asrtrain", "force-align", model, work / "joined.wav", work / "out"]
    subprocess.run([sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(describe(text, word_times(work / "out", sum(len(clip.words) for clip in text))))
    print(
        f"{clips[-1].end / 60:.0f} minutes took {used.ru_utime + used.ru_stime:.0f} s of CPU "
        f"and {used.ru_maxrss / 1024:.0f} MB."
    )


if __name__ == "__main__":
    seed, hours, *_ = *sys.argv[5:], "0", "0"
    main(*map(Path, sys.argv[1:5]), int(seed), float(hours))
