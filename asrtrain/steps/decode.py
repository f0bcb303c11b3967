"""decode: lattices, text and word times for a data dir."""

import functools
import logging
import os
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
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
from asrtrain.features.feature_set import FeatureSet
from asrtrain.hmm.segments import word_segments
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.jobs.arrays import run_jobs, split_evenly
from asrtrain.jobs.options import JobOptions
from asrtrain.search.decode_dir import WEIGHTS_RECORD, record_weights, refuse_input_dir
from asrtrain.search.decode_results import Results, read_channels, write_result
from asrtrain.search.decoder import Decoded
from asrtrain.search.decoding_options import SearchOptions
from asrtrain.search.graph_dir import GraphDir
from asrtrain.search.lattice_codec import LATTICE
from asrtrain.search.word_times import TimedWord, timed_words
from asrtrain.steps.acoustic_model import load_acoustic_model, model_fingerprint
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
_USUAL_FRAME_SHIFT = 0.01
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

    GRAPH is a directory with HCLG.fst and words.txt, made by make-graph or by Kaldi. MODEL is the
    directory of a GMM or a network; with --log-likelihoods it needs only final.mdl. DATA is a data
    dir with features. OUT is the directory to make, with text, ctm and the lattices lat.J.gz.
    """
    refuse_input_dir(out)
    graph_dir, corpus = GraphDir(graph), DataDir.load(data)
    if not (model / "final.mdl").is_file():
        raise UserError(f"{model} has no final.mdl. Name the directory of a trained model.")
    transitions = TransitionModel.read(model / "final.mdl")
    graph_dir.check_model(model, transitions)
    has_times = graph_dir.word_boundary(transitions) is not None
    channels = read_channels(data / "reco2file_and_channel")
    features = FeatureSet(data) if options.log_likelihoods is None else None
    output = Output(out, "decode", options, _inputs(graph_dir, model, corpus, features), _PRODUCTS)
    # For reports. It is no product, because moving the data changes no result.
    write_lines(out / "data_dir", [os.path.relpath(data.resolve(), out.resolve())])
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


def _inputs(
    graph: GraphDir, model: Path, corpus: DataDir, features: FeatureSet | None
) -> dict[str, Path | str]:
    if features is None:
        # A stream cannot be known without reading it, so it is always decoded again.
        return {"the log-likelihoods": uuid.uuid4().hex}
    spans = (f"{each.id} {each.recording} {each.start}" for each in corpus.utterances.values())
    channels = corpus.path / "reco2file_and_channel"
    return {
        "the graph": graph.fingerprint,
        "the model": model_fingerprint(model),
        "the features": features.fingerprint,
        "the data dir": fingerprint(*spans, channels, str(features.frame_shift)),
    }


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
            write_result(results, key, recogniser.words(decoded), recogniser.times(decoded))
    return notes


class _Recogniser:
    """A graph, a model and a data dir's scores, joined."""

    def __init__(self, graph: Path, model: Path, data: Path, options: DecodeOptions) -> None:
        graph_dir = GraphDir(graph)
        self._transitions = TransitionModel.read(model / "final.mdl")
        self._decoder = graph_dir.decoder(self._transitions, options.search)
        self._words, self._boundary = graph_dir.words, graph_dir.word_boundary(self._transitions)
        self._rspecifier = options.log_likelihoods
        if self._rspecifier is not None:
            self._frame_shift = _stated_frame_shift(data / "frame_shift")
        else:
            self._features = FeatureSet(data)
            self._frame_shift = self._features.frame_shift
            self._model = load_acoustic_model(model, options.device)

    def scores(self, keys: list[str], foreign: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        if self._rspecifier is not None:
            return _read_scores(self._rspecifier, set(keys), foreign)
        return ((key, self._model.log_likelihoods(self._features, key)) for key in keys)

    def decode(self, key: str, scores: np.ndarray) -> Decoded | None:
        if scores.shape[1] != self._transitions.num_pdfs:
            raise UserError(
                f"{key} has {scores.shape[1]} log-likelihoods a frame, and final.mdl has "
                f"{self._transitions.num_pdfs} pdfs. Use the final.mdl that belongs with them."
            )
        try:
            return self._decoder.decode(scores)
        except UserError as error:
            raise UserError(f"{key}: {error}") from None

    def words(self, decoded: Decoded) -> list[str]:
        return [self._words.symbol_of(word) for word in decoded.best.words]

    def times(self, decoded: Decoded) -> list[TimedWord]:
        if self._boundary is None:
            return []
        spans = word_segments(self._transitions, decoded.alignment, self._boundary)
        return timed_words(decoded, spans, self._words, self._frame_shift)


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


def _stated_frame_shift(path: Path) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(path.read_bytes()) if path.exists() else _USUAL_FRAME_SHIFT) <= 1:
            return seconds
    raise UserError(f"{path} must hold the frame shift in seconds, such as 0.01.")
