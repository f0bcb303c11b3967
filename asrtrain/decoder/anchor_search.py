"""Finding a text in a long recording, when either may have passages that the other lacks.

It does the work of Kaldi's segment_long_utterances.sh in one Viterbi search. Between any two words
a path may leave the text for a phone loop, and join it again there or at any later word. Each
block of steps is searched for the words near the latest anchors, which are where the best path has
lately been in the text. If that path leaves, the block is searched for all the words.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import kernel
from asrtrain.decoder.aligner import ACOUSTIC_SCALE, runs
from asrtrain.decoder.word_chain import PAUSE, ChainState, Decoy, PhoneLoop, WordChain

# In seconds.
_BLOCK = 5.0
_CLEAR_PAUSE = 0.25
# In words. Each block adds `_ALLOWANCE` to what may be spent on searching all of the text.
_BEHIND, _AHEAD, _ALLOWANCE = 50, 300, 1000
_ANCHORS_KEPT = 6  # a sentence that the text has twice can give a false one
# Costs are at the acoustic scale, in nats.
_EDGE_COST = 20.0  # of leaving or joining the text, in a pause and between sentences
_MID_SPEECH_COST, _MID_SENTENCE_COST = 15.0, 8.0  # more for each, elsewhere
_PAUSE_COST = 2.0  # within a sentence, so that a short word stays with its neighbours

_LEFT_TEXT = -1
_PREVIOUS, _WORD, _FIRST, _END = range(4)  # the columns of a link


class Match(NamedTuple):
    """Words from `first_word` on that were spoken in a row, as (first step, number of steps)."""

    first_word: int
    spans: list[tuple[int, int]]


class _Text(NamedTuple):
    """Gap g lies before word g. It has a slot among the states, from which that word is entered."""

    columns: np.ndarray
    leaps: np.ndarray  # 0 if the state before can be passed over, or else minus infinity
    slots: np.ndarray
    edge_costs: np.ndarray  # for each gap
    pause_costs: np.ndarray


class _Tokens(NamedTuple):
    """The best path to each state, to each gap's pause, and to each gap outside the text."""

    scores: np.ndarray
    links: np.ndarray
    firsts: np.ndarray  # the step at which the state's word began
    pause_scores: np.ndarray
    pause_links: np.ndarray
    outside_scores: np.ndarray
    outside_links: np.ndarray


