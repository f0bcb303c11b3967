"""The outputs of a CTC network, as graphs and the search see them."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.outputs import fingerprint
from asrtrain.base.wording import counted
from asrtrain.corpus.normalise import is_tag
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.graph.fst_arrays import ArrayFst
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.ctc.graph import build_ctc_graph, in_tokens
from asrtrain.model.ctc.tokens import BLANK_ID, RECORD_FILE, TOKENS_FILE, Tokens, collapse

log = logging.getLogger(__name__)

# CTC suits an acoustic scale near 1. Scaled by this, as Kaldi's chain models are, it shares the
# default LM weight, the beams and the grid of tune-weights with the other models. The weights that
# model folders store were tuned at this scale, so it must not change.
SCORE_SCALE = 10.0
# A token comes near the middle of its sound, so a word is longer than the run of its tokens.
_WORD_MARGIN_FRAMES = 8


class CtcUnits:
    files: tuple[str, ...] = (TOKENS_FILE, RECORD_FILE)

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tokens = Tokens.load(path)
        self.num_outputs = len(self.tokens.table)
        self.column_of_label = np.arange(-1, self.num_outputs)
        self.frames_per_step = self.tokens.frames_per_step

    def search_scores(self, log_likelihoods: np.ndarray) -> np.ndarray:
        return SCORE_SCALE * log_likelihoods[:: self.frames_per_step]

    def greedy(self, log_posteriors: np.ndarray) -> list[str]:
        """What the likeliest output of each step spells: words, or else single phones."""
        words = self.tokens.words_in(
            collapse(log_posteriors[:: self.frames_per_step].argmax(axis=1))
        )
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

    def graph_facts(self) -> dict[str, str]:
        return {"tokens": fingerprint(self.tokens.units, *self.tokens.table)}

    def check_graph(self, graph: GraphDir) -> None:
        if graph.facts.get("tokens") != self.graph_facts()["tokens"]:
            raise UserError(
                f"{graph.path} was not built for the tokens of the CTC model in {self.path}. "
                "Build a graph for this model with make-graph."
            )

    def word_finder(self, graph: GraphDir) -> Callable[[np.ndarray], list[tuple[int, int]]]:
        return self._word_spans

    def _word_spans(self, alignment: np.ndarray) -> list[tuple[int, int]]:
        path = self.column_of_label[alignment]
        is_space = path == self.tokens.space
        steps = np.flatnonzero((path != BLANK_ID) & ~is_space)
        if not len(steps):
            return []
        breaks = np.flatnonzero(np.diff(np.cumsum(is_space)[steps]))
        starts, ends = steps[np.append(0, breaks + 1)], steps[np.append(breaks, -1)] + 1
        # The last step may reach past the last frame, so no margin takes it in.
        limits = np.concatenate([[0], (ends[:-1] + starts[1:]) // 2, [len(path) - 1]])
        margin = _WORD_MARGIN_FRAMES // self.frames_per_step
        starts = np.maximum(starts - margin, limits[:-1])
        ends = np.maximum(ends, np.minimum(ends + margin, limits[1:]))
        return list(zip(starts.tolist(), (ends - starts).tolist(), strict=True))
