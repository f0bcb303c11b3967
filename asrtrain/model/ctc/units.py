"""The units of a CTC network: tokens."""

import logging
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.corpus.normalise import is_tag
from asrtrain.decoder.aligner import AlignmentOptions
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.graph.open_vocabulary import OpenGraph
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.ctc.aligner import CtcAligner, word_spans
from asrtrain.model.ctc.graph import (
    build_ctc_graph,
    build_open_ctc_graph,
    in_tokens,
)
from asrtrain.model.ctc.tokens import RECORD_FILE, TOKENS_FILE, Tokens, collapse
from asrtrain.model.units import SpeechFinder, Units, WordFinder

log = logging.getLogger(__name__)


class CtcUnits(Units):
    files = (TOKENS_FILE, RECORD_FILE)
    # CTC suits an acoustic scale near 1. Scaled by this, as Kaldi's chain models are, it shares the
    # default LM weight, the beams and the grid of tune-weights with the other models. The weights
    # that model folders store were tuned at this scale, so it must not change.
    scale = 10.0

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tokens = Tokens.load(path)
        self.num_outputs = len(self.tokens.table)
        self.column_of_label = np.arange(-1, self.num_outputs)
        self.frames_per_step = self.tokens.frames_per_step
        self.greedy = self._greedy

    @property
    def identity(self) -> dict[str, str]:
        return {"kind": "CTC", "tokens": self.tokens.identity}

    def _greedy(self, log_posteriors: np.ndarray) -> list[str]:
        """Words, or else single phones."""
        words = self.tokens.words_in(collapse(log_posteriors.argmax(axis=1)))
        if self.tokens.units == "phones":
            return [phone for word in words for phone in word]
        return ["".join(letters) for letters in words]

    def pronounceable(self, lang: LangDir) -> LangDir:
        usable = in_tokens(lang, self.tokens)
        lost = lang.pronunciations.keys() - usable.pronunciations.keys()
        names = [word for word in map(lang.words.symbol_of, sorted(lost)) if not is_tag(word)]
        table = self.path / TOKENS_FILE
        if all(is_tag(lang.words.symbol_of(word)) for word in usable.pronunciations):
            raise UserError(
                f"No word of {lang.path} can be made from the {self.tokens.units} in {table}. "
                "Use a lang dir like that of the model's training data."
            )
        if names:
            log.warning(
                "%s lacks the %s for %s: %s.",
                table, self.tokens.units, counted(len(names), "word"), first_few(names),
            )  # fmt: skip
        return usable

    def build_graph(self, lang: LangDir, lm: NgramModel) -> ArrayFst:
        return build_ctc_graph(lang, lm, self.num_outputs)

    def build_open_graph(self, lang: LangDir, lm: NgramModel) -> OpenGraph:
        return build_open_ctc_graph(lang, lm, self.tokens)

    def graph_facts(self) -> dict[str, str]:
        return {"tokens": self.tokens.identity}

    def check_graph(self, graph: GraphDir) -> None:
        if graph.facts.get("tokens") != self.tokens.identity:
            raise UserError(
                f"{graph.path} was not built for the tokens of the CTC model in {self.path}. "
                "Build a graph for this model with make-graph."
            )

    def word_finder(self, graph: GraphDir) -> WordFinder:
        return lambda labels, seconds: word_spans(labels - 1, self.tokens, seconds)

    def speech_finder(self, graph: GraphDir) -> SpeechFinder:
        """Blanks lie within words too, so it takes the words of the best tokens."""
        return lambda scores, seconds: word_spans(scores.argmax(axis=1), self.tokens, seconds)

    def aligner(self, lang: LangDir, options: AlignmentOptions, step_seconds: float) -> CtcAligner:
        return CtcAligner(in_tokens(lang, self.tokens), self.tokens, options, step_seconds)

    def are_letters(self, lang: LangDir) -> bool:
        return self.tokens.units == "letters"
