"""A denominator graph as Kaldi's den.fst, so that its chain programs can be given the same one."""

from pathlib import Path

import numpy as np

from asrtrain.graph.fst_arrays import ARC, ArrayFst, write_fst
from asrtrain.tasks.chain.denominator import Denominator


def write_den_fst(graph: Denominator, path: Path) -> None:
    """An acceptor of pdf ids plus 1. What does not leave a state ends the utterance there."""
    looping = np.flatnonzero(graph.loop_probs)
    sources = np.append(graph.outgoing.rows(), looping)
    chances = np.append(graph.outgoing.values, graph.loop_probs[looping])
    arcs = np.zeros(len(sources), ARC)
    arcs["nextstate"], arcs["weight"] = np.append(graph.outgoing.columns, looping), -np.log(chances)
    pdfs = np.append(graph.entry_pdfs[graph.outgoing.columns], graph.loop_pdfs[looping])
    arcs["ilabel"] = arcs["olabel"] = pdfs + 1
    finals = -np.log(np.maximum(1 - np.bincount(sources, chances), 1e-20))
    write_fst(ArrayFst.from_arcs(0, finals, sources, arcs), path)
