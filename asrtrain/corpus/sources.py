"""Telling what kind of corpus a path holds, and listing it."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from asrtrain.base.errors import UserError, first_few
from asrtrain.corpus.annotations.reading import ANNOTATION_ENDINGS, is_annotation_file
from asrtrain.corpus.candidates import Candidate, Listing, is_audio
from asrtrain.corpus.folder_tree import audio_of, list_folder, list_recording
from asrtrain.corpus.kaldi_dir import KaldiDir
from asrtrain.corpus.manifest import list_manifest
from asrtrain.corpus.manifest_rows import NoManifest, is_manifest
from asrtrain.corpus.paths import walk
from asrtrain.corpus.source_options import SourceOptions

log = logging.getLogger(__name__)

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json")
_MOST_LISTS_TRIED = 200


def list_source(source: Path, options: SourceOptions) -> Listing:
    """--speaker-characters overrides whatever else names a speaker."""
    listing = _list(source, options)
    if options.speaker_characters is None:
        return listing

    def named(cand: Candidate) -> Candidate:
        name = cand.source.path.stem if cand.source and cand.source.path else cand.name
        return cand if cand.fault else replace(cand, speaker=options.speaker_in(name))

    return replace(listing, candidates=list(map(named, listing.candidates)))


def _list(source: Path, options: SourceOptions) -> Listing:
    if not source.exists():
        raise UserError(f"{source} does not exist. Check the path.")
    source = source.resolve() if source.is_dir() else source.parent.resolve() / source.name
    if source.name == "wav.scp":
        source = source.parent
    if is_audio(source) and source.is_file():
        raise UserError(f"{source} is one recording. Name its folder, or a manifest that lists it.")
    if not source.is_dir():
        return _list_file(source, options)
    if (source / "wav.scp").exists():
        return list_kaldi_dir(KaldiDir(source, options.encoding))
    listing = list_folder(source, options)
    faults = [entry.fault.kind if entry.fault else "" for entry in listing.candidates]
    if set(faults) <= {"no transcript", "no audio"}:
        return _list(_only_list_in(source, listing, options.encoding), options)
    return listing


def _list_file(path: Path, options: SourceOptions) -> Listing:
    if path.suffix.lower() not in ANNOTATION_ENDINGS:
        try:
            return list_manifest(path, options.encoding)
        except NoManifest:
            is_prose = path.suffix.lower() in (".txt", ".lab") and audio_of(path)
            if not (is_prose or is_annotation_file(path, options.encoding)):
                raise
    if (audio := audio_of(path)) is None:
        raise UserError(f"{path} has no audio. Put {path.stem}.wav, or another format, beside it.")
    return list_recording(audio, path, options)


def list_kaldi_dir(found: KaldiDir) -> Listing:
    harmful = (problem for problem in reversed(found.problems) if not problem.harmless)
    faults = {p.utterance: p for p in harmful if p.utterance in found.utterances}
    sizes = Counter(utt.speaker for utt in found.utterances.values())
    candidates = [
        Candidate(
            name=key,
            place=found.place(key),
            source=found.recordings.get(utt.recording),
            text=None if utt.words is None else " ".join(utt.words),
            speaker="" if utt.speaker == key and sizes[key] == 1 else utt.speaker,
            start=utt.start,
            end=utt.end,
            recording=utt.recording,
            fault=faults.get(key),
        )
        for key, utt in found.utterances.items()
    ]
    carried = set(faults.values())
    return Listing(
        candidates, [p for p in found.problems if p not in carried], True, found.channels
    )


def _only_list_in(folder: Path, listing: Listing, encoding: str) -> Path:
    """The manifest or data dir that must be meant, in a folder whose audio has no transcripts."""
    lists = _lists_in(folder, encoding)
    if len({path.parent for path in lists}) == 1 and (lists[0].parent / "clips").is_dir():
        for whole in (path for path in lists if path.name == "validated.tsv" and len(lists) > 1):
            log.warning(
                "Reading Common Voice's %s, which includes its dev and test sets. To keep those "
                "apart, name train.tsv.", whole,
            )  # fmt: skip
            return whole
    if len(lists) == 1 and lists[0].name == "invalidated.tsv":
        raise UserError(f"Only {lists[0]} lists clips, which listeners rejected. Name it to go on.")
    if len(lists) == 1:
        return lists[0]
    if lists:
        names = first_few([str(path.relative_to(folder)) for path in lists], limit=10)
        raise UserError(f"{folder} holds several lists of utterances: {names}. Name one of them.")
    audio = [entry.source.path for entry in listing.candidates if entry.source]
    if audio and audio[0]:
        raise UserError(
            f"No audio file in {folder} has a transcript. {_found_instead(folder, audio[0])} Put "
            "NAME.txt beside each NAME.wav, or an annotation file, or name a manifest."
        )
    raise UserError(
        f"{folder} holds no audio files, manifest or wav.scp. {_found_instead(folder, None)} "
        "Check the path, and that any linked audio is in it."
    )


def _lists_in(folder: Path, encoding: str) -> list[Path]:
    """The nearest that can be read, or else those at the top, which then say what is wrong."""
    files = [file for _, files in walk(folder, []) for file in files]
    clips = {file.with_suffix("") for file in files if is_audio(file)}
    tables = [
        file
        for file in files
        if file.suffix.lower() in (*_MANIFEST_SUFFIXES, ".txt", ".psv", ".list")
        and (file.parent == folder or file.with_suffix("") not in clips)
    ]
    tables.sort(key=lambda file: (len(file.parts), file.suffix.lower() not in _MANIFEST_SUFFIXES))
    top = [file for file in tables[:_MOST_LISTS_TRIED] if file.parent == folder]
    # A data dir that an earlier run wrote here is not the corpus.
    data_dirs = sorted(path.parent for path in folder.glob("*/wav.scp"))
    data_dirs = [path for path in data_dirs if not (path / "corpus.json").exists()]
    return (
        [*(file for file in top if is_manifest(file, encoding)), *data_dirs]
        or [file for file in tables[len(top) : _MOST_LISTS_TRIED] if is_manifest(file, encoding)]
        or [
            file
            for file in top
            if file.suffix.lower() in _MANIFEST_SUFFIXES
            and (len(clips) == 1 or file.with_suffix("") not in clips)
        ]
    )


def _found_instead(folder: Path, audio: Path | None) -> str:
    others = [file for _, files in walk(folder, []) for file in files if not is_audio(file)]
    if not others:
        return "There are no other files."
    counts = Counter(file.suffix.lower() for file in others)
    examples = {file.suffix.lower(): file.relative_to(folder) for file in reversed(others)}
    kinds = [f"{count} like {examples[suffix]}" for suffix, count in counts.most_common()]
    found = f"The other files are {first_few(kinds)}."
    endings = (
        file.name.removeprefix(audio.stem)
        for file in others
        if audio and file.parent == audio.parent and file.name.startswith(audio.stem)
    )
    if audio and (ending := next(endings, None)):
        return f"{found} If {audio.stem}{ending} is one, give --transcript-ending={ending}."
    return found
