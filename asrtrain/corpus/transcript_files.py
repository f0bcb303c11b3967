"""The utterances that one transcript file gives, in a folder or on its own."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asrtrain.base.errors import UserError, first_few, suggest
from asrtrain.corpus.annotations import speech_tiers
from asrtrain.corpus.annotations.reading import read_transcript
from asrtrain.corpus.annotations.tiers import Annotations, Tier
from asrtrain.corpus.candidates import Candidate, Origin, Problem
from asrtrain.corpus.paths import fold_name
from asrtrain.corpus.source_options import SourceOptions

log = logging.getLogger(__name__)


class TranscriptReader:
    """Reads a corpus's transcripts. Call `finish` after the last."""

    def __init__(self, options: SourceOptions) -> None:
        self._options = options
        self._read: set[str] = set()
        self._seen: dict[str, Tier] = {}

    def utterances(self, recording: Candidate, path: Path) -> list[Candidate]:
        """The recording with its text, or its segments, or the recording with a fault."""
        try:
            content = read_transcript(path, self._options.encoding)
            if isinstance(content, str):
                return [replace(recording, text=content)]
            if recording.fault:
                return [recording]
            self._seen = {tier.name: tier for tier in content.tiers if tier.name} | self._seen
            if segments := list(self._segments(recording, path, content)):
                return segments
            fault = _nothing_said(path, content)
        except speech_tiers.AmbiguousTiers as error:
            raise UserError(f"{path}: {error}") from None
        except UserError as error:
            fault = Problem("unreadable transcript", str(error))
        return [replace(recording, fault=fault)]

    def finish(self) -> None:
        """A misspelt tier must not cost a speaker in silence."""
        for pattern in self._options.tiers:
            if not any(speech_tiers.matches(name, pattern) for name in self._seen):
                listed = speech_tiers.described(list(self._seen.values())[:50])
                message = f"--tiers: no file has a tier {pattern!r}.{suggest(pattern, self._seen)}"
                if self._seen:
                    raise UserError(f"{message} The tiers are:\n{listed}")
        if names := sorted(filter(None, self._read)):
            log.info("Reading speech from the tiers %s.", first_few(list(map(repr, names)), 10))

    def _segments(self, whole: Candidate, path: Path, content: Annotations) -> Iterator[Candidate]:
        assert whole.source is not None and whole.source.path is not None
        offset = _offset(content, whole.source.path, path)
        for tier in speech_tiers.speech_tiers(content.tiers, self._options.tiers):
            self._read.add(tier.name)
            speaker = speech_tiers.speaker_of(tier)
            origin = Origin(path, content.format, speaker, speech_tiers.heading_of(tier), offset)
            segment = replace(whole, speaker=speaker or whole.speaker, origin=origin)
            for start, end, text in speech_tiers.utterances_of(tier):
                place = f"{path}:{tier.name}:{start:.2f}" if tier.name else f"{path}:{start:.2f}"
                start, end = round(max(start + offset, 0.0), 6), round(end + offset, 6)
                if start < end < math.inf:
                    name = f"{whole.name}-{round(start * 100):07d}"
                    yield replace(segment, name=name, place=place, text=text, start=start, end=end)
                else:
                    message = f"{place}: {text[:40]!r} needs a start and a later end. Set them."
                    yield replace(segment, place=place, fault=Problem("bad times", message))


def _offset(content: Annotations, audio: Path, path: Path) -> float:
    """The audio may have been converted or renamed since it was linked."""
    by_name, by_stem = (
        {
            medium.offset
            for medium in content.media
            if fold_name(getattr(audio, part))
            in {fold_name(getattr(p, part)) for p in medium.paths}
        }
        for part in ("name", "stem")
    )
    offsets = by_name or by_stem or {medium.offset for medium in content.media} or {0.0}
    if len(offsets) > 1:
        raise UserError(
            f"{path}: its media have different offsets, and {audio.name} is not among them. "
            "Link that file in ELAN."
        )
    return offsets.pop()


def _nothing_said(path: Path, content: Annotations) -> Problem:
    if tiers := speech_tiers.described(content.tiers):
        message = f"{path}: --tiers matches none of its tiers with text: {' '.join(tiers.split())}"
        return Problem("no such tier", message)
    return Problem("empty transcript", f"{path} has no timed text. Transcribe it, or remove it.")
