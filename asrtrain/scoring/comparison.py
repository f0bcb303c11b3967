"""Whether one system makes fewer errors than another, by a paired bootstrap."""

from dataclasses import dataclass, replace

from asrtrain.base.errors import UserError
from asrtrain.scoring.bootstrap import central_interval, resampled_rates
from asrtrain.scoring.scores import Score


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
