"""Computing the features of a whole data dir."""

import dataclasses
import json
import logging
import math
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cache, reduce
from operator import add
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import write_lines
from asrtrain.base.options import declared, to_record
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.audio import probe_audio, read_audio
from asrtrain.corpus.audio_checks import report_resampling
from asrtrain.corpus.data_dir import DataDir
from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.extractor import ExtractorOptions
from asrtrain.features.feature_set import write_frame_shift
from asrtrain.features.feature_type import ARCHIVE_FOLDER, RECORD_FILE, FeatureRecord
from asrtrain.features.options import MakingOptions
from asrtrain.features.shards import (
    UtteranceAudio,
    Written,
    check_rate,
    stats_path,
    sum_by_speaker,
    write_shards,
)
from asrtrain.jobs.arrays import jobs_as_processes, run_jobs, split_evenly
from asrtrain.tables.codecs import DOUBLE_MATRIX
from asrtrain.tables.objects import writing_object
from asrtrain.tables.reading import read_archive
from asrtrain.tables.writing import writing_archive

log = logging.getLogger(__name__)


_DROPPED_FILE = "feats.dropped"
_GLOBAL_STATS_FILE = "global_cmvn.stats"
_PRODUCTS = (
    *("feats.scp", "utt2num_frames", "cmvn.scp", "frame_shift", "feats.conf"),
    *(RECORD_FILE, _DROPPED_FILE, _GLOBAL_STATS_FILE),
    *(f"{ARCHIVE_FOLDER}/shard.*", f"{ARCHIVE_FOLDER}/cmvn.ark"),
)
_PROBED_RECORDINGS = 100
_USUAL_SHARDS = 64
_FEWEST_IN_SHARD, _MOST_IN_SHARD = 20, 2000


@dataclasses.dataclass(frozen=True)
class _AllOptions:
    """All that affects the result."""

    features: ExtractorOptions
    making: MakingOptions


def make_features(
    data_dir: Path,
    features: ExtractorOptions,
    options: MakingOptions,
    before_work: Callable[[], None] = lambda: None,
) -> None:
    data = DataDir.load(data_dir)
    directory = data_dir.resolve()
    _check_usable(data, options)
    inputs = {
        "the audio": data.audio_fingerprint(),
        "the kind of features": features.kind,
        "the directory's location": str(directory),  # the indexes hold absolute paths
    }
    if files := features.files():  # export-model finds them through the record
        inputs["the extractor's location"] = str(min(files.values()))
    audio = (file for source in data.recordings.values() for file in source.files())
    output = Output(data_dir, "features", _AllOptions(features, options), inputs, _PRODUCTS, audio)
    if output.is_current(lambda: _now_readable(data, options.allow_commands)):
        return
    features = _with_settled_rate(features, data)
    dim = features.extractor().dim  # bad options fail here, while any old features are intact
    before_work()
    with output.rebuilding():
        settings = [to_record(features, True), to_record(options, True), inputs]
        work = fingerprint(json.dumps(settings), output.contents.digest)
        outcomes = _run_jobs(data, directory, features, options, f".partial.{work}")
        made = _report_dropped(outcomes, directory, options.max_dropped)
        _write_stats(directory, sorted({outcome.archive for outcome in outcomes}))
        _write_settings(directory, features)
        write_lines(directory / "utt2num_frames", (f"{utt.key} {utt.frames}" for utt in made))
        locations = (f"{utt.key} {utt.archive}:{utt.offset}" for utt in made)
        write_lines(directory / "feats.scp", locations)  # last: it says that the rest is there
    rates = [(utt.key, utt.recorded_rate) for utt in made]
    report_resampling(rates, features.sample_rate, "utterance")
    log.info(
        "%s: %d-dimensional %s features at %d Hz for %s, %d frames in all.",
        *(data_dir, dim, features.kind, features.sample_rate),
        *(counted(len(made), "utterance"), sum(utt.frames for utt in made)),
    )


def _now_readable(data: DataDir, allow_commands: bool) -> str | None:
    """Try again what could not be read, as the cause may have passed."""
    path = data.path / _DROPPED_FILE
    text = path.read_text("utf-8", "surrogateescape") if path.exists() else ""
    for line in text.split("\n")[:-1]:
        utt = data.utterances[line.partition(" ")[0]]
        if str(source := data.recordings[utt.recording]) in line:  # as only such failures name it
            with suppress(UserError):
                read_audio(source, None, utt.start, utt.end, allow_commands)
                return f"{source} can now be read"
    return None


def _check_usable(data: DataDir, options: MakingOptions) -> None:
    if not data.recordings:
        raise UserError(f"{data.path} has no wav.scp. Features are made from audio: add one.")
    if {"\n", "\r"} & set(str(data.path.resolve())):
        raise UserError(f"An scp cannot hold the line break in {str(data.path)!r}. Rename it.")
    commands = [key for key, source in data.recordings.items() if source.path is None]
    if commands and not options.allow_commands:
        raise UserError(
            f"{data.path / 'wav.scp'} has commands, for {first_few(commands)}, and "
            "--allow-commands is false. Allow them if you trust this file."
        )


