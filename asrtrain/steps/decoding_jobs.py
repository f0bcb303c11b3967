"""Decoding a corpus: each job's share of it, and the joining of their results."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError, counted, first_few, naming
from asrtrain.base.files import atomic_write, write_lines
from asrtrain.base.logs import progress
from asrtrain.corpus.data_dir import DataDir
from asrtrain.features.feature_set import FeatureSet
from asrtrain.jobs.arrays import split_evenly, while_wanted
from asrtrain.jobs.options import JobOptions
from asrtrain.lattice.codec import LATTICE
from asrtrain.model.word_search import WordSearch
from asrtrain.runtime.decode_dir import WEIGHTS_RECORD, Results, write_result
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from asrtrain.tables.writing import writing_archive

log = logging.getLogger(__name__)

DECODE_FILES = ("lat.*.gz", ".results.*", "num_jobs", "words.txt", "text", "ctm", WEIGHTS_RECORD)
_WARNINGS = {
    "unscored": "No frames, so the text is empty, for %s: %s.",
    "no path": "No path through the graph, so the text is empty, for %s: %s.",
    "partial": "No final state was reached, so the result is partial, for %s: %s. "
    "Unless the speech is cut off in mid-word, try a wider --beam.",
    "foreign": "The log-likelihoods of %s that the data dir lacks are left out: %s.",
}

Scores = Iterable[tuple[str, np.ndarray]]
# What became of each utterance: "decoded", or a key of _WARNINGS.
Outcomes = dict[str, str]


def share_out(corpus: DataDir, features: FeatureSet, jobs: JobOptions) -> list[list[str]]:
    """The utterances of each job, with about as many frames for each."""
    if foreign := [key for key in features.keys if key not in corpus.utterances]:
        log.warning(
            "feats.scp has unlisted utterances, which are left out: %s.", first_few(foreign)
        )
    keys = [key for key in corpus.utterances if features.num_frames.get(key)]
    return split_evenly(keys, jobs.count(len(keys)), [features.num_frames[key] for key in keys])


def read_scores(rspecifier: str) -> Iterator[tuple[str, np.ndarray]]:
    seen = set()
    for key, matrix in read_table(rspecifier, MATRIX):
        if key in seen:
            raise UserError(f"{rspecifier} has {key} twice. Keep one.")
        seen.add(key)
        if len(matrix):
            yield key, matrix


def decode_share(
    search: WordSearch, scores: Scores, keys: Sequence[str], out: Path, job: int
) -> Outcomes:
    """Write the lattices and the results of those `scores` that belong to `keys`."""
    wanted, outcomes = set(keys), {}
    with (
        writing_archive(out / f"lat.{job}.gz", LATTICE) as lattices,
        atomic_write(_part(out, job)) as results,
    ):
        for key, matrix in progress(
            while_wanted(scores), f"Job {job}", "utterances", total=len(keys)
        ):
            if key not in wanted:
                outcomes[key] = "foreign"
                continue
            with naming(key):
                decoded = search.decode(matrix)
            if decoded is None:
                outcomes[key] = "no path"
                continue
            outcomes[key] = "partial" if decoded.is_partial else "decoded"
            lattices.write(key, decoded.lattice)
            write_result(results, key, search.words(decoded), search.times(decoded))
    return outcomes


def join_results(
    corpus: DataDir, channels: dict[str, tuple[str, str]] | None, out: Path, num_jobs: int
) -> None:
    """Write `text`, and `ctm` if there are `channels`, in place of the jobs' own files."""
    parts = [_part(out, job) for job in range(1, num_jobs + 1)]
    results = Results(parts)
    write_lines(out / "text", results.text_lines(corpus))
    if channels is not None:
        write_lines(out / "ctm", results.ctm_lines(corpus, channels))
    write_lines(out / "num_jobs", [str(num_jobs)])
    for part in parts:
        part.unlink()


def report_outcomes(corpus: DataDir, outcomes: Mapping[str, str], out: Path) -> None:
    outcomes = {**dict.fromkeys(corpus.utterances, "unscored"), **outcomes}
    for kind, message in _WARNINGS.items():
        if keys := [key for key, outcome in outcomes.items() if outcome == kind]:
            log.warning(message, counted(len(keys), "utterance"), first_few(keys, 10))
    count = sum(outcome in ("decoded", "partial") for outcome in outcomes.values())
    log.info("Decoded %s into %s.", counted(count, "utterance"), out)


def _part(out: Path, job: int) -> Path:
    return out / f".results.{job}"
