"""make-graph: a decoding graph from a lang dir, a language model and an acoustic model."""

import logging
from pathlib import Path

from asrtrain.base.destinations import GRAPH_DIR
from asrtrain.base.files import copy_file, write_json, write_lines
from asrtrain.base.options import NoOptions
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.decoder.graph_dir import GRAPH_VERSION
from asrtrain.graph.building import unpronounced_words
from asrtrain.graph.fst_arrays import ArrayFst, write_fst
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


@Step
def make_graph(lang: Path, arpa: Path, exp: Path, graph: Path, options: NoOptions) -> None:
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
    output = Output(graph, "make-graph", options, inputs, _PRODUCTS)
    if output.is_current():
        return
    lm = read_arpa(arpa)
    hclg = units.build_graph(tables, lm)
    with output.rebuilding():
        write_graph(graph, hclg, tables, lm, units)
    log.info("%s has %d states and %d arcs.", graph / "HCLG.fst", hclg.num_states, len(hclg.arcs))


def write_graph(graph: Path, hclg: ArrayFst, lang: LangDir, lm: NgramModel, units: Units) -> None:
    """The files of a graph dir. `hclg` is what `units` built from `lang` and `lm`."""
    write_fst(hclg, graph / "HCLG.fst")
    for name in _COPIED:
        copy_file(lang.path / name, graph / name)
    write_lines(graph / "missing_words.txt", unpronounced_words(lang, lm))
    facts = {**units.graph_facts(), "oov": lang.words.symbol_of(lang.oov_id)}
    write_json(graph / "graph.json", "graph", GRAPH_VERSION, facts)
