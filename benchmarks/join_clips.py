"""usage: join_clips.py DATA CORPUS

Joins the clips of the data dir DATA, in order, into recordings of 10 minutes. Each goes to the
folder CORPUS with its words on one line, for the custom recipe to train from.
"""

import sys
from pathlib import Path

import numpy as np
from loose_transcripts import join

from asrtrain.corpus import splitting
from asrtrain.corpus.data_dir import DataDir

if __name__ == "__main__":
    data, corpus = DataDir.load(Path(sys.argv[1])), Path(sys.argv[2])
    corpus.mkdir(parents=True)
    seconds = splitting.weights(data)
    numbers = np.cumsum(list(seconds.values())) // 600
    for number in np.unique(numbers):
        keys = np.array(list(seconds))[numbers == number].tolist()
        clips = join(data, keys, path := corpus / f"part{number:03.0f}.wav")
        text = " ".join(word for clip in clips for word in clip.words)
        path.with_suffix(".txt").write_text(text, encoding="utf-8")
