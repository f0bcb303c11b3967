"""Aligning a corpus: its transcribed utterances, their shards, and the report on how it went."""

import functools
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asrtrain.base.destinations import refuse_input_dir
from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import read_json, write_json, write_lines
from asrtrain.base.options import option
from asrtrain.base.outputs import fingerprint
from asrtrain.corpus.data_dir import read_transcripts
from asrtrain.decoder.aligner import Aligner, AlignmentError, AlignmentOptions
from asrtrain.features.feature_set import FeatureSet
from asrtrain.jobs.arrays import run_jobs, split_evenly, while_wanted
from asrtrain.jobs.options import JobOptions
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.phone_set import is_disambiguation
from asrtrain.tables.codecs import INT_VECTOR
from asrtrain.tables.symbols import SymbolTable
from asrtrain.tables.writing import writing_archive

log = logging.getLogger(__name__)

ALIGNMENT_FILES = (
    "ali.*.gz", "num_jobs", "final.mdl", "tree", "phones.txt", "fit.json", "failed.txt"
)  # fmt: skip
# Finding a frame's best pdf costs far more than aligning it, so few frames are compared.
FIT_STRIDE = 4
_FIT_VERSION = 1
_SHARD_FRAMES = 40_000
_MAX_SHARDS = 128


@dataclass(frozen=True)
class CorpusAlignmentOptions:
    """Alignment."""

    search: AlignmentOptions = AlignmentOptions()
    max_failed: float = option(
        0.2, "the share of utterances that may fail to align", at_least=0, at_most=1
    )
    jobs: JobOptions = JobOptions()


class Shard(NamedTuple):
    """The utterances of one ali.N.gz."""

    number: int
    keys: list[str]


class Speech:
    """The features and transcripts of some data dirs. `keys` are the utterances that have both."""

    def __init__(self, data_dirs: Sequence[Path], lang_dir: Path) -> None:
        self.lang = LangDir.load(lang_dir)
        self.feature_sets = [FeatureSet(path) for path in data_dirs]
        self.left_out: dict[str, str] = {}
        self._sources: dict[str, tuple[FeatureSet, tuple[str, ...]]] = {}
        for features in self.feature_sets:
            self._add(features)
        self.keys = sorted(self._sources)
        # What a job needs to open the same speech.
        self.location = {"data": [str(path) for path in data_dirs], "lang": str(lang_dir)}

    def _add(self, features: FeatureSet) -> None:
        text = features.directory / "text"
        transcripts = read_transcripts(text) if text.exists() else {}
        if transcripts.keys().isdisjoint(features.keys):
            raise UserError(f"Alignment needs transcripts of the features. Put them in {text}.")
        for key in features.keys:
            if key in self._sources:
                raise UserError(
                    f"{key} is in both {self.features_of(key).directory} and {features.directory}. "
                    "Give the utterances distinct ids, or align the dirs one at a time."
                )
            if key in transcripts:
                self._sources[key] = features, transcripts.pop(key)
            else:
                self.left_out[key] = f"no transcript in {text}"
        self.left_out.update(dict.fromkeys(transcripts, f"no features in {features.directory}"))

    def features_of(self, key: str) -> FeatureSet:
        return self._sources[key][0]

    def word_ids(self, key: str) -> list[int]:
        return self.lang.word_ids(self._sources[key][1])

    def num_frames(self, key: str) -> int:
        return self.features_of(key).num_frames[key]

    def inputs(self) -> dict[str, Path | str]:
        """What alignments depend on, besides the model."""
        return {
            "the features": fingerprint(*(each.fingerprint for each in self.feature_sets)),
            "the text": fingerprint(*(each.directory / "text" for each in self.feature_sets)),
            "the lang dir": self.lang.fingerprint,
        }

    def shards(self, keys: Sequence[str]) -> list[Shard]:
        """Parts fixed by the data alone, so that no sum or file depends on the number of jobs."""
        frames = [self.num_frames(key) for key in keys]
        count = 2 ** math.ceil(math.log2(max(2, sum(frames) / _SHARD_FRAMES)))
        parts = split_evenly(keys, min(count, _MAX_SHARDS), frames)
        return [Shard(number, part) for number, part in enumerate(parts, 1)]

    def check_vocabulary(self) -> None:
        counts = Counter(word for _, words in self._sources.values() for word in words)
        unknown = [word for word, _ in counts.most_common() if self.lang.find(word) is None]
        if not unknown:
            return
        missed, total = sum(counts[word] for word in unknown), counts.total()
        fault = (
            f"{self.lang.path} cannot pronounce {missed} of the {total} words in the transcripts "
            f"({first_few(unknown)})"
        )
        if missed == total:
            raise UserError(f"{fault}. Run prepare-lang on this data.")
        log.warning("%s. They are aligned as the unknown word.", fault)

    def check_phones(self, model_dir: Path) -> None:
        """The lang dir may have other words than the model knew, but not other phones."""
        if not (path := model_dir / "phones.txt").exists():
            return  # older Kaldi dirs
        numbered = [
            {symbol: table.id_of(symbol) for symbol in table if not is_disambiguation(symbol)}
            for table in (SymbolTable.read(path), self.lang.phones)
        ]
        if numbered[0] != numbered[1]:
            raise UserError(
                f"{path} and {self.lang.path / 'phones.txt'} list different phones. "
                "Use the lang dir that the model was trained with, or train again."
            )


