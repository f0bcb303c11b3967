"""A graph joined to a model of any kind: its log-likelihoods in, words and their times out."""

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.decoder.decoder import Decoded
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.decoder.word_times import TimedWord, timed_words
from asrtrain.model.units import Units


class WordSearch:
    """Call `outputs.check_graph` first. Several threads may use one search at once."""

    def __init__(self, graph: GraphDir, outputs: Units, options: SearchOptions) -> None:
        self._outputs, self._words = outputs, graph.words
        self._decoder = graph.decoder(outputs.column_of_label, options)
        self._find_words = outputs.word_finder(graph)

    def decode(self, log_likelihoods: np.ndarray) -> Decoded | None:
        """Takes a row for each frame, as an acoustic model gives them. None if there is no path."""
        outputs = self._outputs
        if log_likelihoods.shape[1] != outputs.num_outputs:
            raise UserError(
                f"there are {log_likelihoods.shape[1]} log-likelihoods a frame, and "
                f"{outputs.path / outputs.files[0]} has {outputs.num_outputs} outputs. "
                "Use the one that belongs with them."
            )
        return self._decoder.decode(outputs.search_scores(log_likelihoods))

    def words(self, decoded: Decoded) -> list[str]:
        return [self._words.symbol_of(word) for word in decoded.best.words]

    def times(self, decoded: Decoded, frame_shift: float) -> list[TimedWord]:
        """Empty if the graph's labels do not show where words lie."""
        if self._find_words is None:
            return []
        spans = self._find_words(decoded.alignment)
        return timed_words(decoded, spans, self._words, frame_shift * self._outputs.frames_per_step)
