"""The job that computes features: a list of utterances becomes one archive."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr

from asrtrain.base.errors import UserError
from asrtrain.base.files import write_lines
from asrtrain.base.logs import progress
from asrtrain.corpus.audio import AudioSource, open_audio
from asrtrain.corpus.plain_wav import read_plain_wav
from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.extractor import Extractor, ExtractorOptions, extractor_options
from asrtrain.jobs.arrays import cancellable
from asrtrain.tables.codecs import DOUBLE_MATRIX, MATRIX, MatrixCodec
from asrtrain.tables.reading import read_archive
from asrtrain.tables.writing import writing_archive


class UtteranceAudio(NamedTuple):
    """The audio of one utterance. `source` is its recording's wav.scp entry."""

    key: str
    speaker: str
    source: str
    start: float | None
    end: float | None


class Written(NamedTuple):
    """Where an utterance's features went, or else why it has none."""

    key: str
    archive: str = ""
    offset: int = 0
    frames: int = 0
    recorded_rate: int = 0
    failure: str = ""


def stats_path(archive: str) -> Path:
    """Where a job leaves the speakers' statistics for one archive."""
    return Path(archive).with_suffix(".stats")


def write_shards(
    shards: Mapping[str, Sequence[Sequence[Any]]],
    show_bar: bool,
    kind: str,
    options: Mapping[str, Any],
    compress: bool,
    min_duration: float,
) -> list[Written]:
    """`shards` maps each archive to its segments."""
    extractor = extractor_options(kind, options).extractor()
    written = []
    for archive in progress(shards, "Features", "archives") if show_bar else shards:
        done = Path(archive).with_suffix(".done")
        if all(path.exists() for path in (done, Path(archive), stats_path(archive))):
            written += [Written(*row) for row in json.loads(done.read_bytes())]
            continue
        segments = [UtteranceAudio(*row) for row in shards[archive]]
        made = _write_shard(archive, segments, extractor, compress, min_duration)
        if not any(utt.failure for utt in made):  # whose cause may pass
            write_lines(done, [json.dumps(made)])
        written += made
    return written


def _write_shard(
    archive: str,
    segments: Sequence[UtteranceAudio],
    extractor: Extractor,
    compress: bool,
    min_duration: float,
) -> list[Written]:
    made, stats = [], {}
    codec = MatrixCodec(compression_method=1 if compress else None)
    with writing_archive(Path(archive), codec) as writer:
        for segment in cancellable(segments):
            try:
                features, rate = _features_of(segment, extractor, min_duration)
            except _Unusable as fault:
                made.append(Written(segment.key, archive, failure=str(fault)))
                continue
            offset = writer.write(segment.key, features)
            made.append(Written(segment.key, archive, offset, len(features), rate))
            stats[segment.key] = CmvnStats.of(features)
    if compress:  # the statistics are those of what is stored
        stats = {key: CmvnStats.of(matrix) for key, matrix in read_archive(Path(archive), MATRIX)}
    totals = sum_by_speaker((utt.speaker, stats[utt.key]) for utt in segments if utt.key in stats)
    with writing_archive(stats_path(archive), DOUBLE_MATRIX) as stats_writer:
        for speaker, total in totals.items():
            stats_writer.write(speaker, total.matrix)
    return made


class _Unusable(Exception):
    """Why an utterance has no features."""


def _features_of(
    segment: UtteranceAudio, extractor: Extractor, least: float
) -> tuple[np.ndarray, int]:
    """With the rate that it was recorded at. `least` is in seconds."""
    samples, rate, recorded_rate = _read(segment)
    seconds = len(samples) / rate
    if seconds < least:
        raise _Unusable(f"It lasts {seconds:.3f} s, less than --min-duration.")
    if rate != extractor.options.sample_rate:
        check_rate(segment.source, rate, extractor.options)
        samples = soxr.resample(samples, rate, extractor.options.sample_rate)
    features = extractor(samples, segment.key)
    if not len(features):
        raise _Unusable(f"It lasts {seconds:.3f} s, too short for one frame.")
    if not np.isfinite(features).all():
        raise _Unusable("Its samples are far too large. Export the audio again.")
    return features, recorded_rate


def _read(segment: UtteranceAudio) -> tuple[np.ndarray, int, int]:
    """The samples, their rate, and the recording's own."""
    if segment.start is None and (plain := read_plain_wav(segment.source)):
        return *plain, plain[1]
    source = AudioSource.parse(segment.source)
    try:
        with open_audio(source, for_segment=segment.start is not None) as sound:
            rate = source.wav_rate or sound.samplerate
            return sound.samples(rate, segment.start, segment.end), rate, sound.samplerate
    except UserError as error:
        raise _Unusable(" ".join(str(error).splitlines())) from None


def check_rate(source: str, rate: int, options: ExtractorOptions) -> None:
    wanted = options.sample_rate
    too_high = rate > wanted and not options.allow_downsample
    if too_high or (rate < wanted and not options.allow_upsample):
        raise UserError(
            f"{source} is at {rate} Hz, and --sample-frequency is {wanted}. Give "
            f"--allow-{'down' if too_high else 'up'}sample=true, or --sample-frequency=auto."
        )


def sum_by_speaker(parts: Iterable[tuple[str, CmvnStats]]) -> dict[str, CmvnStats]:
    totals: dict[str, CmvnStats] = {}
    for speaker, stats in parts:
        totals[speaker] = totals[speaker] + stats if speaker in totals else stats
    return totals
