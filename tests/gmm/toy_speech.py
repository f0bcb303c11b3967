"""Feature-level speech whose phones, and so whose true alignments, are known."""

import numpy as np

from asrtrain.steps.prepare_lang import prepare_lang
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.writing import TableWriter

DIM = 8
WORDS = ["AB", "BAD", "CAB", "DECA", "E", "BED", "ACE"]
_SOUNDS = {
    letter: np.random.default_rng(ord(letter)).normal(size=(3, DIM)) * 0.8
    + np.random.default_rng(ord(letter) * 7).normal(size=DIM) * 2
    + np.eye(DIM)[0] * 12
    for letter in "ABCDE"
}


def say(words, random, lead=8, digital=0):
    """Frames, and the letter of each, with - for silence. A phone leans towards the one before."""
    means, letters = [np.zeros(DIM)] * lead, ["-"] * lead
    for word in words:
        for letter in word:
            colour = 0.3 * means[-1] * (np.arange(DIM) > 0)
            for part, sound in enumerate(_SOUNDS[letter]):
                frames = random.integers(2, 5)
                means += [sound + colour * (part == 0)] * frames
                letters += letter * frames
        pause = random.choice([0, 0, 20])
        means, letters = means + [np.zeros(DIM)] * pause, letters + ["-"] * pause
    means, letters = means + [np.zeros(DIM)] * 8, letters + ["-"] * 8
    frames = np.array(means) + random.normal(size=(len(means), DIM)) * 0.7
    frames[:digital] = -30 * np.eye(DIM)[0]
    return frames.astype(np.float32), "".join(letters)


def utterances(count, seed=0, lead=8, digital=0):
    """key -> (words, frames, letters)"""
    random, made = np.random.default_rng(seed), {}
    for n in range(count):
        words = list(random.choice(WORDS, random.integers(2, 6)))
        made[f"s{n % 3}-{seed}{n:03}"] = words, *say(words, random, lead, digital)
    return dict(sorted(made.items()))


def write_data(path, made):
    path.mkdir(parents=True)
    made = dict(sorted(made.items()))
    with TableWriter(f"ark,scp:{path}/feats.ark,{path}/feats.scp", MATRIX) as writer:
        for key, (_, frames, _) in made.items():
            writer.write(key, frames)
    spoken = {key: each[0] for key, each in made.items() if each[0] is not None}
    (path / "text").write_text("".join(f"{k} {' '.join(w)}\n" for k, w in spoken.items()))
    (path / "utt2spk").write_text("".join(f"{key} {key[:2]}\n" for key in made))
    return path


def write_lang(data, path, extra="QUIZ Q U I Z\n"):
    """Its lexicon has phones that nobody says."""
    lexicon = path.with_suffix(".txt")
    lexicon.write_text("".join(f"{word} {' '.join(word)}\n" for word in WORDS) + extra)
    prepare_lang([data], path, lexicon=lexicon)
    return path
