"""make-graph: a decoding graph from a lang dir, a language model and an acoustic model."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import copy_file, write_json, write_lines
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.lang.arpa import read_arpa
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.phone_set import read_phone_symbols
from asrtrain.lang.texts import refuse_pipes
from asrtrain.search.fst_arrays import write_fst
from asrtrain.search.graph_building import build_graph, unpronounced_words
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_GRAPH_VERSION = 1
_COPIED = ("words.txt", "phones.txt", "phones/word_boundary.int", "phones/silence.csl")
_PRODUCTS = (*_COPIED, "HCLG.fst", "missing_words.txt", "graph.json")


@dataclass(frozen=True)
class MakeGraphOptions:
    """Graph building."""


@Step
def make_graph(lang: Path, arpa: Path, model: Path, graph: Path, options: MakeGraphOptions) -> None:
    """Build the decoding graph HCLG.fst.

    LANG is a lang dir, and ARPA a language model, which may be gzipped. MODEL is the directory of
    a GMM or a network, with its tree and final.mdl. LANG and MODEL may be Kaldi's. GRAPH is the
    directory to make. Its missing_words.txt lists the words of ARPA that LANG cannot pronounce.
    """
    refuse_pipes(arpa)
    tables = LangDir.load(lang)
    for name in ("tree", "final.mdl"):
        if not (model / name).is_file():
            raise UserError(f"{model} has no {name}. Name the directory of a trained model.")
    if graph.resolve() in (lang.resolve(), model.resolve()):
        raise UserError(f"The graph needs a directory of its own, such as {model / 'graph'}.")
    tree, transitions = Tree.read(model / "tree"), TransitionModel.read(model / "final.mdl")
    _check_phones(tables, model, transitions)
    inputs: dict[str, Path | str] = {
        "the lang dir": fingerprint(tables.fingerprint, lang / "L_disambig.fst", tables.case),
        "the training text": lang / "word_counts.int",
        "the language model": arpa,
        "the tree": model / "tree",
        "the model": model / "final.mdl",
    }
    output = Output(graph, "make-graph", options, inputs, _PRODUCTS)
    if output.is_current():
        return
    lm = read_arpa(arpa)
    hclg = build_graph(tables, lm, tree, transitions)
    with output.rebuilding():
        write_fst(hclg, graph / "HCLG.fst")
        for name in _COPIED:
            copy_file(lang / name, graph / name)
        write_lines(graph / "missing_words.txt", unpronounced_words(tables, lm))
        facts = {"tree": fingerprint(model / "tree"), "oov": tables.words.symbol_of(tables.oov_id)}
        write_json(graph / "graph.json", "graph", _GRAPH_VERSION, facts)
    log.info("%s has %d states and %d arcs.", graph / "HCLG.fst", hclg.num_states, len(hclg.arcs))


def _check_phones(lang: LangDir, model: Path, transitions: TransitionModel) -> None:
    phones, recorded = read_phone_symbols(lang.path / "phones.txt"), model / "phones.txt"
    same_ids = transitions.topology.phones == [lang.phones.id_of(phone) for phone in phones]
    if not same_ids or (recorded.exists() and read_phone_symbols(recorded) != phones):
        raise UserError(
            f"{model} was trained with other phones than those of {lang.path}. Use its own lang "
            f"dir, or make one with prepare-lang --phones {recorded}."
        )
