"""decode: lattices, text and word times for a data dir."""

import functools
import logging
import os
import threading
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import atomic_write, copy_file, write_lines
from asrtrain.base.logs import progress
from asrtrain.base.options import from_record, option, to_record
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus.data_dir import DataDir
from asrtrain.features.feature_set import FeatureSet, read_frame_shift
from asrtrain.jobs.arrays import run_jobs, split_evenly
from asrtrain.jobs.options import JobOptions
from asrtrain.search.ctc_outputs import CtcOutputs
from asrtrain.search.decoding.decode_dir import WEIGHTS_RECORD, record_weights, refuse_input_dir
from asrtrain.search.decoding.decoder import Decoded
from asrtrain.search.decoding.results import Results, read_channels, write_result
from asrtrain.search.decoding_options import SearchOptions
from asrtrain.search.graph_dir import GraphDir
from asrtrain.search.lattices.codec import LATTICE
from asrtrain.search.model_outputs import ModelOutputs, load_model_outputs
from asrtrain.search.word_search import WordSearch
from asrtrain.steps.acoustic_model import load_acoustic_model, model_fingerprint
from asrtrain.steps.greedy_decoding import write_greedy_text
from asrtrain.steps.step import Step
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from asrtrain.tables.writing import writing_archive

log = logging.getLogger(__name__)

_PRODUCTS = ("lat.*.gz", ".results.*", "num_jobs", "words.txt", "text", "ctm", WEIGHTS_RECORD)
_WARNINGS = {
    "unscored": "No frames, so the text is empty, for %d utterances: %s.",
    "no path": "No path through the graph, so the text is empty, for %d utterances: %s.",
    "partial": "No final state was reached, so the result is partial, for %d utterances: %s. "
    "If they are not cut off in mid-word, try a wider --beam.",
    "foreign": "The log-likelihoods of %d utterances that the data dir lacks are left out: %s.",
}
_loading = threading.Lock()


@dataclass(frozen=True)
class DecodeOptions:
    """Decoding."""

    search: SearchOptions = SearchOptions()
    log_likelihoods: str | None = option(
        None, "An rspecifier of frames x pdfs scores to decode, in one job, in place of MODEL's"
    )
    device: str = option(
        "auto", "Where a network runs: auto, cpu or cuda[:N]", affects_result=False
    )
    jobs: JobOptions = JobOptions()


@Step
def decode(graph: Path, model: Path, data: Path, out: Path, options: DecodeOptions) -> None:
    """Decode a data dir to lattices, text and word times.

    GRAPH is a directory with HCLG.fst and words.txt, made by make-graph or by Kaldi, or none to
    decode a CTC network greedily, to text alone. MODEL is the directory of a GMM or a network; with
    --log-likelihoods it needs only final.mdl. DATA is a data dir with features. OUT is the
    directory to make, with text, ctm and the lattices lat.J.gz.
    """
    refuse_input_dir(out)
    if str(graph) == "none":
        _decode_greedily(load_model_outputs(model), data, out, options)
    else:
        _decode_with_graph(graph, model, data, out, options)


def _decode_with_graph(
    graph: Path, model: Path, data: Path, out: Path, options: DecodeOptions
) -> None:
    graph_dir, corpus, outputs = GraphDir(graph), DataDir.load(data), load_model_outputs(model)
    outputs.check_graph(graph_dir)
    has_times = outputs.word_finder(graph_dir) is not None
    channels = read_channels(data / "reco2file_and_channel")
    features = FeatureSet(data) if options.log_likelihoods is None else None
    output = _output(graph_dir.fingerprint, outputs, corpus, features, out, options)
    if output.is_current():
        return
    shares = _shares(corpus, features, options.jobs)
    with output.rebuilding():
        notes = _run(shares, graph, model, data, out, options)
        parts = [out / f".results.{job}" for job in range(1, len(shares) + 1)]
        results = Results(parts)
        notes["unscored"] = sorted(corpus.utterances.keys() - notes["scored"])
        if not notes["scored"]:
            source = options.log_likelihoods or data / "feats.scp"
            raise UserError(f"{source} has no frames for any utterance of {data}. Check both.")
        write_lines(out / "text", results.text_lines(corpus))
        if has_times:
            write_lines(out / "ctm", results.ctm_lines(corpus, channels))
        else:
            log.warning("There is no ctm: the phones of %s do not mark word positions.", graph)
        copy_file(graph / "words.txt", out / "words.txt")
        record_weights(out, options.search.weights)
        write_lines(out / "num_jobs", [str(len(shares))])
        for part in parts:
            part.unlink()
    for kind, message in _WARNINGS.items():
        if keys := notes[kind]:
            log.warning(message, len(keys), first_few(keys, 10))
    log.info("Decoded %d utterances into %s.", len(notes["scored"]) - len(notes["no path"]), out)


def _decode_greedily(outputs: ModelOutputs, data: Path, out: Path, options: DecodeOptions) -> None:
    if not isinstance(outputs, CtcOutputs) or options.log_likelihoods is not None:
        raise UserError(
            "Only a CTC network, without --log-likelihoods, can do without a graph. "
            "Make one with make-graph."
        )
    corpus, features = DataDir.load(data), FeatureSet(data)
    output = _output("none", outputs, corpus, features, out, options)
    if not output.is_current():
        with output.rebuilding():
            write_greedy_text(outputs, corpus, features, options.device, out / "text")


