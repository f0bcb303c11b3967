"""From a listing of a user's corpus to a data dir that is valid, and a list of what was dropped."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from asrtrain.corpus.audio_checks import AudioInfo, audio_problem, inspect_all, report_resampling
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import Candidate, Listing, Problem
from asrtrain.corpus.data_dir import DataDir, Utterance
from asrtrain.corpus.ids import MAX_NAME_LENGTH, assign_ids, safe_id, unique
from asrtrain.corpus.normalise import is_reserved
from asrtrain.corpus.orthography import Orthography
from asrtrain.corpus.same_sound import same_sounds


@dataclass
class ImportedCorpus:
    """An imported corpus. Each problem that is not harmless names a dropped item."""

    problems: list[Problem]
    utterances: dict[str, Utterance] = field(default_factory=dict)
    recordings: dict[str, AudioSource] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    without_audio: dict[str, tuple[str, ...]] = field(default_factory=dict)
    original_ids: dict[str, str] = field(default_factory=dict)
    channels: dict[str, str] = field(default_factory=dict)

    def data_dir(self, path: Path, orthography: Orthography) -> DataDir:
        utterances, recordings = sorted(self.utterances.items()), sorted(self.recordings.items())
        return DataDir(
            path, dict(utterances), dict(recordings), self.without_audio, orthography, self.channels
        )


def import_listing(
    listing: Listing, split: Callable[[str], list[str]], is_test: bool, allow_commands: bool
) -> ImportedCorpus:
    """Check and fix a listing, as fix_data_dir.sh does. `split` gives the words of a text.

    A test set keeps empty transcripts, and those whose audio is bad, as both count in its score.
    """
    named = with_ids(listing)
    facts = inspect_all((cand for cand, _ in named if not cand.fault), allow_commands)
    result = ImportedCorpus(list(listing.problems))
    kept = []
    for cand, (key, speaker) in named:
        words = None if cand.text is None else _words(cand.text, split)
        problem = cand.fault or (cand.source and audio_problem(cand, facts[cand.source]))
        if words == () and not is_test and (not problem or problem.harmless):
            problem = Problem("empty transcript", f"{cand.place}: the transcript has no words.")
        if problem:
            result.problems.append(replace(problem, utterance=key))
        if not problem or problem.harmless:
            kept.append((Utterance(key, speaker, words, key), cand))
        elif is_test and words:
            result.without_audio[key] = words
        if (listing.has_ids or len(cand.name) > MAX_NAME_LENGTH) and key != cand.name:
            result.original_ids[key] = " ".join(cand.name.split())
    _add_audio(result, kept, facts)
    result.problems += _copies(kept, facts)
    for utterance, cand in kept:
        if channel := listing.channels.get(cand.recording):
            result.channels[result.utterances[utterance.id].recording] = channel
    return result


def with_ids(listing: Listing) -> list[tuple[Candidate, tuple[str, str]]]:
    """Each candidate, with its utterance id and its speaker id."""
    candidates = sorted(listing.candidates, key=lambda c: (c.name, str(c.source), c.start or 0))
    return list(zip(candidates, assign_ids(candidates, listing.has_ids), strict=True))


def _words(text: str, split: Callable[[str], list[str]]) -> tuple[str, ...]:
    spoken = " ".join(word for word in text.split() if not is_reserved(word))
    return tuple(word for word in split(spoken) if not is_reserved(word))


def _copies(
    kept: list[tuple[Utterance, Candidate]], facts: dict[AudioSource, AudioInfo]
) -> Iterator[Problem]:
    """Both stay, as a corpus may hold noisy copies on purpose."""
    said: dict[AudioSource, list[str]] = defaultdict(list)
    for utterance, cand in kept:
        if cand.source:
            said[cand.source] += utterance.words or ()
    words = {source: tuple(sorted(each)) for source, each in said.items()}
    for copy, original in same_sounds(words, {source: facts[source].seconds for source in said}):
        message = (
            f"{copy} has the sound and the words of {original}. Both are kept; remove one, or it "
            "may be held out while the other is trained on."
        )
        yield Problem("recording that is there twice", message, harmless=True)


def _add_audio(
    result: ImportedCorpus,
    kept: list[tuple[Utterance, Candidate]],
    facts: dict[AudioSource, AudioInfo],
) -> None:
    """If any utterance is part of a recording, all become segments."""
    entries = _entries({cand.source: facts[cand.source] for _, cand in kept if cand.source})
    segmented = any(cand.start is not None for _, cand in kept)
    recordings = list(dict.fromkeys((cand.recording, cand.source) for _, cand in kept))
    names = [name or safe_id(Path(str(source)).stem) for name, source in recordings]
    recording_ids = dict(zip(recordings, unique(names), strict=True))
    for utterance, cand in kept:
        assert cand.source is not None
        length = facts[cand.source].seconds
        start, end = cand.start or 0.0, min(cand.end or length, length)
        if segmented:
            recording = recording_ids[cand.recording, cand.source]
            utterance = replace(utterance, recording=recording, start=start, end=round(end, 6))
        result.utterances[utterance.id] = utterance
        result.recordings[utterance.recording] = entries[cand.source]
        result.seconds[utterance.id] = end - start


def _entries(facts: dict[AudioSource, AudioInfo]) -> dict[AudioSource, AudioSource]:
    """The sources as wav.scp must have them for Kaldi: 16-bit mono, all at the commonest rate."""
    seconds_at: Counter[int] = Counter()
    for info in facts.values():
        seconds_at[info.rate] += round(1000 * info.seconds)
    rate = max(sorted(seconds_at), key=seconds_at.__getitem__, default=None)
    files = [(str(source), info.recorded_rate) for source, info in facts.items() if source.path]
    report_resampling(files, rate or 0, "recording")
    return {
        source: source
        if source.path is None or (info.kaldi_reads and info.rate == rate)
        else replace(source, wav_rate=rate)
        for source, info in facts.items()
    }
