"""What is wrong with a corpus, collected so that all of it can be reported at once."""

from dataclasses import dataclass

from asrtrain.base.errors import UserError, first_few


@dataclass(frozen=True, slots=True)
class Problem:
    """`kind` is a few words to count problems by. `message` names the place and the cure.

    A harmless problem loses nothing when it is repaired. Any other costs its `utterance`.
    """

    kind: str
    message: str
    utterance: str = ""
    harmless: bool = False


def raise_if_harmful(problems: list[Problem], advice: str) -> None:
    if messages := [problem.message for problem in problems if not problem.harmless]:
        raise UserError(first_few(messages, separator="\n") + f"\n{advice}")