def find_text(
    words: Sequence[WordChain],
    ends_sentence: Sequence[bool],
    loop: PhoneLoop,
    blocks: Iterable[np.ndarray],
    step_seconds: float,
) -> tuple[list[Match], np.ndarray]:
    """The matches in order, and whether each step of the `blocks` of scores sounds like a pause."""
    search, loop_tokens, pauses = _Search(words, ends_sentence), None, []
    decoy = Decoy(words)
    size, width = (max(1, round(seconds / step_seconds)) for seconds in (_BLOCK, _CLEAR_PAUSE))
    for block in blocks:
        if loop_tokens is None:
            loop_tokens = np.zeros(block.shape[1] + 2, np.float32)
        ratios, in_pause = loop.ratios(ACOUSTIC_SCALE * block, loop_tokens)
        decoy.calibrate(ratios, in_pause)
        padded = np.pad(~in_pause, (width // 2, (width - 1) // 2), "edge")
        speech = np.convolve(padded, np.full(width, 1 / width), "valid")
        edge_costs = (_EDGE_COST + _MID_SPEECH_COST * speech).astype(np.float32)
        for start in range(0, len(ratios), size):
            search.advance(ratios[start : start + size], edge_costs[start : start + size])
        pauses.append(in_pause)
    return search.matches(), np.concatenate(pauses)


class _Search:
    def __init__(self, words: Sequence[WordChain], ends_sentence: Sequence[bool]) -> None:
        slot = ChainState(PAUSE)
        states = [slot, *(state for word in words for state in (*word, slot))]
        self._columns, optional = np.array(states, np.int32).T
        mid_sentence = np.array([0, *(not end for end in ends_sentence[:-1]), 0], np.float32)
        self._text = _Text(
            np.zeros(0, np.uint32),
            np.where(np.roll(optional, 1), 0, -np.inf).astype(np.float32),
            np.cumsum([0, *(len(word) + 1 for word in words)]),
            _MID_SENTENCE_COST * mid_sentence,
            _PAUSE_COST * mid_sentence,
        )
        gaps = len(words) + 1
        self._tokens = _Tokens(
            *_no_tokens(len(states)), np.zeros(len(states), np.int32),
            *_no_tokens(gaps), *_no_tokens(gaps),
        )  # fmt: skip
        self._tokens.pause_scores[0] = 0
        self._links, self._num_links = np.empty((1 << 16, 4), np.int32), 0
        self._anchors = deque([0], _ANCHORS_KEPT)
        self._gainers = deque[int]((), _ANCHORS_KEPT)
        self._step, self._allowance = 0, 4 * gaps

    def advance(self, ratios: np.ndarray, edge_costs: np.ndarray) -> None:
        if not self._step:
            self._text = self._text._replace(
                columns=(self._columns % ratios.shape[1]).astype(np.uint32)
            )
        near = np.zeros(len(self._text.slots), bool)
        for anchor in (*self._anchors, *self._gainers):
            near[max(0, anchor - _BEHIND) : anchor + _AHEAD] = True
        tokens, count = self._searched(near, ratios, edge_costs)
        self._allowance += _ALLOWANCE
        if not near.all() and self._allowance >= len(near) and not self._stayed(tokens):
            self._allowance -= len(near)
            tokens, count = self._searched(np.ones_like(near), ratios, edge_costs)
        if self._stayed(tokens) and (word := self._best(tokens)[0]) != self._anchors[-1]:
            self._anchors.append(word)
        # After a false jump ahead, the true path needs some blocks to become the best again.
        before = np.maximum(self._by_gap(self._tokens), self._tokens.outside_scores)
        if (gains := self._by_gap(tokens) - np.maximum.accumulate(before)).max() > 0:
            self._gainers.append(int(gains.argmax()))
        best = max(tokens.scores.max(), tokens.pause_scores.max(), tokens.outside_scores.max())
        for scores in (tokens.scores, tokens.pause_scores, tokens.outside_scores):
            scores -= best
        self._tokens, self._step = tokens, self._step + len(ratios)
        self._num_links = _drop_dead_links(tokens, self._links, count)

    def matches(self) -> list[Match]:
        # One more step, in which only a pause can be heard, ends the last word.
        silence = np.full((1, self._text.columns.max() + 1), -np.inf, np.float32)
        silence[:, PAUSE] = 0
        tokens, _ = self._searched(np.ones_like(self._text.slots), silence, np.zeros(1, np.float32))
        link, matches, left = tokens.pause_links[-1], list[Match](), True
        path = []
        while link >= 0:
            link, *row = self._links[link].tolist()
            path.append(row)
        for word, first, end in reversed(path):
            if word != _LEFT_TEXT:
                if left:
                    matches.append(Match(word, []))
                matches[-1].spans.append((first, end - first))
            left = word == _LEFT_TEXT
        return matches

    def _searched(
        self, gaps: np.ndarray, ratios: np.ndarray, edge_costs: np.ndarray
    ) -> tuple[_Tokens, int]:
        """The tokens after a block, for which only these gaps and the words between are open."""
        ranges = np.stack(runs(gaps), axis=1)
        ranges = ranges[gaps[ranges[:, 0]] == 1]
        while True:
            tokens = _Tokens(*(array.copy() for array in self._tokens))
            _close_others(self._text.slots, tokens, gaps.astype(bool))
            count = _advance(
                self._text, tokens, ranges, ratios, edge_costs, self._step, self._links,
                self._num_links,
            )  # fmt: skip
            if count >= 0:
                return tokens, count
            self._links = np.concatenate([self._links, np.empty_like(self._links)])

    def _by_gap(self, tokens: _Tokens) -> np.ndarray:
        """The best score in each gap's pause, or in the word after it."""
        return np.maximum(np.maximum.reduceat(tokens.scores, self._text.slots), tokens.pause_scores)

    def _best(self, tokens: _Tokens) -> tuple[int, int]:
        """The gap that the best path within the text has reached, and its link."""
        state, gap = tokens.scores.argmax(), tokens.pause_scores.argmax()
        if tokens.pause_scores[gap] >= tokens.scores[state]:
            return int(gap), tokens.pause_links[gap]
        return int(np.searchsorted(self._text.slots, state)) - 1, tokens.links[state]

    def _stayed(self, tokens: _Tokens) -> bool:
        """Whether the best path is in the text, and has found words there since it last left."""
        in_text = max(tokens.scores.max(), tokens.pause_scores.max())
        link = self._best(tokens)[1]
        while link >= 0 and self._links[link, _WORD] != _LEFT_TEXT:
            if self._links[link, _FIRST] < self._step:
                break
            link = self._links[link, _PREVIOUS]
        left = link >= 0 and self._links[link, _WORD] == _LEFT_TEXT
        return bool(in_text >= tokens.outside_scores.max() and not left)


def _no_tokens(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full(count, -np.inf, np.float32), np.full(count, -1, np.int32)


@kernel
def _close_others(slots: np.ndarray, tokens: _Tokens, is_open: np.ndarray) -> None:
    """Only a path outside the text outlasts a gap that is not searched."""
    for gap in range(len(slots)):
        if not is_open[gap]:
            tokens.pause_scores[gap], tokens.pause_links[gap] = -np.inf, -1
        if gap and not (is_open[gap - 1] and is_open[gap]):
            tokens.scores[slots[gap - 1] : slots[gap]] = -np.inf
            tokens.links[slots[gap - 1] : slots[gap]] = -1
        if gap and tokens.outside_scores[gap - 1] > tokens.outside_scores[gap]:
            tokens.outside_scores[gap] = tokens.outside_scores[gap - 1]
            tokens.outside_links[gap] = tokens.outside_links[gap - 1]


@kernel
def _advance(
    text: _Text,
    tokens: _Tokens,
    ranges: np.ndarray,
    ratios: np.ndarray,
    edge_costs: np.ndarray,
    first_step: int,
    table: np.ndarray,
    count: int,
) -> int:
    """Search a block. Returns the number of links, or -1 if their table is too small."""
    scores, links, firsts, pause_scores, pause_links, outside_scores, outside_links = tokens
    slots, spare = text.slots, (np.empty_like(scores), np.empty_like(links), np.empty_like(firsts))
    for row in range(len(ratios)):
        step, outside, outside_link = first_step + row, np.float32(-np.inf), -1
        for low, high in ranges:
            if count + 2 * (high - low + 1) > len(table):
                return -1
            for gap in range(low, high + 1):
                slot, edge_cost = slots[gap], edge_costs[row] + text.edge_costs[gap]
                if outside_scores[gap] > outside:
                    outside, outside_link = outside_scores[gap], outside_links[gap]
                pause, pause_link = pause_scores[gap], pause_links[gap]
                if outside - edge_cost > pause:
                    pause, pause_link = outside - edge_cost, outside_link
                best, link = pause, pause_link
                if gap > low and scores[slot - 1] > best:
                    _set_link(table[count], links[slot - 1], gap - 1, firsts[slot - 1], step)
                    best, link, count = scores[slot - 1], count, count + 1
                    if best - text.pause_costs[gap] > pause:
                        pause, pause_link = best - text.pause_costs[gap], link
                if best - edge_cost > outside:
                    _set_link(table[count], link, _LEFT_TEXT, step, step)
                    outside, outside_link, count = best - edge_cost, count, count + 1
                scores[slot], links[slot], firsts[slot] = best, link, step
                pause_scores[gap], pause_links[gap] = pause + ratios[row, PAUSE], pause_link
                outside_scores[gap], outside_links[gap] = outside, outside_link
            states = slice(slots[low], slots[high])
            _move_on(
                (scores[states], links[states], firsts[states]), spare, text.columns[states],
                text.leaps[states], ratios[row],
            )  # fmt: skip
    scores[slots] = -np.inf
    return count


@kernel
def _set_link(link: np.ndarray, previous: int, word: int, first: int, end: int) -> None:
    link[_PREVIOUS], link[_WORD], link[_FIRST], link[_END] = previous, word, first, end


@kernel
def _move_on(
    tokens: tuple[np.ndarray, ...],
    spare: tuple[np.ndarray, ...],
    columns: np.ndarray,
    leaps: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """One step for each state within a word. It has no branches, so that it can use SIMD."""
    (scores, links, firsts), (old_scores, old_links, old_firsts) = tokens, spare
    size = len(scores)
    old_scores[0], old_links[0], old_firsts[0] = -np.inf, -1, 0
    for s in range(size):
        old_scores[s + 1], old_links[s + 1], old_firsts[s + 1] = scores[s], links[s], firsts[s]
    for s in range(size - 1):
        score, link, first = old_scores[s + 2], old_links[s + 2], old_firsts[s + 2]
        stepped, stepped_link, stepped_first = (
            old_scores[s + 1],
            old_links[s + 1],
            old_firsts[s + 1],
        )
        leapt, leapt_link, leapt_first = old_scores[s] + leaps[s + 1], old_links[s], old_firsts[s]
        if stepped > score:
            score, link, first = stepped, stepped_link, stepped_first
        if leapt > score:
            score, link, first = leapt, leapt_link, leapt_first
        scores[s + 1], links[s + 1], firsts[s + 1] = score, link, first
    for s in range(size):
        scores[s] += ratios[columns[s]]


@kernel
def _drop_dead_links(tokens: _Tokens, table: np.ndarray, count: int) -> int:
    """Close up the links on the tokens' paths, and return their number."""
    moved_to = np.full(count + 1, -1, np.int32)  # the last stands for no link
    holders = tokens.links, tokens.pause_links, tokens.outside_links
    for links in holders:
        for link in links:
            while link >= 0 and moved_to[link] < 0:
                moved_to[link], link = 0, table[link, _PREVIOUS]
    alive = 0
    for link in range(count):
        if moved_to[link] == 0:
            table[alive] = table[link]
            table[alive, _PREVIOUS] = moved_to[table[link, _PREVIOUS]]
            moved_to[link], alive = alive, alive + 1
    for links in holders:
        for index in range(len(links)):
            links[index] = moved_to[links[index]]
    return alive
