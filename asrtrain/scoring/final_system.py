"""Which of a run's systems is the final one, and its figures beside the WER.

Copied recipes run this module, so its name and arguments stay:

    python -m asrtrain.scoring.final_system choose WORK DIR...
    python -m asrtrain.scoring.final_system describe WORK LANG CV_ARPA TEST_ARPA
"""

import logging
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from asrtrain.base.errors import UserError, message_of
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import Coverage
from asrtrain.lm.arpa import read_arpa
from asrtrain.scoring.errors import ErrorCounts, count_errors
from asrtrain.scoring.results import move_last, scored_decodes
from asrtrain.scoring.scores import ScoringOptions, score_texts
from asrtrain.scoring.transcripts import TextTable

_HIGH_OOV_RATE = 0.1


def choose(work: Path, names: Sequence[str]) -> str:
    """The scored system with the fewest held-out errors. Its line becomes the last of RESULTS.

    `names` are experiment dirs, relative to `work`. The first wins a tie, or if none is scored.
    """
    scored = scored_decodes(work)
    rivals = [name for name in names if f"{name}/decode_test" in scored]
    if not rivals:
        return names[0]
    best = rivals[0]
    if len(rivals) > 1:
        references = read_transcripts(work / "data/cv/text")
        errors = {name: _errors(references, work / name / "decode_cv") for name in rivals}
        best = min(rivals, key=lambda name: errors[name].errors)
        rates = ", ".join(f"{name} {counts.rate:.2%}" for name, counts in errors.items())
        print(f"Held-out WER: {rates}. The best is {best}.", file=sys.stderr)
    move_last(work, f"{best}/decode_test")
    return best


def _errors(references: TextTable, decode: Path) -> ErrorCounts:
    tuned = decode / "text_tuned"  # rescore has no such file, since it tunes before it writes
    found = read_transcripts(tuned if tuned.exists() else decode / "text")
    counts = (count_errors(words, found.get(key, ())) for key, words in references.items())
    return sum(counts, ErrorCounts())


def describe(work: Path, lang: Path, cv_arpa: Path, test_arpa: Path) -> list[str]:
    """The last system's CER, and the share of the test set's words that its LM does not have."""
    reference, found = work / "data/test/text", work / scored_decodes(work)[-1] / "text"
    (score,) = score_texts(str(reference), [str(found)], ScoringOptions(unit="character"))
    lines = [score.counts.line(score.measure)]
    if all(path.exists() for path in (lang, cv_arpa, test_arpa)):  # as in our own recipes
        tables = LangDir.load(lang)
        lines.append(str(_coverage(reference, tables, test_arpa)))
        held_out = _coverage(work / "data/cv/text", tables, cv_arpa).oov_rate
        if held_out > _HIGH_OOV_RATE and not tables.orthography.unspaced:
            lines.append(f"{held_out:.0%} of the held-out words are not in the vocabulary")
    return lines


def _coverage(text: Path, lang: LangDir, arpa: Path) -> Coverage:
    ids = filter(None, map(lang.find, read_arpa(arpa).vocabulary))
    counts = Counter(word for words in read_transcripts(text).values() for word in words)
    return Coverage.of(counts, set(map(lang.words.symbol_of, ids)))


if __name__ == "__main__":
    logging.disable()  # score has given the same warnings
    action, work, *arguments = sys.argv[1:]
    try:
        if action == "choose":
            print(choose(Path(work), arguments))
        else:
            print(*describe(Path(work), *map(Path, arguments)), sep="\n")
    except (UserError, OSError) as error:
        sys.exit(f"ERROR: {message_of(error)}")
