"""An LG that can write any word: the unknown word is a branch that spells it, unit by unit.

The branch is an n-gram over graphones, each a unit with the letters that it stands for. It is
learnt from the language model's own words, and takes the probability of words never seen.
"""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.corpus.normalise import is_tag
from asrtrain.g2p.alignment import Graphone, align
from asrtrain.graph.building import build_lg
from asrtrain.graph.fst_arrays import ARC, ArrayFst
from asrtrain.graph.grammar_fst import build_grammar_fst
from asrtrain.graph.lexicon_fst import build_lexicon_fst
from asrtrain.graph.spelt_words import SPELT, piece_symbol
from asrtrain.lang.lang_dir import LangDir, Pronunciations
from asrtrain.lang.words import SENTENCE_START, UNKNOWN
from asrtrain.lm.kneser_ney import estimate
from asrtrain.lm.ngrams import NgramModel, NgramTable
from asrtrain.tables.symbols import SymbolTable

_ORDER = 6
_MOST_WORDS = 10_000  # to learn from
_MOST_UNSEEN = 0.5


class _Graphone(NamedTuple):
    label: int
    letters: str
    is_first: bool
    is_last: bool

    @property
    def piece(self) -> str | None:
        return piece_symbol(self.letters, self.is_last) if self.letters or self.is_last else None


class OpenGraph(NamedTuple):
    fst: ArrayFst
    words: SymbolTable  # the lang dir's, and then the pieces


def with_unseen_words(lm: NgramModel) -> NgramModel:
    """The LM with SPELT in place of <unk>, as a 1-gram for all the words that it lacks.

    Smoothing gives every word an equal share of what it holds back, which the rarest word shows.
    """
    log_probs = lm.tables[0].log_probs[lm.tables[0].words[:, 0] != lm.index[SENTENCE_START]]
    held_back = len(log_probs) * math.exp(log_probs[np.isfinite(log_probs)].min())
    lm = lm.renamed([None if word == UNKNOWN else word for word in lm.vocabulary])
    old = lm.tables[0]
    unigrams = NgramTable(
        np.append(old.words, np.int32(len(lm.vocabulary)))[:, None],
        np.append(old.log_probs, math.log(min(held_back, _MOST_UNSEEN))),
        np.append(old.backoffs, 0.0),
    )
    return NgramModel([*lm.vocabulary, SPELT], [unigrams, *lm.tables[1:]])


def build_open_lg(lang: LangDir, lm: NgramModel, backoff_label: int) -> OpenGraph:
    """`lang` has pronunciations as input labels. Those from `backoff_label` up disambiguate."""
    spellings = _spellings(lang, lm)
    if not spellings:
        raise UserError(
            "The language model has no words of several letters to learn spelling from. "
            "Leave out --open-vocabulary."
        )
    # Sorted, the last pieces come first, as first_piece needs.
    pieces = sorted({each.piece for spelling in spellings for each in spelling if each.piece})
    ids = {word: lang.words.id_of(word) for word in lang.words}
    words = SymbolTable(ids | {s: i for i, s in enumerate([SPELT, *pieces], max(ids.values()) + 1)})

    # In LG the branch is one arc at first, which a label of its own marks.
    homophones = Counter(labels for prons in lang.pronunciations.values() for _, labels in prons)
    entry = backoff_label + max(homophones.values()) + 1
    pronunciations: Pronunciations = {**lang.pronunciations, words.id_of(SPELT): [(1.0, (entry,))]}
    marked = replace(lang, words=words, pronunciations=pronunciations)
    lexicon = build_lexicon_fst(marked, disambiguate=True, backoff_label=backoff_label)
    lg = build_lg(lexicon, range(backoff_label, entry + 1), marked, with_unseen_words(lm))
    lg.arcs["olabel"][lg.arcs["olabel"] == words.id_of(SPELT)] = 0
    return OpenGraph(_spliced(lg, entry, _branch(spellings, words, backoff_label)), words)


