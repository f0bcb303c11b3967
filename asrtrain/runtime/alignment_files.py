"""The folder that force-align writes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.files import atomic_write, fitted_name
from asrtrain.base.own_files import OwnFiles
from asrtrain.corpus.unspaced import joined
from asrtrain.decoder.word_times import TimedWord
from asrtrain.runtime.forced_alignment import AlignedUtterance
from asrtrain.runtime.text_grid import write_text_grid
from asrtrain.runtime.transcripts import as_field, end_of, on_one_line

FIT_FILE, UNKNOWN_FILE, FAILED_FILE = "fit.txt", "unknown_words.txt", "failed.txt"
_NEARBY_WORDS = 2  # to either side


class Misfit(NamedTuple):
    misfit: float
    place: str
    time: float
    words: str

    @classmethod
    def of(cls, place: str, aligned: AlignedUtterance, unspaced: bool) -> "Misfit":
        begun = sum(word.start <= aligned.worst_time for word in aligned.words)
        nearby = aligned.words[max(0, begun - 1 - _NEARBY_WORDS) : begun + _NEARBY_WORDS]
        words = joined((word.word for word in nearby), unspaced)
        return cls(aligned.misfit, place, aligned.worst_time, words)

    def __str__(self) -> str:
        return f"{self.misfit:5.1f}  {on_one_line(self.place)}  at {self.time:.2f} s: {self.words}"


class AlignmentFiles:
    """Takes a recording at a time. The lists are complete when `stack` closes."""

    def __init__(self, folder: Path, stack: ExitStack, unspaced: bool) -> None:
        self._folder, self._unspaced = folder, unspaced
        self._own = OwnFiles(folder)
        self._words, self._phones = (
            stack.enter_context(atomic_write(stack.enter_context(self._own.replacing(ctm))))
            for ctm in (folder / "words.ctm", folder / "phones.ctm")
        )
        self.misfits: list[Misfit] = []
        self.unknown: Counter[str] = Counter()
        self.failures: list[str] = []
        stack.callback(self._write_lists)

    def add(self, name: str, seconds: float, parts: Sequence[tuple[str, AlignedUtterance]]) -> None:
        """Each part is an utterance of the recording, with the place where it is listed."""
        utterances = sorted((utt for _, utt in parts), key=lambda utt: utt.words[0].start)
        words = [word for utt in utterances for word in utt.words]
        phones = [phone for utt in utterances for phone in utt.phones]
        for stream, labels in ((self._words, words), (self._phones, phones)):
            for label in sorted(labels, key=lambda label: label.start):
                line = label.ctm_line(as_field(name), "1")
                stream.write(f"{line}\n".encode(errors="surrogateescape"))
        with self._own.replacing(self._folder / fitted_name(name, ".TextGrid")) as path:
            write_text_grid(path, dict(_tiers(utterances)), seconds)
        self.misfits += (Misfit.of(place, utt, self._unspaced) for place, utt in parts)
        self.unknown.update(word for utt in utterances for word in utt.unknown)

    def _write_lists(self) -> None:
        self.misfits.sort(key=lambda entry: -entry.misfit)
        self._own.write_lines(self._folder / FIT_FILE, map(str, self.misfits))
        unknown = (f"{word} {count}" for word, count in self.unknown.most_common())
        self._own.write_lines(self._folder / UNKNOWN_FILE, unknown)
        self._own.write_lines(self._folder / FAILED_FILE, map(on_one_line, self.failures))


def _tiers(utterances: Sequence[AlignedUtterance]) -> Iterator[tuple[str, list[TimedWord]]]:
    """Utterances that overlap, as in a conversation, go on further pairs of tiers."""
    layers: list[list[AlignedUtterance]] = []
    for utterance in utterances:
        start = utterance.words[0].start + 1e-6
        free = (taken for taken in layers if end_of(taken[-1].words[-1]) <= start)
        if (layer := next(free, None)) is None:
            layers.append(layer := [])
        layer.append(utterance)
    for number, layer in enumerate(layers, 1):
        suffix = f" {number}" if number > 1 else ""
        yield f"words{suffix}", [word for utt in layer for word in utt.words]
        yield f"phones{suffix}", [phone for utt in layer for phone in utt.phones]
