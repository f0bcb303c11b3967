"""decode: lattices, text and word times for a data dir."""

import functools
import logging
import threading
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asrtrain.base.destinations import DECODE_DIR
from asrtrain.base.errors import UserError, counted, first_few, naming
from asrtrain.base.files import atomic_write, copy_file, write_lines
from asrtrain.base.logs import progress
from asrtrain.base.options import from_record, option, to_record
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.data_dir import DataDir
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.features.feature_set import KALDI_FRAME_SHIFT, FeatureSet, read_frame_shift
from asrtrain.features.transforms import steps_in
from asrtrain.jobs.arrays import cancellable, run_jobs, split_evenly
from asrtrain.jobs.options import JobOptions
from asrtrain.lattice.codec import LATTICE
from asrtrain.model.model import Model
from asrtrain.model.options import DeviceOptions
from asrtrain.model.word_search import WordSearch
from asrtrain.runtime.decode_dir import (
    WEIGHTS_RECORD,
    JobResults,
    read_channels,
    record_data_dir,
    record_weights,
    write_result,
)
from asrtrain.scoring.confidences import CONFIDENCES, write_confidences
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from asrtrain.tables.specifiers import parse_rspecifier
from asrtrain.tables.writing import writing_archive

log = logging.getLogger(__name__)


_loading = threading.Lock()


DECODE_FILES = (
    "lat.*.gz",
    ".results.*",
    "num_jobs",
    "words.txt",
    "text",
    "ctm",
    CONFIDENCES,
    WEIGHTS_RECORD,
)
_WARNINGS = {
    "unscored": "No frames, so the text is empty, for %s: %s.",
    "no path": "No path through the graph, so the text is empty, for %s: %s.",
    "partial": "No final state was reached, so the result is partial, for %s: %s. "
    "Unless the speech is cut off in mid-word, try a wider --beam.",
    "foreign": "The log-likelihoods of %s that the data dir lacks are left out: %s.",
}

# What became of each utterance: "decoded", or a key of _WARNINGS.
Statuses = dict[str, str]


@dataclass(frozen=True)
class DecodeOptions:
    """Decoding."""

    search: SearchOptions = SearchOptions()
    log_likelihoods: str | None = option(
        None, "an rspecifier of frames x pdfs scores to decode, in one job, in place of EXP's"
    )
    hardware: DeviceOptions = DeviceOptions()
    jobs: JobOptions = JobOptions()

    def __post_init__(self) -> None:
        if self.log_likelihoods is None:
            return
        if parse_rspecifier(self.log_likelihoods).name == "-" and self.jobs.cmd.strip():
            raise UserError("A job that --cmd starts cannot read standard input. Leave --cmd out.")


@Step
def decode(graph: Path | None, exp: Path, data: Path, out: Path, options: DecodeOptions) -> None:
    """Decode a data dir to lattices, text and word times.

    GRAPH is a directory with HCLG.fst and words.txt, made by make-graph or by Kaldi, or none to
    decode a CTC network greedily, to text alone. EXP is a model folder, or the directory of a GMM
    or a network; with --log-likelihoods it needs only final.mdl. DATA is a data dir with features.
    OUT is the directory to make, with text, ctm and the lattices lat.J.gz.
    """
    DECODE_DIR.check(out)
    model = Model.load(_directory_of(exp, "final.mdl"), options.hardware.device)
    if graph is None:
        _decode_greedily(model, data, out, options)
    else:
        _decode_with_graph(_directory_of(graph, "HCLG.fst"), model, data, out, options)


def _directory_of(path: Path, name: str) -> Path:
    """Kaldi's decoders take the file itself, so their users name it."""
    return path.parent if path.name == name and path.is_file() else path


