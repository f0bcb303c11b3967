"""ARPA files, as SRILM, KenLM, IRSTLM and the CMU toolkit write them."""

import logging
import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError, counted
from asrtrain.base.files import read_lines
from asrtrain.lang.words import SENTENCE_END, SENTENCE_START, lower_if_special
from asrtrain.lm.ngrams import NgramModel, NgramTable
from asrtrain.tables.streams import writing_file

log = logging.getLogger(__name__)

_LN_10 = math.log(10)
_LOG_ZERO = -99  # how the format writes a probability of 0
_ROUNDING = 1e-3  # IRSTLM's log probabilities can be slightly above 0
_COUNT = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_FIELD = re.compile(r"[^ \t]+")  # other spaces can be part of a word
_BATCH_ROWS = 50_000
_MAX_ORDER = 100  # Restoring pruned histories takes time in the cube of the order.

_Lines = Iterator[tuple[int, str]]


def read_arpa(path: Path) -> NgramModel:
    """Read an ARPA file. Words stay as written, but <s>, </s> and <unk> become lower case."""
    lines = ((number, line.strip(" \t")) for number, line in read_lines(path))
    sizes, heading = _read_header(lines, path)
    index: dict[str, int] = {}
    tables = []
    for order, size in enumerate(sizes, 1):
        if size == 0 and heading != f"\\{order}-grams:":
            break
        _expect(f"\\{order}-grams:", heading, path)
        table, heading = _read_section(lines, order, size, index, path)
        tables.append(table)
    _expect("\\end\\", heading, path)
    vocabulary = [lower_if_special(word) for word in index]
    if SENTENCE_END not in vocabulary:
        raise UserError(f"{path} has no 1-gram for </s>, so no sentence can end. Add one.")
    if SENTENCE_START not in vocabulary:
        vocabulary.append(SENTENCE_START)
    model = NgramModel(vocabulary, tables)
    if len(set(vocabulary)) < len(vocabulary):
        model = model.renamed(vocabulary)
    return model.with_histories()


def write_arpa(model: NgramModel, path: Path) -> None:
    """Write an ARPA file, gzipped if its name ends in .gz."""
    with writing_file(path, level=6) as stream:
        stream.writelines(block.encode() for block in _blocks(model))


def _read_header(lines: _Lines, path: Path) -> tuple[list[int], str]:
    """The number of n-grams of each order, and the line that follows them."""
    for _, line in lines:
        if line in ("iARPA", "qARPA"):
            raise UserError(
                f"{path} is in IRSTLM's own {line} format. Convert it with compile-lm --text=yes."
            )
        if line.lower() == "\\data\\":
            break
    else:
        raise UserError(
            f"{path} is not an ARPA language model: it has no \\data\\ line. "
            "Make one from text with asrtrain train-lm."
        )
    sizes: list[int] = []
    for number, line in lines:
        if line.startswith("\\") and sizes:
            return sizes, line.lower()
        count = _COUNT.fullmatch(line)
        if count is None or int(count[1]) != len(sizes) + 1:
            raise UserError(
                f"{path}:{number}: expected 'ngram {len(sizes) + 1}=COUNT'. Fix the header."
            )
        if len(sizes) == _MAX_ORDER:
            raise UserError(
                f"{path}:{number}: the order is too high: the limit is {_MAX_ORDER}. "
                "Estimate a model of lower order."
            )
        sizes.append(int(count[2]))
    raise _truncated(path)


def _read_section(
    lines: _Lines, order: int, size: int, index: dict[str, int], path: Path
) -> tuple[NgramTable, str]:
    """One order's n-grams, and the heading that follows them. The 1-grams fill `index`."""
    words, log_probs, backoffs = array("i"), array("d"), array("d")
    for number, line in lines:
        if line.startswith("\\"):
            break
        fields = _FIELD.findall(line)
        try:
            log_prob, backoff = _parse_numbers(fields, order)
            if order == 1:
                index.setdefault(fields[1], len(index))
            words.extend([index[word] for word in fields[1 : order + 1]])
        except ValueError:
            raise UserError(
                f"{path}:{number}: expected a log probability of at most 0, "
                f"{counted(order, 'word')} and perhaps a back-off weight, not {line[:60]!r}. "
                "Fix the line."
            ) from None
        except KeyError as word:
            raise UserError(f"{path}:{number}: {word} has no 1-gram. Add one.") from None
        log_probs.append(log_prob)
        backoffs.append(backoff)
    else:
        raise _truncated(path)
    if len(log_probs) != size:
        fault = (
            f"{path}:{number}: the header promises {counted(size, f'{order}-gram')}, and the file "
            f"has {len(log_probs)}. If it is whole, write 'ngram {order}={len(log_probs)}'."
        )
        if len(log_probs) > size:
            raise UserError(fault)
        log.warning("%s", fault)  # Kaldi's recipes take n-grams out with grep
    rows = np.array(words, np.int32).reshape(-1, order)
    return NgramTable.of(rows, _to_natural_log(log_probs), _to_natural_log(backoffs)), line.lower()


def _parse_numbers(fields: list[str], order: int) -> tuple[float, float]:
    if len(fields) - order not in (1, 2):
        raise ValueError
    log_prob = float(fields[0])
    backoff = float(fields[-1]) if len(fields) == order + 2 else 0.0
    if not (log_prob <= _ROUNDING and backoff < -_LOG_ZERO):
        raise ValueError
    return log_prob, backoff


def _to_natural_log(logs: "array[float]") -> np.ndarray:
    values = np.array(logs)
    return np.where(values <= _LOG_ZERO, -np.inf, values) * _LN_10


def _expect(heading: str, found: str, path: Path) -> None:
    if found != heading:
        raise UserError(
            f"{path}: found {found[:40]} where {heading} should be. "
            "Make the sections agree with the header."
        )


def _truncated(path: Path) -> UserError:
    return UserError(f"{path} ends before its \\end\\ line. Copy or make it again.")


def _blocks(model: NgramModel) -> Iterator[str]:
    yield "\\data\\\n"
    yield from (f"ngram {order}={len(table)}\n" for order, table in enumerate(model.tables, 1))
    vocabulary = np.array(model.vocabulary, object)
    for order, table in enumerate(model.tables, 1):
        yield f"\n\\{order}-grams:\n"
        for start in range(0, len(table), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            logs = np.maximum(
                np.array([table.log_probs[rows], table.backoffs[rows]]) / _LN_10, _LOG_ZERO
            )
            yield "".join(map(_line, vocabulary[table.words[rows]].tolist(), *logs.tolist()))
    yield "\n\\end\\\n"


def _line(words: list[str], log_prob: float, backoff: float) -> str:
    ending = f"\t{backoff:.6f}\n" if backoff else "\n"
    return f"{log_prob:.6f}\t{' '.join(words)}{ending}"
