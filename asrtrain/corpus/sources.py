"""Telling what kind of corpus a path holds, and listing it."""

from collections import Counter
from pathlib import Path

from asrtrain.base.errors import UserError, first_few
from asrtrain.corpus.candidates import Candidate, Listing, is_audio
from asrtrain.corpus.folder_tree import list_folder
from asrtrain.corpus.kaldi_dir import KaldiDir
from asrtrain.corpus.manifest import list_manifest

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json")


def list_source(source: Path, encoding: str) -> Listing:
    if not source.exists():
        raise UserError(f"{source} does not exist. Check the path.")
    source = source.resolve() if source.is_dir() else source.parent.resolve() / source.name
    if source.name == "wav.scp":
        source = source.parent
    if is_audio(source) and source.is_file():
        raise UserError(f"{source} is one recording. Name its folder, or a manifest that lists it.")
    if not source.is_dir():
        return list_manifest(source, encoding)
    if (source / "wav.scp").exists():
        return list_kaldi_dir(KaldiDir(source, encoding))
    listing = list_folder(source, encoding)
    faults = [entry.fault.kind if entry.fault else "" for entry in listing.candidates]
    if set(faults) <= {"no transcript", "no audio"}:
        return list_source(_only_list_in(source, "no transcript" in faults), encoding)
    return listing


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


def _only_list_in(folder: Path, has_audio: bool) -> Path:
    """The manifest or data dir that must be meant, in a folder whose audio has no transcripts."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    manifests = sorted(path for path in files if path.suffix.lower() in _MANIFEST_SUFFIXES)
    data_dirs = sorted(path.parent for path in folder.glob("*/wav.scp"))
    # A data dir that an earlier run wrote here is not the corpus.
    lists = [*manifests, *(path for path in data_dirs if not (path / "corpus.json").exists())]
    if len(lists) == 1:
        return lists[0]
    if lists:
        names = first_few([str(path.relative_to(folder)) for path in lists], limit=10)
        raise UserError(f"{folder} holds several lists of utterances: {names}. Name one of them.")
    if has_audio:
        raise UserError(
            f"No audio file in {folder} has a transcript. Put NAME.txt beside each NAME.wav, "
            "or name a manifest."
        )
    raise UserError(f"{folder} holds no audio files, manifest or wav.scp. Check the path.")