def _output(
    graph: str,
    outputs: ModelOutputs,
    corpus: DataDir,
    features: FeatureSet | None,
    out: Path,
    options: DecodeOptions,
) -> Output:
    # For reports. It is no product, because moving the data changes no result.
    write_lines(out / "data_dir", [os.path.relpath(corpus.path.resolve(), out.resolve())])
    if features is None:
        # A stream cannot be known without reading it, so it is always decoded again.
        return Output(out, "decode", options, {"the log-likelihoods": uuid.uuid4().hex}, _PRODUCTS)
    spans = (f"{each.id} {each.recording} {each.start}" for each in corpus.utterances.values())
    channels = corpus.path / "reco2file_and_channel"
    model_files = (outputs.path / name for name in outputs.files)
    inputs = {
        "the graph": graph,
        "the model": fingerprint(model_fingerprint(outputs.path), *model_files),
        "the features": features.fingerprint,
        "the data dir": fingerprint(*spans, channels, str(features.frame_shift)),
    }
    return Output(out, "decode", options, inputs, _PRODUCTS)


def _shares(corpus: DataDir, features: FeatureSet | None, jobs: JobOptions) -> list[list[str]]:
    if features is None:
        return [list(corpus.utterances)]
    if foreign := [key for key in features.keys if key not in corpus.utterances]:
        log.warning(
            "feats.scp has unlisted utterances, which are left out: %s.", first_few(foreign)
        )
    keys = [key for key in corpus.utterances if features.num_frames.get(key)]
    return split_evenly(keys, jobs.count(len(keys)), [features.num_frames[key] for key in keys])


def _run(
    shares: list[list[str]], graph: Path, model: Path, data: Path, out: Path, options: DecodeOptions
) -> dict[str, list[str]]:
    """Run the jobs, and join their lists of utterances."""
    common = {"graph": graph, "model": model, "data": data, "out": out}
    jobs = [
        {**common, "record": to_record(options), "job": job, "keys": keys}
        for job, keys in enumerate(shares, 1)
    ]
    try:
        reports = run_jobs(decode_job, jobs, options.jobs, out / "log", "decode")
    finally:
        _load_recogniser.cache_clear()
    kinds = ("scored", *_WARNINGS)
    return {kind: [key for each in reports for key in each.get(kind, ())] for kind in kinds}


def decode_job(
    graph: str, model: str, data: str, out: str, record: dict[str, Any], job: int, keys: list[str]
) -> dict[str, list[str]]:
    """Write one job's lattices and results, and list its utterances by what became of them."""
    with _loading:  # Jobs that are threads share one graph and one model.
        options = from_record(DecodeOptions, record)
        recogniser = _load_recogniser(Path(graph), Path(model), Path(data), options)
    notes: dict[str, list[str]] = {"scored": [], "no path": [], "partial": [], "foreign": []}
    with (
        writing_archive(Path(out, f"lat.{job}.gz"), LATTICE) as lattices,
        atomic_write(Path(out, f".results.{job}")) as results,
    ):
        scores = recogniser.scores(keys, notes["foreign"])
        for key, matrix in progress(scores, f"Job {job}", "utterances", total=len(keys)):
            notes["scored"].append(key)
            if (decoded := recogniser.decode(key, matrix)) is None:
                notes["no path"].append(key)
                continue
            if decoded.is_partial:
                notes["partial"].append(key)
            lattices.write(key, decoded.lattice)
            times = recogniser.search.times(decoded, recogniser.frame_shift)
            write_result(results, key, recogniser.search.words(decoded), times)
    return notes


class _Recogniser:
    """A graph, a model and a data dir's scores, joined."""

    def __init__(self, graph: Path, model: Path, data: Path, options: DecodeOptions) -> None:
        self.search = WordSearch(GraphDir(graph), load_model_outputs(model), options.search)
        self._rspecifier = options.log_likelihoods
        if self._rspecifier is not None:
            self.frame_shift = read_frame_shift(data)
        else:
            self._features = FeatureSet(data)
            self.frame_shift = self._features.frame_shift
            self._model = load_acoustic_model(model, options.device)

    def scores(self, keys: list[str], foreign: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        if self._rspecifier is not None:
            return _read_scores(self._rspecifier, set(keys), foreign)
        return ((key, self._model.log_likelihoods(self._features, key)) for key in keys)

    def decode(self, key: str, scores: np.ndarray) -> Decoded | None:
        try:
            return self.search.decode(scores)
        except UserError as error:
            raise UserError(f"{key}: {error}") from None


_load_recogniser = functools.lru_cache(maxsize=1)(_Recogniser)


def _read_scores(
    rspecifier: str, wanted: Collection[str], foreign: list[str]
) -> Iterator[tuple[str, np.ndarray]]:
    seen = set()
    for key, matrix in read_table(rspecifier, MATRIX):
        if key in seen:
            raise UserError(f"{rspecifier} has {key} twice. Keep one.")
        seen.add(key)
        if key not in wanted:
            foreign.append(key)
        elif len(matrix):
            yield key, matrix
