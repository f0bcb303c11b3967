"""A pretrained LM's commonest words for the first pass, which rescoring cannot go beyond.

Copied recipes run this module, so its name and arguments stay:

    python -m asrtrain.lang.borrowed_words WORDS DATA OUT
"""

import sys
from pathlib import Path

from asrtrain.base.errors import UserError, counted, message_of
from asrtrain.base.files import write_lines
from asrtrain.lang.texts import Spelling

_LEAST_COVERAGE = 0.5


def borrow(words: Path, data: Path, out: Path) -> str:
    """List the words that `data` lacks and has the letters for, if they are of its language.

    The words that it has only once stand for those that it lacks: the list must know most of them.
    """
    spelling = Spelling.of([data])
    offered, counts = spelling.count(words), spelling.count(data)
    rare = [word for word, count in counts.items() if count == 1]
    coverage = sum(word in offered for word in rare) / max(1, len(rare))
    letters = set("".join(counts))
    new = [word for word in offered if word not in counts and letters.issuperset(word)]
    new = new if coverage >= _LEAST_COVERAGE else []
    write_lines(out, new)
    return (
        f"The pretrained LM's common words include {coverage:.0%} of the rarest in {data}, "
        f"so the vocabulary takes {counted(len(new), 'word') if new else 'none'} from it."
    )


if __name__ == "__main__":
    try:
        print(borrow(*map(Path, sys.argv[1:])), file=sys.stderr)
    except (UserError, OSError) as error:
        sys.exit(f"ERROR: {message_of(error)}")