def _spellings(lang: LangDir, lm: NgramModel) -> list[list[_Graphone]]:
    """Of the LM's rarest words, since those are most like the ones that it lacks."""
    unigrams = lm.tables[0]
    rarest_first = unigrams.words[np.argsort(unigrams.log_probs, kind="stable"), 0]
    found = (lang.find(lm.vocabulary[index]) for index in rarest_first)
    chosen = [i for i in dict.fromkeys(found) if i and not is_tag(lang.words.symbol_of(i))]
    entries = [
        (lang.words.symbol_of(i), tuple(map(str, labels)))
        for i in chosen[:_MOST_WORDS]
        for _, labels in lang.pronunciations[i]
        if len(lang.words.symbol_of(i)) > 1 and len(labels) > 1
    ]
    return [_by_unit(by_letter) for by_letter in align(entries) if by_letter]


def _by_unit(by_letter: list[Graphone]) -> list[_Graphone]:
    """A letter goes to its first unit, and a silent letter to the next unit, or else the last."""
    units: list[_Graphone] = []
    waiting = ""
    for letter, labels in by_letter:
        waiting += letter
        for label in labels:
            units.append(_Graphone(int(label), waiting, is_first=not units, is_last=False))
            waiting = ""
    return [*units[:-1], units[-1]._replace(letters=units[-1].letters + waiting, is_last=True)]


def _branch(spellings: list[list[_Graphone]], words: SymbolTable, backoff_label: int) -> ArrayFst:
    """From units to pieces. It is deterministic, and has one final state, with no arcs."""
    graphones = {str(each): each for spelling in spellings for each in spelling}
    lm = estimate(([str(each) for each in spelling] for spelling in spellings), _ORDER)
    labels = np.arange(1, len(lm.vocabulary) + 1)
    grammar = build_grammar_fst(lm, labels, backoff_label=0)
    start, end = grammar.start, grammar.num_states

    arcs = []
    choices = defaultdict(list)  # the graphones that follow a state, by their unit
    for source, (label, _, cost, target) in zip(
        grammar.sources().tolist(), grammar.arcs.tolist(), strict=True
    ):
        if label == 0 and source != start:
            arcs.append((source, (backoff_label, 0, cost, target)))
        each = graphones.get(lm.vocabulary[label - 1]) if label else None
        # Backing off must not begin a second word inside the first.
        if each and each.is_first == (source == start):
            piece = words.id_of(each.piece) if each.piece else 0
            choices[source, each.label].append((piece, cost, end if each.is_last else target))

    num_states = end + 1
    for (source, label), ways in choices.items():
        if len(ways) == 1:
            arcs.append((source, (label, *ways[0])))
            continue
        least = min(cost for _, cost, _ in ways)
        arcs.append((source, (label, 0, least, num_states)))
        for number, (piece, cost, target) in enumerate(ways, 1):
            arcs.append((num_states, (backoff_label + number, piece, cost - least, target)))
        num_states += 1
    finals = np.where(np.arange(num_states) == end, 0, np.inf)
    sources, rows = zip(*arcs, strict=True)
    return ArrayFst.from_arcs(start, finals, np.array(sources), np.array(list(rows), ARC))


def _spliced(lg: ArrayFst, entry: int, branch: ArrayFst) -> ArrayFst:
    """The arcs labelled `entry` lead into the branch, and it leads on to where they led."""
    entering = lg.arcs["ilabel"] == entry
    (after,) = np.unique(lg.arcs["nextstate"][entering])
    states = np.where(
        np.isfinite(branch.finals), after, lg.num_states + np.arange(branch.num_states)
    )
    lg.arcs["nextstate"][entering] = states[branch.start]
    branch.arcs["nextstate"] = states[branch.arcs["nextstate"]]
    return ArrayFst.from_arcs(
        lg.start,
        np.append(lg.finals, np.full(branch.num_states, np.inf)),
        np.append(lg.sources(), states[branch.sources()]),
        np.append(lg.arcs, branch.arcs),
    )
