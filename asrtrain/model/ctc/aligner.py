"""Forced alignment with CTC tokens, and where words lie on a path of them."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from asrtrain.decoder.aligner import Aligner, Alignment, AlignmentOptions, check_length, runs
from asrtrain.decoder.viterbi import Advance
from asrtrain.decoder.word_chain import UNKNOWN_WORD, ChainState, WordChain
from asrtrain.graph.training_graphs import StateGraph
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import is_pause
from asrtrain.model.ctc.tokens import BLANK_ID, Tokens

# In seconds. A token comes near the middle of its sound, so a word is longer than its tokens' run.
_WORD_MARGIN = 0.08
_ANY_TOKEN_COST = 3.0  # for each step of an unknown word

_Exits = list[tuple[int, int]]  # (state, the token that cannot come next without a blank)


class CtcAligner(Aligner):
    """`lang` comes from `in_tokens`. A word that it cannot pronounce takes any tokens."""

    def __init__(
        self, lang: LangDir, tokens: Tokens, options: AlignmentOptions, step_seconds: float
    ) -> None:
        super().__init__(options)
        self.lang, self._tokens, self._step_seconds = lang, tokens, step_seconds
        self.pause_columns, self.unknown_columns = np.array([BLANK_ID]), np.zeros(0, int)
        self.between_columns = np.array([BLANK_ID, tokens.space])

    def align(self, word_ids: Sequence[int], advance: Advance, num_steps: int) -> Alignment:
        spoken = [ways for word in word_ids if (ways := self._ways(word)) is not None]
        fewest = sum(min((len(tokens) for _, tokens in ways), default=2) for ways in spoken)
        check_length(num_steps, max(1, fewest))
        graph, space = _TokenGraph(), self._tokens.space
        exits = [(0, BLANK_ID), (graph.add_blank(0), BLANK_ID)]
        for ways in spoken:
            ends = [end for way in ways for end in graph.add_word(exits, way[1][:-1], way[0])]
            letters = (t for t in range(len(self._tokens.table)) if t not in (BLANK_ID, space))
            exits = graph.add_word(ends or graph.add_any(exits, list(letters)), [space])
        states = graph.finish(exits)
        path = self._best_path(states, advance, num_steps)
        tokens = states.pdfs[path.arcs]
        words = word_spans(tokens, self._tokens, self._step_seconds)
        return Alignment(tokens, tokens, words, path.cost)

    def _ways(self, word: int) -> list[tuple[float, tuple[int, ...]]] | None:
        """None for a pause, for which blanks stand, as in training."""
        ways = self.lang.pronunciations.get(word, []) if word != self.lang.oov_id else []
        return None if not ways and is_pause(self.lang.words.symbol_of(word)) else ways

    def chains(self, word_ids: Sequence[int]) -> list[WordChain]:
        return list(map(functools.cache(self._chain), word_ids))

    def _chain(self, word: int) -> WordChain:
        if not (ways := self._ways(word)):
            return UNKNOWN_WORD
        first, *others, _space = max(ways, key=lambda way: way[0])[1]
        states = [ChainState(first)]
        for token in others:
            states += ChainState(BLANK_ID, token != states[-1].column), ChainState(token)
        return states

    def phones(self, alignment: Alignment) -> list[tuple[str, int, int]]:
        """A word's tokens share it out, each up to halfway to the next."""
        phones = []
        for first, count in alignment.words:
            path = alignment.labels[first : first + count]
            starts, lasts = runs(path)
            spoken = ~np.isin(path[starts], [BLANK_ID, self._tokens.space])
            starts, lasts = starts[spoken], lasts[spoken]
            edges = [0, *((lasts[:-1] + 1 + starts[1:]) // 2).tolist(), count]
            for token, start, end in zip(path[starts], edges[:-1], edges[1:], strict=True):
                phones.append((self._tokens.table.symbol_of(token), first + start, end - start))
        return phones


def word_spans(path: np.ndarray, tokens: Tokens, step_seconds: float) -> list[tuple[int, int]]:
    """Each word's (first step, number of steps), from the token at each step."""
    is_space = path == tokens.space
    steps = np.flatnonzero((path != BLANK_ID) & ~is_space)
    if not len(steps):
        return []
    breaks = np.flatnonzero(np.diff(np.cumsum(is_space)[steps]))
    starts, ends = steps[np.append(0, breaks + 1)], steps[np.append(breaks, -1)] + 1
    # The last step may reach past the last frame, so no margin takes it in.
    limits = np.concatenate([[0], (ends[:-1] + starts[1:]) // 2, [len(path) - 1]])
    margin = int(round(_WORD_MARGIN / step_seconds, 3))
    starts = np.maximum(starts - margin, limits[:-1])
    ends = np.maximum(ends, np.minimum(ends + margin, limits[1:]))
    return list(zip(starts.tolist(), (ends - starts).tolist(), strict=True))


class _TokenGraph:
    """A state for each token and for the blank after it. An arc emits the state that it enters."""

    def __init__(self) -> None:
        self._arcs: list[tuple[int, int, int, float]] = []  # source, destination, token, cost
        self._num_states = 1

    def add_blank(self, after: int) -> int:
        return self._add_state([(after, -1)], [BLANK_ID])

    def add_word(self, exits: _Exits, tokens: Sequence[int], probability: float = 1.0) -> _Exits:
        for position, token in enumerate(tokens):
            state = self._add_state(exits, [token], 0 if position else -math.log(probability))
            exits = [(state, token), (self.add_blank(state), BLANK_ID)]
        return exits

    def add_any(self, exits: _Exits, tokens: Sequence[int]) -> _Exits:
        """One or more of these tokens."""
        state = self._add_state(exits, tokens, _ANY_TOKEN_COST, _ANY_TOKEN_COST)
        blank = self.add_blank(state)
        self._arcs += [(blank, state, token, _ANY_TOKEN_COST) for token in tokens]
        return [(state, BLANK_ID), (blank, BLANK_ID)]

    def finish(self, exits: _Exits) -> StateGraph:
        arcs = np.array(sorted(self._arcs)).T
        sources, destinations, tokens = arcs[:3].astype(np.int32, order="C")
        first_arcs = np.searchsorted(sources, np.arange(self._num_states + 1)).astype(np.int32)
        finals = np.full(self._num_states, np.inf, np.float32)
        finals[[state for state, _ in exits]] = 0
        return StateGraph(first_arcs, destinations, tokens, arcs[3].astype(np.float32), finals)

    def _add_state(
        self, exits: _Exits, tokens: Sequence[int], cost: float = 0.0, loop_cost: float = 0.0
    ) -> int:
        state, self._num_states = self._num_states, self._num_states + 1
        for token in tokens:
            self._arcs += [(before, state, token, cost) for before, last in exits if last != token]
            self._arcs.append((state, state, token, loop_cost))
        return state
