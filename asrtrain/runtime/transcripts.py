"""What was said in a recording, and the formats that it is written in."""

import html
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from asrtrain.corpus.unspaced import joined
from asrtrain.decoder.word_times import TimedWord

_CUE_CHARACTERS = 42
_CUE_SECONDS = 6.0
_CUE_PAUSE = 0.7


@dataclass(frozen=True)
class Transcript:
    """Times are in seconds. `duration` is the whole recording's."""

    words: tuple[TimedWord, ...]
    duration: float
    unspaced: bool = False  # whether its script has no spaces between words

    @property
    def text(self) -> str:
        return _line(self.words, self.unspaced)

    def __str__(self) -> str:
        return self.text

    def to_json(self, path: str | None = None) -> str:
        """One line."""
        words = [
            {
                "word": word.word,
                "start": round(word.start, 3),
                "end": round(end_of(word), 3),
                "confidence": round(word.confidence, 3),
            }
            for word in self.words
        ]
        content = {"path": path, "text": self.text, "duration": round(self.duration, 3)}
        line = json.dumps({**content, "words": words}, ensure_ascii=False)
        # The bytes of a file name that is not UTF-8 become JSON's escapes.
        return line.encode(errors="backslashreplace").decode()

    def to_ctm(self, recording: str) -> str:
        return "\n".join(word.ctm_line(as_field(recording), "1") for word in self.words)

    def to_srt(self) -> str:
        return "\n".join(
            f"{number}\n{_clock(cue[0].start)} --> {_clock(end_of(cue[-1]))}\n"
            f"{_as_subtitle(_line(cue, self.unspaced))}\n"
            for number, cue in enumerate(_cues(self.words, self.unspaced), 1)
        )


def as_field(name: str) -> str:
    """A name as one field of a CTM line. Two semicolons would start a comment."""
    return re.sub(r"\s|^;", "_", name)


def on_one_line(name: str) -> str:
    """A name whose tabs, line ends and other control characters are written as escapes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: repr(found[0])[1:-1], name)


def _line(words: Sequence[TimedWord], unspaced: bool) -> str:
    return joined((word.word for word in words), unspaced)


def _width(words: Sequence[TimedWord], unspaced: bool) -> int:
    """A Chinese or Japanese character takes the room of two letters."""
    line = _line(words, unspaced)
    return len(line) + unspaced * sum(unicodedata.east_asian_width(c) == "W" for c in line)


def _cues(words: Sequence[TimedWord], unspaced: bool) -> Iterator[list[TimedWord]]:
    cue: list[TimedWord] = []
    for word in words:
        if cue and (
            word.start - end_of(cue[-1]) > _CUE_PAUSE
            or end_of(word) - cue[0].start > _CUE_SECONDS
            or _width([*cue, word], unspaced) > _CUE_CHARACTERS
        ):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue


def _as_subtitle(text: str) -> str:
    """Players take <noise> for markup."""
    return html.escape(text, quote=False) if "<" in text else text


def end_of(word: TimedWord) -> float:
    return word.start + word.duration


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"