def _decode_with_graph(
    graph: Path, model: Model, data: Path, out: Path, options: DecodeOptions
) -> None:
    graph_dir, corpus = GraphDir(graph), DataDir.load(data)
    model.units.check_graph(graph_dir)
    has_times = model.units.word_finder(graph_dir) is not None
    channels = read_channels(data / "reco2file_and_channel")
    features = FeatureSet(data) if options.log_likelihoods is None else None
    output = _output(graph_dir.fingerprint, model, corpus, features, out, options)
    if output.is_current():
        return
    if features is None:
        splits = [list(corpus.utterances)]
    else:
        splits = _split_utterances(corpus, features, options.jobs)
    common = {"paths": [graph, model.path, data, out], "record": to_record(options)}
    jobs = [{**common, "job": job, "keys": keys} for job, keys in enumerate(splits, 1)]
    with output.rebuilding():
        try:
            reports = run_jobs(decode_job, jobs, options.jobs, out / "log", "decode")
        finally:
            _load_system.cache_clear()
        statuses = {key: status for report in reports for key, status in report.items()}
        if statuses.keys().isdisjoint(corpus.utterances):
            source = options.log_likelihoods or data / "feats.scp"
            raise UserError(f"{source} has no frames for any utterance of {data}. Check both.")
        if not has_times:
            log.warning("There is no ctm: the phones of %s do not mark word positions.", graph)
        copy_file(graph / "words.txt", out / "words.txt")
        record_weights(out, options.search.weights)
        _join_results(corpus, channels if has_times else None, out, len(splits))
    _report_statuses(corpus, statuses, out)


def _decode_greedily(model: Model, data: Path, out: Path, options: DecodeOptions) -> None:
    if (greedy := model.units.greedy) is None or options.log_likelihoods is not None:
        raise UserError(
            "Only a CTC network, without --log-likelihoods, can do without a graph. "
            "Make one with make-graph."
        )
    corpus, features = DataDir.load(data), FeatureSet(data)
    output = _output("none", model, corpus, features, out, options)
    if output.is_current():
        return
    if model.scorer.num_outputs != model.units.num_outputs:
        raise UserError(f"The tokens.txt in {model.path} is not the network's. Restore it.")
    statuses = {key: "decoded" for key in corpus.utterances if features.num_frames.get(key)}

    def line(key: str) -> str:
        if key not in statuses:
            return key
        with naming(key):
            return " ".join([key, *greedy(model.scorer.scores(model.inputs(features, key)))])

    with output.rebuilding():
        write_lines(out / "text", map(line, progress(corpus.utterances, "Decoding", "utterances")))
    _report_statuses(corpus, statuses, out)


def _output(
    graph: str,
    model: Model,
    corpus: DataDir,
    features: FeatureSet | None,
    out: Path,
    options: DecodeOptions,
) -> Output:
    record_data_dir(out, corpus.path)
    if features is None:
        # A stream cannot be known without reading it, so it is always decoded again.
        never_seen = {"the log-likelihoods": uuid.uuid4().hex}
        return Output(out, "decode", options, never_seen, DECODE_FILES)
    model.check_features(features.type, features)
    spans = (f"{utt.id} {utt.recording} {utt.start}" for utt in corpus.utterances.values())
    channels = corpus.path / "reco2file_and_channel"
    model_files = (model.path / name for name in model.units.files)
    inputs = {
        "the graph": graph,
        "the model": fingerprint(model.fingerprint, *model_files),
        "the features": features.fingerprints[0],
        "the data dir": fingerprint(*spans, channels, str(features.frame_shift)),
        **model.stream_fingerprints(corpus.path),
    }
    return Output(out, "decode", options, inputs, DECODE_FILES)


