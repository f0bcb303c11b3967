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
from asrtrain.features.cmvn import CmvnStats
from asrtrain.features.extractor import Extractor, ExtractorOptions, extractor_options
from asrtrain.jobs.arrays import cancellable
from asrtrain.tables.codecs import DOUBLE_MATRIX, MATRIX, MatrixCodec
from asrtrain.tables.reading import read_archive
from asrtrain.tables.writing import ArchiveWriter, writing_archive


class Segment(NamedTuple):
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
    codec = MatrixCodec(compression_method=1 if compress else None)
    written = []
    for archive in progress(shards, "Features", "archives") if show_bar else shards:
        done = Path(archive).with_suffix(".done")
        if all(path.exists() for path in (done, Path(archive), stats_path(archive))):
            written += [Written(*row) for row in json.loads(done.read_bytes())]
            continue
        segments = [Segment(*row) for row in shards[archive]]
        with writing_archive(Path(archive), codec) as writer:
            made = [
                _write_features(segment, extractor, writer, min_duration)._replace(archive=archive)
                for segment in cancellable(segments)
            ]
        _write_stats(archive, {segment.key: segment.speaker for segment in segments})
        if not any(utt.failure for utt in made):  # whose cause may pass
            write_lines(done, [json.dumps(made)])
        written += made
    return written


def _write_features(
    segment: Segment, extractor: Extractor, writer: ArchiveWriter[np.ndarray], min_duration: float
) -> Written:
    source = AudioSource.parse(segment.source)
    try:
        with open_audio(source, for_segment=segment.start is not None) as sound:
            rate = source.wav_rate or sound.samplerate
            samples = sound.samples(rate, segment.start, segment.end)
    except UserError as error:
        return Written(segment.key, failure=" ".join(str(error).splitlines()))
    seconds = len(samples) / rate
    if seconds < min_duration:
        return Written(segment.key, failure=f"It lasts {seconds:.3f} s, less than --min-duration.")
    if rate != extractor.options.sample_rate:
        check_rate(segment.source, rate, extractor.options)
        samples = soxr.resample(samples, rate, extractor.options.sample_rate)
    features = extractor(samples, segment.key)
    if not len(features):
        return Written(segment.key, failure=f"It lasts {seconds:.3f} s, too short for one frame.")
    if not np.isfinite(features).all():
        return Written(
            segment.key, failure="Its samples are far too large. Export the audio again."
        )
    offset = writer.write(segment.key, features)
    return Written(segment.key, offset=offset, frames=len(features), recorded_rate=sound.samplerate)


def check_rate(source: str, rate: int, options: ExtractorOptions) -> None:
    wanted = options.sample_rate
    too_high = rate > wanted and not options.allow_downsample
    if too_high or (rate < wanted and not options.allow_upsample):
        raise UserError(
            f"{source} is at {rate} Hz, and --sample-frequency is {wanted}. Give "
            f"--allow-{'down' if too_high else 'up'}sample=true, or --sample-frequency=auto."
        )


def _write_stats(archive: str, speakers: Mapping[str, str]) -> None:
    # Read back, so that the statistics are those of the features after any compression.
    stored = read_archive(Path(archive), MATRIX)
    totals = sum_by_speaker((speakers[key], CmvnStats.of(matrix)) for key, matrix in stored)
    with writing_archive(stats_path(archive), DOUBLE_MATRIX) as writer:
        for speaker, stats in totals.items():
            writer.write(speaker, stats.matrix)


def sum_by_speaker(parts: Iterable[tuple[str, CmvnStats]]) -> dict[str, CmvnStats]:
    totals: dict[str, CmvnStats] = {}
    for speaker, stats in parts:
        totals[speaker] = totals[speaker] + stats if speaker in totals else stats
    return totals