def _with_settled_rate(features: ExtractorOptions, data: DataDir) -> ExtractorOptions:
    """Settle an automatic rate, or check a given one."""
    rates = _probe_rates(data)
    if features.sample_frequency is not None:
        for entry, rate in rates.items():
            check_rate(entry, rate, features)
        return features
    [(rate, _)] = Counter(sorted(rates.values())).most_common(1)  # a tie goes to the lower rate
    return dataclasses.replace(
        features, sample_frequency=float(rate), allow_downsample=True, allow_upsample=True
    )


def _probe_rates(data: DataDir) -> dict[str, int]:
    """The rates of some recordings from all over the corpus, by their wav.scp entries."""
    sources = list(data.recordings.values())
    rates, failures = {}, []
    for index in np.linspace(0, len(sources) - 1, min(len(sources), _PROBED_RECORDINGS)):
        source = sources[round(index)]
        try:
            rates[source.entry()] = probe_audio(source)[0]
        except UserError as error:  # the job that meets this recording will list it
            failures.append(str(error))
    if not rates:
        raise UserError(
            f"None of the {len(failures)} recordings tried from {data.path / 'wav.scp'} can be "
            "read:\n  " + first_few(failures, 3, "\n  ")
        )
    return rates


def _plan_shards(data: DataDir, folder: Path) -> list[tuple[str, list[UtteranceAudio]]]:
    """Which utterances go into which archive. This never depends on the number of jobs."""
    entries = {key: source.entry() for key, source in data.recordings.items()}
    # A recording's segments stay together, so that a command's output serves them all.
    utterances = sorted(data.utterances.values(), key=lambda u: (u.recording, u.start or 0))
    segments = [
        UtteranceAudio(u.id, u.speaker, entries[str(u.recording)], u.start, u.end)
        for u in utterances
    ]
    size = min(max(len(segments) / _USUAL_SHARDS, _FEWEST_IN_SHARD), _MOST_IN_SHARD)
    shards = split_evenly(segments, math.ceil(len(segments) / size))
    return [(str(folder / f"shard.{n}.ark"), shard) for n, shard in enumerate(shards, 1)]


def _run_jobs(
    data: DataDir, directory: Path, features: ExtractorOptions, options: MakingOptions, work: str
) -> list[Written]:
    """Archives wait in the subfolder `work` until all are done, so a stopped run goes on."""
    folder = directory / ARCHIVE_FOLDER
    for other in set(folder.glob(".partial.*")) - {folder / work}:
        shutil.rmtree(other)
    shards = _plan_shards(data, folder / work)
    count = options.jobs.count(len(shards))
    common = {
        "kind": features.kind,
        "options": to_record(features),
        "compress": options.compress,
        "min_duration": options.min_duration,
    }
    # Dealt in turn, so that a stretch of long utterances does not fall to one job.
    jobs = [{"shards": dict(shards[n::count]), "show_bar": n == 0, **common} for n in range(count)]
    logs, name = directory / "log", f"make_{features.kind}"
    with nullcontext() if features.uses_torch else jobs_as_processes():
        results = run_jobs(write_shards, jobs, options.jobs, logs, name)
    for path in [*(folder / work).glob("*.ark"), *(folder / work).glob("*.stats")]:
        path.replace(folder / path.name)
    shutil.rmtree(folder / work)
    outcomes = (Written(*row) for result in results for row in result)
    moved = cache(lambda archive: str(folder / Path(archive).name))
    return sorted(row._replace(archive=moved(row.archive)) for row in outcomes)


def _report_dropped(outcomes: Sequence[Written], directory: Path, limit: float) -> list[Written]:
    """List the utterances that have no features, and return the others."""
    made = [utt for utt in outcomes if not utt.failure]
    dropped = [f"{utt.key} {utt.failure}" for utt in outcomes if utt.failure]
    if not dropped:
        return made
    write_lines(directory / _DROPPED_FILE, dropped)
    summary = (
        f"{len(dropped)} of {len(outcomes)} utterances have no features, as listed in "
        f"{directory / _DROPPED_FILE}:\n  " + first_few(dropped, 3, "\n  ")
    )
    if not made or len(dropped) > limit * len(outcomes):
        cure = "Fix them, or raise --max-dropped." if made else "Fix them."
        raise UserError(f"{summary}\nThat is too many. {cure}")
    log.warning(summary)
    return made


def _write_stats(directory: Path, archives: Sequence[str]) -> None:
    parts = [stats_path(archive) for archive in archives]
    totals = sum_by_speaker(
        (speaker, CmvnStats(matrix))
        for part in parts
        for speaker, matrix in read_archive(part, DOUBLE_MATRIX)
    )
    archive = directory / ARCHIVE_FOLDER / "cmvn.ark"
    with writing_archive(archive, DOUBLE_MATRIX) as writer:
        offsets = {key: writer.write(key, totals[key].matrix) for key in sorted(totals)}
    write_lines(directory / "cmvn.scp", (f"{key} {archive}:{at}" for key, at in offsets.items()))
    with writing_object(directory / _GLOBAL_STATS_FILE) as global_writer:
        global_writer.matrix(reduce(add, totals.values()).matrix, np.float64)
    for part in parts:
        part.unlink()


def _write_settings(directory: Path, features: ExtractorOptions) -> None:
    FeatureRecord(features, directory).write(directory)
    write_frame_shift(directory, features.seconds_per_frame)
    # Without the seed, so that Kaldi's programs take this file too.
    settings = (opt for opt in declared(features) if opt.key != "seed")
    write_lines(directory / "feats.conf", (f"--{opt.key}={opt.text()}" for opt in settings))