def decode_job(paths: list[str], record: dict[str, Any], job: int, keys: list[str]) -> Statuses:
    """Write the lattices and the results of the utterances `keys`."""
    graph, exp, data, out = map(Path, paths)
    with _loading:  # Jobs that are threads share one graph and one model.
        system = _load_system(graph, exp, data, from_record(DecodeOptions, record))
    search, scores = system.search, system.scores(keys)
    wanted, statuses = set(keys), {}
    with (
        writing_archive(out / f"lat.{job}.gz", LATTICE) as lattices,
        atomic_write(_part(out, job)) as results,
    ):
        for key, matrix in progress(
            cancellable(scores), f"Job {job}", "utterances", total=len(keys)
        ):
            if key not in wanted:
                statuses[key] = "foreign"
                continue
            with naming(key):
                decoded = search.decode(matrix)
            if decoded is None:
                statuses[key] = "no path"
                continue
            statuses[key] = "partial" if decoded.is_partial else "decoded"
            lattices.write(key, decoded.lattice)
            write_result(results, key, search.words(decoded), search.times(decoded))
    return statuses


class _System:
    """A search, and the source of a data dir's scores."""

    def __init__(self, graph: Path, exp: Path, data: Path, options: DecodeOptions) -> None:
        self._rspecifier, self._model = (
            options.log_likelihoods,
            Model.load(exp, options.hardware.device),
        )
        if self._rspecifier is not None:
            frame_shift = read_frame_shift(data) or KALDI_FRAME_SHIFT
        else:
            self._features, _ = FeatureSet(data), self._model.scorer  # loaded under the lock
            frame_shift = self._features.frame_shift
        self.search = WordSearch(GraphDir(graph), self._model, options.search, frame_shift)

    def scores(self, keys: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        model = self._model
        if self._rspecifier is not None:
            for key, rows in _read_scores(self._rspecifier):
                stride = model.frames_per_table_row
                steps = steps_in(len(rows) * stride, model.frames_per_step)
                with naming(key):
                    scores = model.for_search(rows, stride, steps)
                yield key, scores
            return
        for key in keys:
            inputs = model.inputs(self._features, key)
            with naming(key):
                scores = model.search_scores(inputs)
            yield key, scores


_load_system = functools.lru_cache(maxsize=1)(_System)


def _split_utterances(corpus: DataDir, features: FeatureSet, jobs: JobOptions) -> list[list[str]]:
    """The utterances of each job, with about as many frames for each."""
    if foreign := [key for key in features.keys if key not in corpus.utterances]:
        log.warning(
            "feats.scp has unlisted utterances, which are left out: %s.", first_few(foreign)
        )
    keys = [key for key in corpus.utterances if features.num_frames.get(key)]
    return split_evenly(keys, jobs.count(len(keys)), [features.num_frames[key] for key in keys])


def _read_scores(rspecifier: str) -> Iterator[tuple[str, np.ndarray]]:
    seen = set()
    for key, matrix in read_table(rspecifier, MATRIX):
        if key in seen:
            raise UserError(f"{rspecifier} has {key} twice. Keep one.")
        seen.add(key)
        if len(matrix):
            yield key, matrix


def _join_results(
    corpus: DataDir, channels: dict[str, tuple[str, str]] | None, out: Path, num_jobs: int
) -> None:
    """Write `text`, and `ctm` and `confidences` if there are `channels`."""
    parts = [_part(out, job) for job in range(1, num_jobs + 1)]
    results = JobResults(parts)
    write_lines(out / "text", results.text_lines(corpus))
    if channels is not None:
        write_lines(out / "ctm", results.ctm_lines(corpus, channels))
        write_confidences(out, results.confidences(corpus))
    write_lines(out / "num_jobs", [str(num_jobs)])
    for part in parts:
        part.unlink()


def _report_statuses(corpus: DataDir, statuses: Mapping[str, str], out: Path) -> None:
    statuses = {**dict.fromkeys(corpus.utterances, "unscored"), **statuses}
    for kind, message in _WARNINGS.items():
        if keys := [key for key, status in statuses.items() if status == kind]:
            log.warning(message, counted(len(keys), "utterance"), first_few(keys, 10))
    count = sum(status in ("decoded", "partial") for status in statuses.values())
    log.info("Decoded %s into %s.", counted(count, "utterance"), out)


def _part(out: Path, job: int) -> Path:
    return out / f".results.{job}"
