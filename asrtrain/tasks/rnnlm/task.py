"""The language model task: next-word prediction with an LSTM."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import read_lines, write_lines
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.lang.texts import Spelling, is_data, text_file
from asrtrain.lang.words import SENTENCE_END, Coverage
from asrtrain.model.recurrent_lm import UNKNOWN_ID
from asrtrain.tasks.options import RnnlmOptions
from asrtrain.tasks.rnnlm.word_lstm import Vocabulary, WordLstm
from asrtrain.tasks.text_batches import TokenBatches, TokenText
from asrtrain.training.task import Batch, LossStats, Metrics, Task

log = logging.getLogger(__name__)


_UTTERANCES_FILE = "trained_on.txt"
_LARGEST_EXPONENT = 700.0


def rnnlm_task(texts: Sequence[Path], cv: Path | None, options: RnnlmOptions) -> Task:
    sources = [*texts, *([cv] if cv else [])]
    spelling = Spelling.of(sources)
    spelling.check_has_words(*sources)

    def sentences() -> Iterator[list[str]]:
        return (sentence for source in texts for sentence in spelling.sentences(source))

    if cv:
        check_no_overlap(texts, cv)
        _warn_of_repeats(sentences(), spelling.sentences(cv), cv)
    counts = Counter(word for sentence in sentences() for word in (*sentence, SENTENCE_END))
    dropout, minibatch_size = options.dropout_and_minibatch_size(counts.total())
    model = _new_model(counts, dropout, options)
    ids, words = model.vocabulary.ids, model.vocabulary.words
    train = TokenText(map(ids, sentences()), words)
    valid = TokenText(map(ids, spelling.sentences(cv)), words) if cv else None
    if cv:
        log.info("Held out: %s.", Coverage.of(spelling.count(cv), model.vocabulary.index))
    return Task(
        model,
        next_word_loss,
        TokenBatches(train, minibatch_size, options.training.seed),
        TokenBatches(valid, minibatch_size) if valid else None,
        partial(_export, model, [key for text in texts for key in _transcripts(text)]),
        inputs={
            "the training text": train.fingerprint,
            "the held-out text": valid.fingerprint if valid else "none",
        },
        unit="tokens",
        summarise=perplexities,
        describe=describe_perplexity,
        size=counts.total(),
    )


def next_word_loss(model: nn.Module, batch: Batch) -> LossStats:
    positions, following = batch.targets
    logits = model(batch.inputs, positions)
    loss = F.cross_entropy(logits, following, reduction="sum")
    errors = (logits.detach().max(1).indices != following).sum()
    return LossStats(loss, batch.size, {"error": errors})


def training_utterances(exp: Path) -> set[str]:
    """The ids of the transcripts that a model was trained on."""
    listed = exp / _UTTERANCES_FILE
    return {key for _, key in read_lines(listed)} if listed.exists() else set()


def _new_model(counts: Counter[str], dropout: float, options: RnnlmOptions) -> WordLstm:
    vocabulary = Vocabulary.of(counts, options.min_count)
    if not (num_words := len(vocabulary) - UNKNOWN_ID - 1):
        raise UserError(
            f"No word occurs {options.min_count} times. Lower --min-count, or give more text."
        )
    model = WordLstm(vocabulary, options.layers, options.width, dropout)
    frequencies = np.bincount(vocabulary.ids(counts), list(counts.values()), len(vocabulary))
    model.init_unigram_bias(torch.from_numpy(frequencies))
    log.info(
        "Training has %s tokens. The vocabulary has %s words, and %.1f%% of tokens are unknown.",
        f"{counts.total():,}",
        f"{num_words:,}",
        100 * frequencies[UNKNOWN_ID] / counts.total(),
    )
    return model


def _transcripts(source: Path) -> dict[str, tuple[str, ...]]:
    """The transcripts of a data dir, or of its text file. Plain text has none."""
    return read_transcripts(text_file(source)) if is_data(source) else {}


def check_no_overlap(texts: Sequence[Path], cv: Path) -> None:
    held_out = _transcripts(cv).items()
    cure = "Leave the held-out text out of training: split-data makes the two parts."
    for text in texts:
        if text_file(text).samefile(text_file(cv)):
            raise UserError(f"{cv} is also training text. {cure}")
        if both := sorted(key for key, _ in held_out & _transcripts(text).items()):
            raise UserError(f"{text} has utterances of {cv}: {first_few(both)}. {cure}")


def _warn_of_repeats(train: Iterable[list[str]], held_out: Iterable[list[str]], cv: Path) -> None:
    """Warn if most held-out sentences are also trained on. Speakers may read the same prompts."""
    counts = Counter(map(tuple, held_out))
    total = counts.total()
    repeated = sum(counts.pop(tuple(sentence), 0) for sentence in train)
    if 2 * repeated > total:
        log.warning(
            "%d of the %d sentences of %s are also in the training text, so its perplexity says "
            "little about new sentences.",
            repeated, total, cv,
        )  # fmt: skip


def perplexities(means: Metrics, _items: Sequence[Any]) -> Metrics:
    return {
        name.replace("loss", "perplexity"): math.exp(min(means[name], _LARGEST_EXPONENT))
        for name in ("loss", "smoothed_loss")
        if name in means
    }


def describe_perplexity(metrics: Metrics) -> str:
    text = f"loss {metrics['loss']:.4f}, perplexity {metrics.get('perplexity', math.nan):.2f}"
    if "smoothed_perplexity" in metrics:
        text += f" (smoothed {metrics['smoothed_perplexity']:.2f})"
    return text


def _export(model: WordLstm, utterances: list[str], exp: Path) -> None:
    write_lines(exp / _UTTERANCES_FILE, utterances)
    model.save(exp)
