"""make-graph: a decoding graph from a lang dir, a language model and an acoustic model."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.destinations import GRAPH_DIR
from asrtrain.base.files import copy_file, write_json, write_lines
from asrtrain.base.options import option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.decoder.graph_dir import CLOSED_VERSION, GRAPH_VERSION
from asrtrain.graph.building import unpronounced_words
from asrtrain.graph.fst_arrays import write_fst
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.texts import check_not_pipes
from asrtrain.lm.arpa import read_arpa
from asrtrain.lm.ngrams import NgramModel
from asrtrain.model.model import Model
from asrtrain.model.units import Units
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_COPIED = ("words.txt", "phones.txt", "phones/word_boundary.int", "phones/silence.csl")
_PRODUCTS = (*_COPIED, "HCLG.fst", "missing_words.txt", "graph.json")


@dataclass(frozen=True)
class GraphOptions:
    """The graph."""

    open_vocabulary: bool = option(
        False,
        "add a branch that spells words that the language model lacks",
        affects_result=False,  # it counts among the inputs, of which older records list all
    )


@Step
def make_graph(lang: Path, arpa: Path, exp: Path, graph: Path, options: GraphOptions) -> None:
    """Build the decoding graph HCLG.fst.

    LANG is a lang dir, and ARPA a language model, which may be gzipped. EXP is the directory of
    a GMM or a network, with its tree and final.mdl, or of a CTC network. LANG and EXP may be
    Kaldi's. GRAPH is the directory to make. Its missing_words.txt lists the words of ARPA that
    cannot be pronounced.
    """
    check_not_pipes(arpa)
    GRAPH_DIR.check(graph)
    tables, units = LangDir.load(lang), Model.load(exp).units
    tables = units.pronounceable(tables)
    inputs: dict[str, Path | str] = {
        "the lang dir": fingerprint(tables.fingerprint, lang / "L_disambig.fst", tables.case),
        "the training text": lang / "word_counts.int",
        "the language model": arpa,
        "the model": fingerprint(*(units.path / name for name in units.files)),
    }
    if options.open_vocabulary:
        inputs["the vocabulary"] = "open"
    output = Output(graph, "make-graph", options, inputs, _PRODUCTS)
    if output.is_current():
        return
    lm = read_arpa(arpa)
    with output.rebuilding():
        write_graph(graph, tables, lm, units, options.open_vocabulary)


def write_graph(graph: Path, lang: LangDir, lm: NgramModel, units: Units, is_open: bool) -> None:
    """Build a graph, and write the files of its dir. `lang` is as `units` can pronounce it."""
    facts = {**units.graph_facts(), "oov": lang.words.symbol_of(lang.oov_id)}
    for name in _COPIED:
        copy_file(lang.path / name, graph / name)
    is_open &= not lang.orthography.unspaced  # characters already make any word
    if is_open:
        hclg, words = units.build_open_graph(lang, lm)
        words.write(graph / "words.txt")
    else:
        hclg = units.build_graph(lang, lm)
    write_fst(hclg, graph / "HCLG.fst")
    write_lines(graph / "missing_words.txt", unpronounced_words(lang, lm))
    write_json(graph / "graph.json", "graph", GRAPH_VERSION if is_open else CLOSED_VERSION, facts)
    log.info("The graph has %d states and %d arcs.", hclg.num_states, len(hclg.arcs))
