"""Data dirs of any length, whose indexes name the same stored audio and features again."""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.files import write_lines

FRAMES_AN_HOUR = 360_000


class Replica(NamedTuple):
    utterances: int
    frames: int

    @property
    def hours(self) -> float:
        return self.frames / FRAMES_AN_HOUR


def read_index(path: Path) -> dict[str, str]:
    parts = (line.partition(" ") for line in path.read_text("utf-8").splitlines())
    return {key: value for key, _, value in parts}


def frames_in(data: Path) -> int:
    return sum(map(int, read_index(data / "utt2num_frames").values()))


def replicate(source: Path, target: Path, frames: float, *indexes: Path) -> Replica:
    """Go round the source's utterances until there are this many frames, with new ids each time.

    The target gets text, speakers and their statistics, and a copy of each of `indexes`.
    """
    tables = {path.name: read_index(path) for path in (source / "text", *indexes)}
    lengths, speaker_of = read_index(source / "utt2num_frames"), read_index(source / "utt2spk")
    usable = [key for key in lengths if all(key in table for table in tables.values())]
    chosen, total = [], 0
    for number, key in enumerate(itertools.cycle(usable)):
        if total >= frames:
            break
        chosen.append((f"copy{number // len(usable):04d}-", key))
        total += int(lengths[key])

    for name, table in tables.items():
        write_lines(target / name, (f"{copy}{key} {table[key]}" for copy, key in chosen))
    write_lines(target / "utt2spk", (f"{c}{key} {c}{speaker_of[key]}" for c, key in chosen))
    spoken = defaultdict(list)
    for copy, key in chosen:
        spoken[copy, speaker_of[key]].append(copy + key)
    write_lines(target / "spk2utt", (f"{c}{s} {' '.join(spoken[c, s])}" for c, s in sorted(spoken)))
    if "feats.scp" in tables:
        stats = read_index(source / "cmvn.scp")
        write_lines(target / "cmvn.scp", (f"{c}{s} {stats[s]}" for c, s in sorted(spoken)))
    return Replica(len(chosen), total)
