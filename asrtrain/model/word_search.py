"""A graph joined to a model of any kind: its scores in, words and their times out."""

import numpy as np

from asrtrain.decoder.decoder import Decoded, PartialPath
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.decoder.word_times import TimedWord, timed_words
from asrtrain.graph.spelt_words import whole_words
from asrtrain.model.model import Model


class WordSearch:
    """Call `model.units.check_graph` first. Several threads may use one search at once."""

    def __init__(
        self, graph: GraphDir, model: Model, options: SearchOptions, frame_shift: float
    ) -> None:
        self._words, self.step_seconds = graph.words, frame_shift * model.frames_per_step
        self.decoder = graph.decoder(model.units.column_of_label, options)
        self._find_words = model.units.word_finder(graph)
        self._find_speech = model.units.speech_finder(graph)

    def decode(self, search_scores: np.ndarray) -> Decoded | None:
        """None if there is no path."""
        return self.decoder.decode(search_scores)

    def speech(self, search_scores: np.ndarray) -> list[tuple[int, int]]:
        """The (first step, steps) of each stretch of speech, found without a search."""
        return self._find_speech(search_scores, self.step_seconds)

    def words(self, decoded: Decoded) -> list[str]:
        return whole_words(map(self._words.symbol_of, decoded.best.words))

    def times(self, decoded: Decoded) -> list[TimedWord]:
        """Empty if the graph's labels do not show where words lie."""
        if self._find_words is None:
            return []
        spans = self._find_words(decoded.alignment, self.step_seconds)
        return timed_words(decoded, spans, self._words, self.step_seconds)

    def partial_words(self, path: PartialPath) -> list[tuple[str | None, int, int]]:
        """Each word that has begun, with its first step and steps. None if it has no name yet."""
        if self._find_words is None:
            return []
        spans = self._find_words(path.alignment, self.step_seconds)
        names = [*whole_words(map(self._words.symbol_of, path.words)), *[None] * len(spans)]
        return [(name, *span) for name, span in zip(names, spans, strict=False)]
