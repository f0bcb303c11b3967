"""The list of guessed pronunciations, which a user may correct and pass back as a lexicon."""

import itertools
import logging
from pathlib import Path

from asrtrain.base.errors import counted, first_few
from asrtrain.base.own_files import OwnFiles
from asrtrain.lang.lexicon import Lexicon

log = logging.getLogger(__name__)


def list_guesses(folder: Path, guesses: Lexicon, given: Path | None, cure: str) -> None:
    """A list that was edited, or is the `given` lexicon, stays. The new one then gets a number."""
    lines = [f"{word}\t{' '.join(units)}" for word in sorted(guesses) for units in guesses[word]]
    own = OwnFiles(folder)
    for number in itertools.count(1):
        path = folder / f"guessed_lexicon{f'.{number}' if number > 1 else ''}.txt"
        if not path.exists():
            break
        if given is not None and path.samefile(given):
            continue
        if not own.is_foreign(path):
            break
        if guesses:
            log.warning("%s was edited, and is left as it is. To use it, %s.", path, cure)
    if not guesses:
        path.unlink(missing_ok=True)
        return
    own.write_lines(path, lines)
    log.warning(
        "Guessed how to say %s: %s. To do better, correct %s and %s.",
        counted(len(guesses), "word"), first_few(sorted(guesses)), path, cure,
    )  # fmt: skip
