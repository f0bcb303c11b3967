"""The folder that force-align writes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.files import atomic_write, fitted_name
from asrtrain.base.own_files import OwnFiles
from asrtrain.corpus.annotations.elan import eaf_with, read_eaf
from asrtrain.corpus.annotations.praat import read_text_grid, text_grid
from asrtrain.corpus.annotations.reading import read_text
from asrtrain.corpus.annotations.tiers import Annotations
from asrtrain.corpus.candidates import Candidate
from asrtrain.corpus.unspaced import joined
from asrtrain.runtime.aligned import AlignedUtterance, Sentence
from asrtrain.runtime.tiers import Part, utterance_tiers, word_and_phone_tiers
from asrtrain.runtime.transcripts import as_field, on_one_line

FIT_FILE, UNKNOWN_FILE, FAILED_FILE = "fit.txt", "unknown_words.txt", "failed.txt"
UNSPOKEN_FILE, UNTRANSCRIBED_FILE = "unspoken.txt", "untranscribed.txt"
_NEARBY_WORDS = 2  # to either side


class Misfit(NamedTuple):
    misfit: float
    place: str
    time: float
    words: str

    @classmethod
    def of(cls, place: str, sentence: Sentence, unspaced: bool) -> "Misfit":
        begun = sum(word.start <= sentence.worst_time for word in sentence.words)
        nearby = sentence.words[max(0, begun - 1 - _NEARBY_WORDS) : begun + _NEARBY_WORDS]
        words = joined((word.word for word in nearby), unspaced)
        return cls(sentence.misfit, place, sentence.worst_time, words)

    def __str__(self) -> str:
        return f"{self.misfit:5.1f}  {on_one_line(self.place)}  at {self.time:.2f} s: {self.words}"


class AlignmentFiles:
    """Takes a recording at a time. The lists are complete when `stack` closes."""

    def __init__(self, folder: Path, stack: ExitStack, unspaced: bool, encoding: str) -> None:
        self._folder, self._unspaced, self._encoding = folder, unspaced, encoding
        self._own = OwnFiles(folder)
        self._words, self._phones = (
            stack.enter_context(atomic_write(stack.enter_context(self._own.replacing(ctm))))
            for ctm in (folder / "words.ctm", folder / "phones.ctm")
        )
        self.misfits: list[Misfit] = []
        self.unknown: Counter[str] = Counter()
        self.failures: list[str] = []
        self.utterances, self.unspoken_words, self.untranscribed_seconds = 0, 0, 0.0
        self._unspoken: list[str] = []
        self._untranscribed: list[str] = []
        stack.callback(self._write_lists)

    def add(
        self, name: str, seconds: float, given: Sequence[Candidate], parts: Sequence[Part]
    ) -> None:
        """Of a recording's `given` utterances, `parts` are those that could be aligned."""
        utterances = sorted((utt for _, utt in parts), key=lambda utt: utt.words[0].start)
        words = [word for utt in utterances for word in utt.words]
        phones = [phone for utt in utterances for phone in utt.phones]
        for stream, labels in ((self._words, words), (self._phones, phones)):
            for label in sorted(labels, key=lambda label: label.start):
                line = label.ctm_line(as_field(name), "1", digits=3)
                stream.write(f"{line}\n".encode(errors="surrogateescape"))
        for suffix, content in self._annotation_files(seconds, given, parts):
            self._own.write_lines(self._folder / fitted_name(name, suffix), [content])
        for utt, aligned in parts:
            self._note(utt.place, aligned)

    def _note(self, place: str, aligned: AlignedUtterance) -> None:
        self.utterances += 1
        self.misfits += (Misfit.of(place, part, self._unspaced) for part in aligned.sentences)
        self.unknown.update(aligned.unknown)
        place = on_one_line(place)
        for position, words, time in aligned.unspoken:
            self.unspoken_words += len(words)
            text = joined(words, self._unspaced)
            self._unspoken.append(f"{place}\t{time:.2f}\t{position + 1}\t{text}")
        for start, end in aligned.untranscribed:
            self.untranscribed_seconds += end - start
            self._untranscribed.append(f"{place}\t{start:.2f}\t{end:.2f}")

    def _annotation_files(
        self, seconds: float, given: Sequence[Candidate], parts: Sequence[Part]
    ) -> Iterator[tuple[str, str]]:
        """A TextGrid or an ELAN file of the user's is copied, with our tiers after its own."""
        origin, source = given[0].origin, given[0].source
        if origin and origin.format == "textgrid":
            original = read_text(origin.path, self._encoding)
            tiers = list(word_and_phone_tiers(parts, _names(read_text_grid(original))))
            yield ".TextGrid", text_grid(tiers, seconds, original)
            return
        utterances = utterance_tiers(given, parts, seconds, self._unspaced)
        yield ".TextGrid", text_grid([*word_and_phone_tiers(parts), *utterances], seconds)
        if origin and origin.format == "eaf" and source and source.path:
            tiers = list(word_and_phone_tiers(parts, _names(read_eaf(origin.path))))
            yield ".eaf", eaf_with(tiers, origin.path, source.path, origin.offset, self._folder)

    def _write_lists(self) -> None:
        self.misfits.sort(key=lambda entry: -entry.misfit)
        self._own.write_lines(self._folder / FIT_FILE, map(str, self.misfits))
        unknown = (f"{word} {count}" for word, count in self.unknown.most_common())
        self._own.write_lines(self._folder / UNKNOWN_FILE, unknown)
        self._own.write_lines(self._folder / UNSPOKEN_FILE, self._unspoken)
        self._own.write_lines(self._folder / UNTRANSCRIBED_FILE, self._untranscribed)
        self._own.write_lines(self._folder / FAILED_FILE, map(on_one_line, self.failures))


def _names(annotations: Annotations) -> set[str]:
    return {tier.name for tier in annotations.tiers}
