"""A system's errors on a test set, and whether another makes fewer."""

import functools
import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.options import option
from asrtrain.corpus.normalise import Case, case_of, is_tag, normalise
from asrtrain.scoring.errors import (
    ErrorCounts,
    central_interval,
    count_errors,
    interval,
    percentage,
    resampled_rates,
)
from asrtrain.scoring.transcripts import Symbols, TextTable, read_texts

log = logging.getLogger(__name__)


MAX_TOKENS = 200_000


@dataclass(frozen=True)
class ScoringOptions:
    """Scoring."""

    unit: Literal["word", "character"] = option("word", "what to count; spaces are not counted")
    normalise: bool = option(False, "ignore case and punctuation, on both sides")
    mode: Literal["all", "present", "strict"] = option(
        "all", "a missing hypothesis is: all, deletions; present, left out; strict, an error"
    )
    seed: int = option(0, "the seed of the bootstrap's draws", at_least=0)


@dataclass(frozen=True, slots=True)
class ScoredUtterance:
    reference: Symbols
    hypothesis: Symbols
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


def _tokens(key: str, words: Symbols, case: Case, options: ScoringOptions) -> Symbols:
    if options.normalise:
        words = tuple(normalise(" ".join(words), case).split())
    if options.unit == "character":
        words = tuple(token for word in words for token in ([word] if is_tag(word) else word))
    if len(words) > MAX_TOKENS:
        raise UserError(f"{key} has more than {MAX_TOKENS:,} {options.unit}s. Score it in parts.")
    return words


@dataclass(frozen=True)
class Comparison:
    """Two scores, with the interval of B's rate minus A's. Chances are fractions of the draws."""

    a: Score
    b: Score
    interval: tuple[float, float]
    chance_a_better: float
    chance_b_better: float

    @property
    def difference(self) -> float:
        return self.b.rate - self.a.rate

    @property
    def winner(self) -> str | None:
        """A or B, or None if the interval includes no difference."""
        low, high = self.interval
        return "A" if low > 0 else "B" if high < 0 else None

    def __str__(self) -> str:
        low, high = (f"{100 * end:+.2f}" for end in self.interval)
        verdict = f"{self.winner} is better" if self.winner else "Neither is shown to be better"
        return (
            f"A {self.a.counts.line(self.a.measure)}\n"
            f"B {self.b.counts.line(self.b.measure)}\n"
            f"B - A: {100 * self.difference:+.2f} points, 95% interval {low} to {high}\n"
            f"{verdict}: A has fewer errors in {self.chance_a_better:.1%} of the draws, "
            f"B in {self.chance_b_better:.1%}."
        )


def compare_scores(a: Score, b: Score) -> Comparison:
    """A paired bootstrap: each draw takes the same utterances for both systems."""
    common = [key for key in a.utterances if key in b.utterances]
    if not common:
        raise UserError("The two systems have no utterance in common. Check that the ids match.")
    a, b = (replace(s, utterances={key: s.utterances[key] for key in common}) for s in (a, b))
    extra = [b.utterances[key].counts.errors - a.utterances[key].counts.errors for key in common]
    draws = resampled_rates(extra, [a.utterances[key].counts.words for key in common], a.seed)
    chances = float((draws > 0).mean()), float((draws < 0).mean())
    return Comparison(a, b, central_interval(draws), *chances)