def check_destination(directory: Path) -> None:
    """An earlier GMM or alignment dir may be replaced, and nothing else."""
    refuse_input_dir(directory, "words.txt", own_mark="final.mdl")


def open_speech(data: Sequence[str], lang: str) -> Speech:
    """The speech at a `location`. Jobs that are threads share their caller's."""
    return _open_speech(tuple(data), lang)


@functools.lru_cache(maxsize=1)
def _open_speech(data: tuple[str, ...], lang: str) -> Speech:
    return Speech([Path(path) for path in data], Path(lang))


@contextmanager
def using_speech(data_dirs: Sequence[Path], lang_dir: Path) -> Iterator[Speech]:
    try:
        yield open_speech([str(path) for path in data_dirs], str(lang_dir))
    finally:
        _open_speech.cache_clear()


class Fit(NamedTuple):
    """Means over an utterance's frames. A large shortfall suggests a wrong transcript."""

    frames: int
    log_likelihood: float
    shortfall: float  # of the aligned pdf's log-likelihood from the best of all pdfs

    @classmethod
    def of(cls, aligned: np.ndarray, best: np.ndarray) -> "Fit":
        """From the aligned pdf's score in each frame, and the best in every FIT_STRIDE-th."""
        shortfall = np.maximum(best - aligned[::FIT_STRIDE], 0).mean(dtype=float)
        mean = aligned.mean(dtype=float)
        return cls(len(aligned), round(float(mean), 3), round(float(shortfall), 3))


@dataclass
class Report:
    """Each utterance's fit, or the reason why it has no alignment."""

    fits: dict[str, Fit] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, record: Mapping[str, Any]) -> None:
        """Take in `vars(report)` after it has been through JSON."""
        self.fits.update((key, Fit(*fit)) for key, fit in record["fits"].items())
        self.failures.update(record["failures"])

    @classmethod
    def read(cls, directory: Path) -> "Report":
        report = cls()
        report.add(read_json(directory / "fit.json", "alignment report", _FIT_VERSION))
        return report

    def finish(self, directory: Path, num_shards: int, max_failed: float) -> None:
        """Write the report, and num_jobs to mark the dir as whole unless too much has failed."""
        failed = directory / "failed.txt"
        write_json(directory / "fit.json", "alignment report", _FIT_VERSION, vars(self))
        self.write_failures(failed)
        total = len(self.fits) + len(self.failures)
        if not self.fits or len(self.failures) > max_failed * total:
            raise UserError(
                f"{self._describe_failures(total)} {failed} lists them. Check that the transcripts "
                "match the audio, or raise --retry-beam or --max-failed."
            )
        write_lines(directory / "num_jobs", [str(num_shards)])
        log.info("Aligned %d of %d utterances into %s.", len(self.fits), total, directory)
        if self.failures:
            log.warning("%s %s lists them.", self._describe_failures(total), failed)

    def write_failures(self, path: Path) -> None:
        write_lines(path, (f"{key} {reason}" for key, reason in sorted(self.failures.items())))

    def _describe_failures(self, total: int) -> str:
        key, reason = min(self.failures.items())
        return (
            f"{len(self.failures)} of {total} utterances could not be aligned, "
            f"such as {key} ({reason})."
        )


def align_scores(
    aligner: Aligner, word_ids: Sequence[int], log_likelihoods: np.ndarray
) -> tuple[np.ndarray, Fit]:
    """The transition ids of one utterance, and how well they fit."""
    ids = aligner.align(word_ids, log_likelihoods).transition_ids
    aligned = log_likelihoods[np.arange(len(ids)), aligner.transitions.pdf_of[ids]]
    return ids, Fit.of(aligned, log_likelihoods[::FIT_STRIDE].max(axis=1))


def write_alignments(
    shards: Sequence[Shard], align: Callable[[str], tuple[np.ndarray, Fit]], directory: Path
) -> Report:
    report = Report()
    for shard in shards:
        with writing_archive(directory / f"ali.{shard.number}.gz", INT_VECTOR) as writer:
            for key in while_wanted(shard.keys):
                try:
                    ids, report.fits[key] = align(key)
                except AlignmentError as error:
                    report.failures[key] = str(error)
                else:
                    writer.write(key, ids)
    return report


def run_shards(
    worker: Callable[..., dict[str, Any]],
    speech: Speech,
    shards: Sequence[Shard],
    arguments: Mapping[str, Any],
    jobs: JobOptions,
    log_path: Path,
) -> Report:
    """Run `worker(data, lang, shards, **arguments)`, which returns `vars(report)`, as jobs."""
    groups = split_evenly(shards, jobs.count(len(shards)))
    work = [{**speech.location, "shards": group, **arguments} for group in groups]
    report = Report(failures=dict(speech.left_out))
    for record in run_jobs(worker, work, jobs, log_path.parent, log_path.name):
        report.add(record)
    return report
