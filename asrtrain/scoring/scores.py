"""A system's errors on a test set."""

import functools
import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.wording import counted
from asrtrain.corpus.normalise import Case, case_of, is_tag, normalise
from asrtrain.scoring.bootstrap import interval
from asrtrain.scoring.errors import ErrorCounts, count_errors, percentage
from asrtrain.scoring.options import ScoringOptions
from asrtrain.scoring.transcripts import TextTable, Tokens, read_texts

log = logging.getLogger(__name__)

MAX_TOKENS = 200_000


@dataclass(frozen=True, slots=True)
class ScoredUtterance:
    reference: Tokens
    hypothesis: Tokens
    counts: ErrorCounts


@dataclass(frozen=True, repr=False)
class Score:
    """A system's errors, with rates as fractions. It prints as Kaldi's compute-wer does."""

    measure: str  # WER or CER
    utterances: dict[str, ScoredUtterance]
    missing: list[str]
    seed: int

    @functools.cached_property
    def counts(self) -> ErrorCounts:
        return sum((utt.counts for utt in self.utterances.values()), ErrorCounts())

    @property
    def rate(self) -> float:
        return self.counts.rate

    @functools.cached_property
    def interval(self) -> tuple[float, float]:
        counts = [utt.counts for utt in self.utterances.values()]
        return interval([c.errors for c in counts], [c.words for c in counts], self.seed)

    @property
    def sentence_errors(self) -> int:
        return sum(utt.counts.errors > 0 for utt in self.utterances.values())

    @property
    def sentence_rate(self) -> float:
        return self.sentence_errors / len(self.utterances)

    @functools.cached_property
    def sentence_interval(self) -> tuple[float, float]:
        wrong = [int(utt.counts.errors > 0) for utt in self.utterances.values()]
        return interval(wrong, [1] * len(wrong), self.seed)

    def __str__(self) -> str:
        wrong, sentences = self.sentence_errors, len(self.utterances)
        return (
            f"{self.counts.line(self.measure)}{' [PARTIAL]' if self.missing else ''}\n"
            f"%SER {percentage(wrong, sentences)} [ {wrong} / {sentences} ]\n"
            f"Scored {sentences} sentences, {len(self.missing)} not present in hyp."
        )

    def __repr__(self) -> str:
        return f"<Score {self.counts.line(self.measure)}>"


def score_texts(reference: str, hypotheses: Sequence[str], options: ScoringOptions) -> list[Score]:
    """Score each system. The arguments name texts as `read_texts` takes them."""
    references, *systems = read_texts(reference, *hypotheses)
    if not any(references.values()):
        raise UserError(f"{reference} has no words. It needs a line `id word word...` for each.")
    named = zip(systems, hypotheses, strict=True)
    return [_score(references, system, options, name) for system, name in named]


def _score(
    references: TextTable, hypotheses: TextTable, options: ScoringOptions, name: str
) -> Score:
    missing = sorted(references.keys() - hypotheses.keys())
    _report_unmatched(name, missing, sorted(hypotheses.keys() - references.keys()), options.mode)
    case = _case(references)
    if not options.normalise and _written_differently(references, hypotheses):
        log.warning(
            "%s differs from the references in case or Unicode form. --normalise ignores both.",
            name,
        )
    utterances = {}
    for key in sorted(references):
        if key in hypotheses or options.mode == "all":
            reference = _tokens(key, references[key], case, options)
            hypothesis = _tokens(key, hypotheses.get(key, ()), case, options)
            counts = count_errors(reference, hypothesis)
            utterances[key] = ScoredUtterance(reference, hypothesis, counts)
    if not any(utt.reference for utt in utterances.values()):
        raise UserError(f"{name} leaves no reference word to score. Check that the ids match.")
    return Score("WER" if options.unit == "word" else "CER", utterances, missing, options.seed)


def _report_unmatched(name: str, missing: list[str], extra: list[str], mode: str) -> None:
    def listed(keys: list[str]) -> str:
        return f"{counted(len(keys), 'utterance')} ({first_few(keys)})"

    if missing:
        fault = f"{name} has no hypothesis for {listed(missing)}."
        if mode == "strict":
            raise UserError(f"{fault} Decode them, or count them as deletions with --mode all.")
        outcome = "count as deletions" if mode == "all" else "are left out"
        log.warning("%s The reference words %s.", fault, outcome)
    if extra:
        log.warning("Left out of the score, with no reference: %s of %s.", listed(extra), name)


def _case(transcripts: TextTable) -> Case:
    return case_of(word for words in transcripts.values() for word in words)


def _written_differently(*sides: TextTable) -> bool:
    cases = {_case(side).removeprefix("turkish-") for side in sides}
    lines = (map(" ".join, side.values()) for side in sides)
    composed = {all(unicodedata.is_normalized("NFC", line) for line in side) for side in lines}
    return cases == {"upper", "lower"} or len(composed) > 1


def _tokens(key: str, words: Tokens, case: Case, options: ScoringOptions) -> Tokens:
    if options.normalise:
        words = tuple(normalise(" ".join(words), case).split())
    if options.unit == "character":
        words = tuple(token for word in words for token in ([word] if is_tag(word) else word))
    if len(words) > MAX_TOKENS:
        raise UserError(f"{key} has more than {MAX_TOKENS:,} {options.unit}s. Score it in parts.")
    return words
