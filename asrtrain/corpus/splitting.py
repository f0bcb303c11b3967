"""Choosing held-out utterances, and giving each part its share of a data dir's tables."""

import logging
from collections import defaultdict
from pathlib import Path

from asrtrain.base.errors import UserError, first_few, suggest
from asrtrain.base.files import copy_file, read_lines
from asrtrain.base.outputs import set_aside_foreign
from asrtrain.base.own_files import OwnFiles
from asrtrain.base.seeds import seeded
from asrtrain.corpus.audio import probe_audio
from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.keyed_files import read_values

log = logging.getLogger(__name__)

_BY_UTTERANCE = ("feats.scp", "utt2num_frames")
_BY_SPEAKER = ("cmvn.scp",)
_WHOLE = ("feats.json", "feats.conf", "frame_shift")
FEATURE_FILES = (*_BY_UTTERANCE, *_BY_SPEAKER, *_WHOLE)

# Whole speakers may miss the amount that was asked for by this factor, either way.
_TOLERANCE = 2.5
# Of fewer speakers than this, one is too much of the variety to lose, however little they said.
_FEW = 5


def durations(data: DataDir) -> dict[str, float]:
    """Each utterance's seconds, or nothing unless utt2dur has them all."""
    seconds = _numbers(data.path / "utt2dur")
    if seconds.keys() >= data.utterances.keys():
        return {key: seconds[key] for key in data.utterances}
    return {}


def weights(data: DataDir) -> dict[str, float]:
    """Each utterance's length in seconds, as nearly as the dir's tables or file headers tell."""
    if known := durations(data):
        return known
    frames = _numbers(data.path / "utt2num_frames")
    lengths = {}
    for key, utt in data.utterances.items():
        if utt.start is not None and utt.end is not None:
            lengths[key] = utt.end - utt.start
        elif key in frames:
            lengths[key] = frames[key] / 100
        else:
            lengths[key] = _length_from_header(data, utt.recording) - (utt.start or 0)
    return lengths


def choose_held_out(data: DataDir, seconds: dict[str, float], target: float, seed: int) -> set[str]:
    """About `target` seconds of whole speakers, or failing that of recordings, or of utterances."""
    if len(data.utterances) < 2:
        raise UserError(f"{data.path} has one utterance, which cannot be split. Add more.")
    for unit in ("speaker", "recording", "id"):
        groups = defaultdict(list)
        for key, utterance in data.utterances.items():
            groups[getattr(utterance, unit)].append(key)
        sizes = {name: sum(seconds[key] for key in keys) for name, keys in groups.items()}
        chosen = _choose_groups(sizes, target, seed)
        amount = sum(sizes[name] for name in chosen)
        share = target / sum(sizes.values())
        too_many = len(groups) < _FEW and len(chosen) > 2 * share * len(groups)
        if chosen and not too_many and target / _TOLERANCE <= amount <= target * _TOLERANCE:
            break
    held_out = "utterances" if len(groups) == len(data.utterances) else f"{unit}s"
    if held_out != "speakers":
        count = len(data.speakers)
        reason = (
            "no speaker labels" if count == len(data.utterances) else f"too few speakers ({count})"
        )
        log.warning(
            "%s has %s, so %s are held out. Results on them may be optimistic for new speakers.",
            *(data.path, reason, held_out),
        )
    return {key for name in chosen for key in groups[name]}


def utterances_of_speakers(data: DataDir, path: Path) -> set[str]:
    """`path` has a speaker at the start of each line, so a spk2utt will do."""
    speakers = data.speakers
    names = {line.split()[0]: number for number, line in read_lines(path)}
    if unknown := [name for name in names if name not in speakers]:
        raise UserError(
            f"{path}:{names[unknown[0]]}: {data.path} has no speaker {first_few(unknown)}."
            f"{suggest(unknown[0], speakers)}"
        )
    if len(names) in (0, len(speakers)):
        raise UserError(f"{path} must list some of the speakers of {data.path}, and not all.")
    return {key for name in names for key in speakers[name]}


def carry_features(whole: Path, part: DataDir) -> None:
    """Give a part its lines of the feature tables. The arks stay where they are."""
    if not (whole / "feats.scp").exists():
        own = part.path / "feats.scp"
        if not own.exists() or read_values(own).keys() == part.utterances.keys():
            return
    speakers = part.speakers
    set_aside_foreign(part.path, [part.path / name for name in FEATURE_FILES])
    files = OwnFiles(part.path)  # so that make-fbank knows them as ours
    for name in FEATURE_FILES:
        (part.path / name).unlink(missing_ok=True)
        if not (whole / name).exists():
            continue
        if name in _WHOLE:
            with files.replacing(part.path / name) as path:
                copy_file(whole / name, path)
        else:
            values = read_values(whole / name)
            keys = speakers if name in _BY_SPEAKER else part.utterances
            lines = (f"{key} {values[key]}" for key in keys if key in values)
            files.write_lines(part.path / name, lines)


def _choose_groups(sizes: dict[str, float], target: float, seed: int) -> list[str]:
    """In random order, take each group that brings the total nearer the target. Leave one."""
    # Each name has its own draw, so that adding a speaker hardly changes the choice.
    order = sorted(sizes, key=lambda name: seeded(seed, "split", name).random())
    chosen, total = [], 0.0
    for name in order:
        if total + sizes[name] / 2 < target:
            chosen.append(name)
            total += sizes[name]
    return (chosen or [min(order, key=sizes.__getitem__)])[: len(sizes) - 1]


def _length_from_header(data: DataDir, recording: str) -> float:
    source = data.recordings.get(recording)
    # Running every command is too much work for a weight, so those count as typical utterances.
    return probe_audio(source)[1] if source and source.path else 5.0


def _numbers(path: Path) -> dict[str, float]:
    try:
        return {key: float(n) for key, n in read_values(path).items()} if path.exists() else {}
    except ValueError as error:
        raise UserError(f"{path} has a bad number ({error}). Fix or delete the file.") from None
