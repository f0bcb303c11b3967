"""decode: lattices, text and word times for a data dir."""

import functools
import logging
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrtrain.base.destinations import DECODE_DIR
from asrtrain.base.errors import UserError, naming
from asrtrain.base.files import copy_file, write_lines
from asrtrain.base.logs import progress
from asrtrain.base.options import from_record, option, to_record
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.data_dir import DataDir
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.features.feature_set import KALDI_FRAME_SHIFT, FeatureSet, read_frame_shift
from asrtrain.features.transforms import steps_in
from asrtrain.jobs.arrays import run_jobs
from asrtrain.jobs.options import JobOptions
from asrtrain.model.model import Model
from asrtrain.model.options import DeviceOptions
from asrtrain.model.word_search import WordSearch
from asrtrain.runtime.decode_dir import read_channels, record_data_dir, record_weights
from asrtrain.steps.decoding_jobs import (
    DECODE_FILES,
    Outcomes,
    Scores,
    decode_share,
    join_results,
    read_scores,
    report_outcomes,
    share_out,
)
from asrtrain.steps.step import Step
from asrtrain.tables.specifiers import parse_rspecifier

log = logging.getLogger(__name__)

_loading = threading.Lock()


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
        shares = [list(corpus.utterances)]
    else:
        shares = share_out(corpus, features, options.jobs)
    with output.rebuilding():
        outcomes = _run(shares, graph, model.path, data, out, options)
        if outcomes.keys().isdisjoint(corpus.utterances):
            source = options.log_likelihoods or data / "feats.scp"
            raise UserError(f"{source} has no frames for any utterance of {data}. Check both.")
        if not has_times:
            log.warning("There is no ctm: the phones of %s do not mark word positions.", graph)
        copy_file(graph / "words.txt", out / "words.txt")
        record_weights(out, options.search.weights)
        join_results(corpus, channels if has_times else None, out, len(shares))
    report_outcomes(corpus, outcomes, out)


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
    outcomes = {key: "decoded" for key in corpus.utterances if features.num_frames.get(key)}

    def line(key: str) -> str:
        if key not in outcomes:
            return key
        with naming(key):
            return " ".join([key, *greedy(model.scorer.scores(model.inputs(features, key)))])

    with output.rebuilding():
        write_lines(out / "text", map(line, progress(corpus.utterances, "Decoding", "utterances")))
    report_outcomes(corpus, outcomes, out)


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


def _run(
    shares: list[list[str]], graph: Path, exp: Path, data: Path, out: Path, options: DecodeOptions
) -> Outcomes:
    common = {"graph": graph, "exp": exp, "data": data, "out": out}
    jobs = [
        {**common, "record": to_record(options), "job": job, "keys": keys}
        for job, keys in enumerate(shares, 1)
    ]
    try:
        reports = run_jobs(decode_job, jobs, options.jobs, out / "log", "decode")
    finally:
        _load_system.cache_clear()
    return {key: outcome for report in reports for key, outcome in report.items()}


def decode_job(
    graph: str, exp: str, data: str, out: str, record: dict[str, Any], job: int, keys: list[str]
) -> Outcomes:
    with _loading:  # Jobs that are threads share one graph and one model.
        options = from_record(DecodeOptions, record)
        system = _load_system(Path(graph), Path(exp), Path(data), options)
    return decode_share(system.search, system.scores(keys), keys, Path(out), job)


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
            self._features, _ = FeatureSet(data), self._model.scorer
            frame_shift = self._features.frame_shift
        self.search = WordSearch(GraphDir(graph), self._model, options.search, frame_shift)

    def scores(self, keys: list[str]) -> Scores:
        model = self._model
        if self._rspecifier is not None:
            for key, rows in read_scores(self._rspecifier):
                with naming(key):
                    scores = model.for_search(rows, 1, steps_in(len(rows), model.frames_per_step))
                yield key, scores
            return
        for key in keys:
            inputs = model.inputs(self._features, key)
            with naming(key):
                scores = model.search_scores(inputs)
            yield key, scores


_load_system = functools.lru_cache(maxsize=1)(_System)
