"""nbest: the best distinct word sequences of each lattice."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.destinations import HYPOTHESIS_DIR
from asrtrain.base.errors import counted
from asrtrain.base.files import atomic_write
from asrtrain.base.options import option
from asrtrain.base.outputs import Output
from asrtrain.lattice.nbest import best_hypotheses
from asrtrain.lattice.weights import RankingOptions
from asrtrain.runtime.decode_dir import DecodeDir
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_PRODUCTS = ("text", "lm_cost", "ac_cost")


@dataclass(frozen=True)
class NbestOptions:
    """N-best lists."""

    n: int = option(10, "the most hypotheses for an utterance", at_least=1, below=2**31)
    ranking: RankingOptions = RankingOptions()


@Step
def nbest(decode_dir: Path, out: Path, options: NbestOptions) -> None:
    """List the best distinct word sequences of each lattice.

    DECODE_DIR is a directory made by decode. OUT is the directory to make. Its files text, lm_cost
    and ac_cost give the words, the graph cost and the unscaled acoustic cost of each hypothesis,
    under the keys UTTERANCE-1, UTTERANCE-2 and so on, best first.
    """
    decoded = DecodeDir(decode_dir)
    HYPOTHESIS_DIR.check(out)
    weights = options.ranking.settled(decoded.weights)
    output = Output(out, "nbest", options, {"the decode dir": decoded.fingerprint}, _PRODUCTS)
    if output.is_current():
        return
    total = 0
    with output.rebuilding(), ExitStack() as stack:
        streams = [stack.enter_context(atomic_write(out / name)) for name in _PRODUCTS]
        for key, lattice in decoded.lattices():
            for rank, hyp in enumerate(best_hypotheses(lattice, options.n, weights), 1):
                costs = [f"{hyp.graph_cost:.6f}"], [f"{hyp.acoustic_cost:.6f}"]
                for stream, fields in zip(streams, [decoded.spell(hyp.words), *costs], strict=True):
                    line = " ".join([f"{key}-{rank}", *fields])
                    stream.write(f"{line}\n".encode(errors="surrogateescape"))
                total += 1
    log.info("%s has %s.", out / "text", counted(total, "hypothesis", "hypotheses"))
