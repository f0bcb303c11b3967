"""What is wrong with a corpus, collected so that all of it can be reported at once."""

from dataclasses import dataclass

from asrtrain.base.errors import UserError, first_few


@dataclass(frozen=True, slots=True)
class Problem:
    """An error in a corpus: a `kind` to count by, and a `message` with the place and the fix.

    A harmless one is fixed without loss. Any other drops its `utterance`.
    """

    kind: str
    message: str
    utterance: str = ""
    harmless: bool = False


def raise_if_harmful(problems: list[Problem], advice: str) -> None:
    if messages := [problem.message for problem in problems if not problem.harmless]:
        raise UserError(first_few(messages, separator="\n") + f"\n{advice}")
