"""Each job's transcripts, and their merging into `text` and `ctm`."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import BinaryIO

from asrtrain.base.errors import UserError
from asrtrain.base.text_files import read_lines
from asrtrain.corpus.data_dir import DataDir
from asrtrain.decoder.word_times import TimedWord


def write_result(stream: BinaryIO, key: str, words: list[str], timed: list[TimedWord]) -> None:
    stream.write(f"{json.dumps([key, words, list(map(astuple, timed))])}\n".encode())


class Results:
    """An index into the jobs' files, so that results can be read in any order."""

    def __init__(self, parts: Sequence[Path]) -> None:
        self._places: dict[str, tuple[Path, int]] = {}
        for part in parts:
            with part.open("rb") as stream:
                offset = 0
                for line in stream:
                    self._places[json.loads(line)[0]] = part, offset
                    offset += len(line)

    def text_lines(self, data: DataDir) -> Iterator[str]:
        return (" ".join([key, *self._read(key)[0]]) for key in data.utterances)

    def ctm_lines(self, data: DataDir, channels: dict[str, tuple[str, str]]) -> Iterator[str]:
        """In recording time, and in sclite's order: by recording, channel and start."""

        def track_of(key: str) -> tuple[str, str]:
            recording = data.utterances[key].recording
            return channels.get(recording, (recording, "1"))

        for track, keys in itertools.groupby(sorted(data.utterances, key=track_of), track_of):
            words = [
                replace(word, start=word.start + (data.utterances[key].start or 0.0))
                for key in keys
                for word in self._read(key)[1]
            ]
            for word in sorted(words, key=lambda each: each.start):
                yield word.ctm_line(*track)

    def _read(self, key: str) -> tuple[list[str], list[TimedWord]]:
        if key not in self._places:
            return [], []
        part, offset = self._places[key]
        with part.open("rb") as stream:
            stream.seek(offset)
            _, words, timed = json.loads(stream.readline())
        return words, [TimedWord(*each) for each in timed]


def read_channels(path: Path) -> dict[str, tuple[str, str]]:
    """Each recording's file and channel from a reco2file_and_channel, which need not exist."""
    channels = {}
    for number, line in read_lines(path) if path.exists() else ():
        if len(fields := line.split()) != 3:
            raise UserError(f"{path}:{number}: expected a recording, a file and a channel.")
        channels[fields[0]] = fields[1], fields[2]
    return channels
