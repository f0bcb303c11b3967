"""The checks of Kaldi's validate_data_dir.sh, and of the audio itself."""

from collections.abc import Iterator
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio_checks import audio_problem, inspect_all
from asrtrain.corpus.candidates import Problem
from asrtrain.corpus.data_dir import read_kaldi_dir
from asrtrain.corpus.ids import first_out_of_order
from asrtrain.corpus.kaldi_dir import KaldiDir
from asrtrain.corpus.keyed_files import KeyedFile
from asrtrain.corpus.normalise import is_reserved
from asrtrain.corpus.sources import list_kaldi_dir

_ALLOWED_BY_KALDI = ("segment clipped", "empty transcript", "missing file")


def find_problems(
    path: Path, allow_commands: bool
) -> tuple[KaldiDir, list[Problem], list[Problem]]:
    """The data dir, its errors, and what only deserves a warning."""
    found = read_kaldi_dir(path)
    problems = [*found.problems, *_text_problems(found), *_speaker_problems(path, found)]
    for name in ("feats.scp", "utt2num_frames", "utt2dur"):
        problems += _table_problems(path / name, set(found.utterances))
    problems += _table_problems(path / "cmvn.scp", {u.speaker for u in found.utterances.values()})
    candidates = list_kaldi_dir(found).candidates
    facts = inspect_all(candidates, allow_commands)
    problems += filter(None, (audio_problem(c, facts[c.source]) for c in candidates if c.source))
    if not found.utterances:
        problems.append(Problem("no utterances", f"{path} has no utterances."))
    if "wav.scp" not in found.files and not (path / "feats.scp").exists():
        problems.append(Problem("no audio", f"{path} has neither wav.scp nor feats.scp."))
    for name in ("text", "utt2spk", "spk2utt"):
        if not (path / name).exists():
            problems.append(Problem("missing file", f"{path} has no {name}."))
    warnings = [problem for problem in problems if problem.kind in _ALLOWED_BY_KALDI]
    return (found, [p for p in problems if p.kind not in _ALLOWED_BY_KALDI], warnings)


def _text_problems(found: KaldiDir) -> Iterator[Problem]:
    for key, utterance in found.utterances.items():
        if not (key + utterance.speaker).isprintable():
            yield Problem("bad id", f"{found.place(key)}: {key!r} or its speaker is not printable.")
        if utterance.words is None:
            continue
        place = found.files["text"].place(key)
        if not utterance.words:
            yield Problem("empty transcript", f"{place}: {key} has an empty transcript.")
        if reserved := [word for word in utterance.words if is_reserved(word)]:
            yield Problem("reserved word", f"{place}: {reserved[0]} is reserved. Delete it.")


def _speaker_problems(path: Path, found: KaldiDir) -> list[Problem]:
    if (utt2spk := found.files.get("utt2spk")) is None:
        return []
    problems = []
    if key := first_out_of_order(utt2spk.values.items()):
        message = (
            f"{utt2spk.place(key)}: sorted by utterance, the speakers are out of order at {key}. "
            "Start each id with its speaker and a hyphen."
        )
        problems.append(Problem("speaker order", message))
    if spk2utt := _optional_file(path / "spk2utt", problems):
        pairs = {(key, name) for name, keys in spk2utt.values.items() for key in keys.split()}
        for key, name in sorted(pairs ^ set(utt2spk.values.items())):
            place = spk2utt.place(name) if (key, name) in pairs else utt2spk.place(key)
            message = f"{place}: only one of utt2spk and spk2utt gives {key} to {name}."
            problems.append(Problem("spk2utt differs", message))
    return problems


def _table_problems(path: Path, keys: set[str]) -> list[Problem]:
    problems: list[Problem] = []
    if table := _optional_file(path, problems):
        faults = [f"{path}: {key} is missing" for key in sorted(keys.difference(table))]
        faults += [
            f"{table.place(key)}: {key} is in no other file" for key in table if key not in keys
        ]
        problems += (Problem("stale table", f"{fault}. Make the file again.") for fault in faults)
    return problems


def _optional_file(path: Path, problems: list[Problem]) -> KeyedFile | None:
    try:
        return KeyedFile(path, problems) if path.exists() else None
    except UserError as error:
        problems.append(Problem("unreadable file", str(error)))
        return None
