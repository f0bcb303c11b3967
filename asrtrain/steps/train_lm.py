"""train-lm: an n-gram language model from transcripts and plain text."""

from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError, counted
from asrtrain.base.files import read_lines
from asrtrain.base.options import option
from asrtrain.base.own_files import OwnFiles
from asrtrain.lang.texts import Spelling, check_not_pipes
from asrtrain.lm.arpa import write_arpa
from asrtrain.lm.kneser_ney import estimate
from asrtrain.lm.ngrams import Perplexity
from asrtrain.steps.step import Step


@dataclass(frozen=True)
class TrainLmOptions:
    """Language model."""

    order: int = option(3, "the length of the longest n-grams", at_least=1, at_most=10)
    vocabulary: tuple[Path, ...] = option(
        (), "a word list or plain text with more words, each of which gets a small probability",
        repeated=True,
    )  # fmt: skip
    cv: Path | None = option(
        None, "a data dir or plain text on which to report perplexity and OOV rate"
    )


@Step
def train_lm(text: list[Path], arpa: Path, options: TrainLmOptions) -> str:
    """Estimate an n-gram language model with modified Kneser-Ney smoothing.

    Each TEXT is a data dir, or plain text with a sentence on each line. Plain text is normalised
    and put in the case of the transcripts. ARPA is the file to write, gzipped if it ends in .gz.
    """
    check_not_pipes(*text, options.cv)
    _check_is_arpa(arpa)
    spelling = Spelling.of([*text, *filter(None, [options.cv])])
    spelling.check_has_words(*text, options.cv)
    more_words = {word for source in options.vocabulary for word in spelling.count(source)}
    sentences = (sentence for source in text for sentence in spelling.sentences(source))
    model = estimate(sentences, options.order, more_words)
    with OwnFiles(arpa.parent).replacing(arpa) as path:
        write_arpa(model, path)
    sizes = ", ".join(counted(len(table), f"{n}-gram") for n, table in enumerate(model.tables, 1))
    if options.cv is None:
        return sizes
    return f"{sizes}\nHeld out: {Perplexity.of(model, spelling.sentences(options.cv))}"


def _check_is_arpa(arpa: Path) -> None:
    """If the last argument is forgotten, a text stands in its place."""
    lines = (line.strip() for _, line in read_lines(arpa))
    if arpa.is_dir() or (arpa.is_file() and arpa.stat().st_size and "\\data\\" not in lines):
        raise UserError(
            f"{arpa} exists and is not an ARPA file. End the command with the file to write."
        )
